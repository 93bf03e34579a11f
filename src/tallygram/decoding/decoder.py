"""The public speech decoder, which combines an acoustic model's output with a language model.

The acoustic model is trained with CTC (connectionist temporal classification). For each short *frame* of audio it
scores each of its *labels*: letters or subwords, and a *blank* that spells nothing.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

from numpy.typing import ArrayLike

from tallygram.decoding.alphabet import Alphabet
from tallygram.decoding.emissions import Frames, as_frames
from tallygram.decoding.labels import Label, LabelsLike, interpret, is_unspaced, label_names
from tallygram.decoding.lexicon import Lexicon, examples
from tallygram.decoding.settings import (
    DEFAULT_BEAM,
    DEFAULT_LETTER_COST,
    DEFAULT_LM_WEIGHT,
    DEFAULT_PHRASE_WEIGHT,
    DEFAULT_WORD_BONUS,
    SearchSettings,
    check_count,
    check_fraction,
)
from tallygram.decoding.stream import Stream, Transcript
from tallygram.decoding.word_errors import Weights, best_weights, comparable_words, word_errors
from tallygram.io.files import PathName
from tallygram.runtime import parallel
from tallygram.runtime.errors import UsageError, counted, option, warn
from tallygram.runtime.progress import stage
from tallygram.runtime.public import shows_only
from tallygram.scoring.model import Model, as_model, engine_of

_KEPT_PHRASE_LISTS = 16  # how many lists of phrases stay prepared, so that a service can alternate between callers
# If the labels cannot spell more than this fraction of the references' words, the error rate is distorted.
_MOST_UNSPELLABLE_FRACTION = 0.02


@shows_only(
    "model", "beam", "lm_weight", "word_bonus", "decode", "nbest", "decode_batch", "stream", "tuned", "word_error_rate"
)
class Decoder:
    """A beam search that turns the output of a CTC acoustic model, such as wav2vec2, into words.

    The acoustic model scores each of its labels in each frame of audio. The decoder looks for the transcript with the
    highest score, which is the natural logarithm of its acoustic probability, plus `lm_weight` times its log10
    probability under the language model, plus `word_bonus` for each word. A decoder is immutable, and threads may share
    one.

    Args:
        model: A language model of words, or the path of one.
        labels: The acoustic model's labels, as a list in the order of its output columns, a mapping from label to
            column, or the path of a JSON file with either, such as vocab.json.
        beam: How many hypotheses to keep after each frame. A wider beam is slower, and misses fewer transcripts.
        lm_weight: The factor on the language model's log10 probability.
        word_bonus: What each word adds to the score. Raise it if words are dropped or run together.
        letter_cost: What each letter of a word outside the vocabulary subtracts from the log10 probability.
        phrase_weight: The fraction of the language model's probability that goes to the `phrases` of a call.
        blank: The label or column of the CTC blank, if it cannot be recognised from the labels.
        boundary: The label between words, or the mark that starts a word's first subword, if it cannot be recognised
            from the labels. "##" marks a word's later subwords instead, and "" lets a word end after any label.

    Attributes:
        model: The language model.
        beam: The number of hypotheses kept after each frame.
        lm_weight: The factor on the language model's log10 probability.
        word_bonus: What each word adds to the score.

    Raises:
        UsageError: An option is out of range, the blank or the boundary is unclear, the model is not a model of words,
            or the labels can spell too few of its words.
        InputError: The file of the model or of the labels cannot be read.

    Example:
        In these made-up frames, the first letter of "cat" sounds a little more like a K.

        >>> import tallygram as tg
        >>> import numpy as np
        >>> model = tg.train(["the cat sat", "a dog sat"], order=2, method="witten-bell")
        >>> labels = ["<pad>", "|", *"ACDEGHKOST"]
        >>> logits = 12 * np.eye(len(labels))[[labels.index(letter) for letter in "THE|KAT|SAT"]]
        >>> logits[4, labels.index("C")] = 9
        >>> tg.Decoder(model, labels).decode(logits).text
        'the cat sat'
    """

    def __init__(
        self,
        model: Model | PathName,
        labels: LabelsLike,
        beam: int = DEFAULT_BEAM,
        lm_weight: float = DEFAULT_LM_WEIGHT,
        word_bonus: float = DEFAULT_WORD_BONUS,
        *,
        letter_cost: float = DEFAULT_LETTER_COST,
        phrase_weight: float = DEFAULT_PHRASE_WEIGHT,
        blank: str | int | None = None,
        boundary: str | None = None,
    ) -> None:
        self._settings = SearchSettings(beam, lm_weight, word_bonus, letter_cost)
        check_fraction("phrase_weight", phrase_weight)
        names = label_names(labels)
        self._options: dict[str, Any] = {
            "labels": names,
            "phrase_weight": phrase_weight,
            "blank": blank,
            "boundary": boundary,
        }
        self._labels = interpret(names, blank, boundary)
        model = as_model(model, "Decoder")
        _check_model(model, self._labels)
        self._alphabet = Alphabet(self._labels, model.vocabulary)
        self._lexicon = Lexicon.of(model, self._alphabet)
        # Everything that decoding needs is imported now, because a process that forks while another thread is importing
        # a module leaves the child waiting for that import for ever. These two imports are too slow for the top of this
        # module, which every command loads.
        import concurrent.futures.thread  # noqa: F401

        from tallygram.decoding.phrases import with_phrases

        self._with_phrases = lru_cache(_KEPT_PHRASE_LISTS)(
            partial(with_phrases, self._lexicon, self._alphabet, weight=phrase_weight)
        )

    @property
    def model(self) -> Model:
        """The language model."""
        return self._lexicon.model

    @property
    def beam(self) -> int:
        """The number of hypotheses that are kept after each frame."""
        return self._settings.beam

    @property
    def lm_weight(self) -> float:
        """The factor on the language model's log10 probability."""
        return self._settings.lm_weight

    @property
    def word_bonus(self) -> float:
        """What each word adds to a transcript's score."""
        return self._settings.word_bonus

    def decode(self, log_probs: ArrayLike, *, phrases: Iterable[str] = ()) -> Transcript:
        """Return the best transcript of one utterance.

        Args:
            log_probs: The acoustic model's output, with a row for each frame and a column for each label. It may hold
                logits, natural logarithms of probabilities, or probabilities.
            phrases: Names and other phrases to expect. Their words need not be in the model's vocabulary.

        Returns:
            The transcript, with its words, their frames and its scores.

        Raises:
            UsageError: `log_probs` has the wrong shape or type, or `phrases` is not a list of strings.
            InputError: A frame holds NaN or positive infinity.

        Example:
            >>> import tallygram as tg
            >>> import numpy as np
            >>> model = tg.train(["a cat", "a cat sat"], order=2, method="witten-bell")
            >>> labels = ["<pad>", "|", *"ACKST"]
            >>> logits = 12 * np.eye(len(labels))[[labels.index(letter) for letter in "A|KAT"]]
            >>> logits[2, labels.index("C")] = 9  # The K might also be a C.
            >>> decoder = tg.Decoder(model, labels)
            >>> decoder.decode(logits).text
            'a cat'
            >>> decoder.decode(logits, phrases=["a kat"]).text
            'a kat'
        """
        return self.nbest(log_probs, 1, phrases=phrases)[0]

    def nbest(self, log_probs: ArrayLike, n: int, *, phrases: Iterable[str] = ()) -> list[Transcript]:
        """Return the `n` best transcripts of one utterance.

        Args:
            log_probs: The acoustic model's output, with a row for each frame, as for `decode`.
            n: The most transcripts to return.
            phrases: Names and other phrases to expect.

        Returns:
            Up to `n` transcripts, best first. No two have the same words.

        Raises:
            UsageError: `n` is not a positive whole number, or another argument has the wrong shape or type.
            InputError: A frame holds NaN or positive infinity.

        Example:
            >>> import tallygram as tg
            >>> import numpy as np
            >>> model = tg.train(["a cat", "a cat sat"], order=2, method="witten-bell")
            >>> labels = ["<pad>", "|", *"ACKST"]
            >>> logits = 12 * np.eye(len(labels))[[labels.index(letter) for letter in "A|KAT"]]
            >>> logits[2, labels.index("C")] = 9  # The K might also be a C.
            >>> decoder = tg.Decoder(model, labels)
            >>> [transcript.text for transcript in decoder.nbest(logits, 2)]
            ['a cat', 'a kat']
        """
        check_count("nbest", n)
        return self._search(self._settings, self._lexicon_for(phrases), n, as_frames(log_probs, self._labels))

    def decode_batch(
        self, utterances: Iterable[ArrayLike], *, phrases: Iterable[str] = (), threads: int | None = None
    ) -> list[Transcript]:
        """Return the best transcript of each of several utterances, decoding them in parallel.

        Args:
            utterances: An array for each utterance, as for `decode`, or one padded array with three dimensions. A frame
                whose columns are all equal counts as padding.
            phrases: Names and other phrases to expect in any of the utterances.
            threads: How many threads to use. The default is one for each core.

        Returns:
            One transcript for each utterance, in the same order.

        Raises:
            UsageError: An argument has the wrong shape or type.
            InputError: A frame holds NaN or positive infinity.

        Example:
            >>> import tallygram as tg
            >>> import numpy as np
            >>> model = tg.train(["a cat", "a cat sat"], order=2, method="witten-bell")
            >>> labels = ["<pad>", "|", *"ACKST"]
            >>> logits = 12 * np.eye(len(labels))[[labels.index(letter) for letter in "A|KAT"]]
            >>> logits[2, labels.index("C")] = 9  # The K might also be a C.
            >>> decoder = tg.Decoder(model, labels)
            >>> [transcript.text for transcript in decoder.decode_batch([logits, logits[:2]])]
            ['a cat', 'a']
        """
        with parallel.threads(threads):
            return [best for [best] in self.nbest_of_each(_numbered(utterances), 1, phrases)]

    def stream(self, *, phrases: Iterable[str] = ()) -> Stream:
        """Start decoding an utterance whose frames arrive in chunks.

        Args:
            phrases: Names and other phrases to expect.

        Returns:
            A stream. Give each chunk to its `feed` method, and then call `finish`.

        Raises:
            UsageError: `phrases` is not a list of strings.

        Example:
            >>> import tallygram as tg
            >>> import numpy as np
            >>> model = tg.train(["a cat", "a cat sat"], order=2, method="witten-bell")
            >>> labels = ["<pad>", "|", *"ACKST"]
            >>> logits = 12 * np.eye(len(labels))[[labels.index(letter) for letter in "A|KAT"]]
            >>> logits[2, labels.index("C")] = 9  # The K might also be a C.
            >>> decoder = tg.Decoder(model, labels)
            >>> stream = decoder.stream()
            >>> stream.feed(logits[:2]).text, stream.feed(logits[2:]).text
            ('a', 'a cat')
            >>> stream.finish() == decoder.decode(logits)
            True
        """
        return Stream(self._labels, self._alphabet, self._lexicon_for(phrases), self._settings)

    def tuned(
        self,
        utterances: Iterable[ArrayLike],
        references: Iterable[str],
        *,
        phrases: Iterable[str] = (),
        threads: int | None = None,
    ) -> "Decoder":
        """Return a decoder with the `lm_weight` and `word_bonus` that make the fewest word errors on these utterances.

        The utterances are decoded about 30 times. Give a few thousand words, or the weights will fit their noise.

        Args:
            utterances: Held-out utterances, as for `decode_batch`.
            references: The true text of each utterance.
            phrases: Names and other phrases to expect.
            threads: How many threads to use. The default is one for each core.

        Returns:
            A new decoder that differs from this one only in those two weights.

        Raises:
            UsageError: There is not one reference for each utterance, the references have no words, or an argument has
                the wrong shape or type.
            InputError: A frame holds NaN or positive infinity.

        Example:
            >>> import tallygram as tg
            >>> import numpy as np
            >>> model = tg.train(["a cat", "a cat sat"], order=2, method="witten-bell")
            >>> labels = ["<pad>", "|", *"ACKST"]
            >>> logits = 12 * np.eye(len(labels))[[labels.index(letter) for letter in "A|KAT"]]
            >>> logits[2, labels.index("C")] = 9  # The K might also be a C.
            >>> decoder = tg.Decoder(model, labels)
            >>> deaf = tg.Decoder(model, labels, lm_weight=0)
            >>> deaf.decode(logits).text, deaf.tuned([logits], ["a cat"]).decode(logits).text
            ('a kat', 'a cat')
        """
        checked = [self.checked(utterance, name) for name, utterance in _numbered(utterances)]
        wanted = self._reference_words(references, len(checked))
        lexicon = self._lexicon_for(phrases)

        def errors_with(weights: Weights) -> float:
            found = parallel.run(partial(self._search, _with_weights(self._settings, weights), lexicon, 1), checked)
            advance(1)
            return _error_rate([best.text for [best] in found], wanted)

        with parallel.threads(threads), stage("Tuning", None) as advance:
            weights = best_weights(errors_with, (self.lm_weight, self.word_bonus))
        # The copy skips `__init__`, so that it shares this decoder's lexicon and does not build another.
        tuned = object.__new__(type(self))
        vars(tuned).update(vars(self), _settings=_with_weights(self._settings, weights))
        return tuned

    def word_error_rate(self, transcripts: Iterable[Transcript | str], references: Iterable[str]) -> float:
        """Return the word error rate of some transcripts, in percent.

        Case is ignored. In a script that is written without spaces, each character counts as a word.

        Args:
            transcripts: The decoder's results, or their texts.
            references: The true text of each utterance.

        Returns:
            100 times the substitutions, insertions and deletions, divided by the number of words in the references.

        Raises:
            UsageError: There is not one reference for each transcript, or the references have no words.

        Example:
            >>> import tallygram as tg
            >>> model = tg.train(["a cat sat"], order=2, method="witten-bell")
            >>> decoder = tg.Decoder(model, ["<pad>", "|", *"ACKST"])
            >>> decoder.word_error_rate(["a kat"], ["A CAT"])
            50.0
        """
        texts = list(map(str, transcripts))
        return _error_rate(texts, self._reference_words(references, len(texts)))

    def checked(self, log_probs: ArrayLike, name: str) -> Frames:
        """Check an utterance, and return its frames as the search takes them. `name` identifies it in any error."""
        return as_frames(log_probs, self._labels, name)

    def nbest_of_each(
        self, named_utterances: Iterable[tuple[str, ArrayLike]], n: int, phrases: Iterable[str]
    ) -> Iterator[list[Transcript]]:
        """Return an iterator over the `n` best transcripts of each utterance, in order.

        Each utterance comes after a name for error messages. The work runs on the current pool of threads, and only a
        few utterances are read ahead.
        """
        check_count("nbest", n)
        checked = (self.checked(utterance, name) for name, utterance in named_utterances)
        return parallel.stream(partial(self._search, self._settings, self._lexicon_for(phrases), n), checked)

    def _search(self, settings: SearchSettings, lexicon: Lexicon, n: int, frames: Frames) -> list[Transcript]:
        """Search through the checked frames of one whole utterance, and return its `n` best transcripts."""
        return Stream(self._labels, self._alphabet, lexicon, settings, n).transcripts_after(frames)

    def _lexicon_for(self, phrases: Iterable[str]) -> Lexicon:
        """Return the words and the model to search with: the decoder's own, with any phrases mixed in."""
        listed = _strings(() if phrases is None else phrases, "phrases")
        return self._with_phrases(listed) if listed else self._lexicon

    def _reference_words(self, references: Iterable[str], count: int) -> list[list[str]]:
        """Check that there are `count` references, and return the words of each in a form fit for comparing.

        A warning is given if the labels cannot spell many of the words, since those are certain errors.
        """
        texts = _strings(references, "references")
        if len(texts) != count:
            raise UsageError(
                f"there are {counted(len(texts), 'reference')} for {counted(count, 'utterance')}; give one for each"
            )
        words = [word for text in texts for word in text.split()]
        if not words:
            raise UsageError("the references have no words, so there is no error rate")
        unspellable = self._alphabet.unspellable(words)
        if len(unspellable) > _MOST_UNSPELLABLE_FRACTION * len(words):
            warn(
                f"the labels cannot spell {len(unspellable):,} of the references' {len(words):,} words, such as "
                f"{examples(unspellable)}, so those count as errors. Write only what was spoken, "
                "with no punctuation or ids"
            )
        return list(map(comparable_words, texts))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self.model, **self._options, **vars(self._settings)), ()

    def __repr__(self) -> str:
        weights = f"lm_weight {self.lm_weight:g}, word_bonus {self.word_bonus:g}"
        return f"<Decoder of {len(self._labels):,} labels: beam {self.beam:,}, {weights}>"


def _check_model(model: Model, labels: Sequence[Label]) -> None:
    """Raise a UsageError unless the model can serve a decoder: it must be a fixed model of words with spellings."""
    if engine_of(model).learns:
        raise UsageError(
            "a Cache changes as it reads, so it cannot decode; give its model, and the new words as phrases"
        )
    if engine_of(model).word_table.holds_hashes:
        raise UsageError("this KenLM file was built without its words (-v), and decoding needs their spellings")
    tokenizer = engine_of(model).tokenizer
    characters_are_words = 2 * sum(is_unspaced(label.letters) for label in labels) > len(labels)
    if tokenizer.file_bytes or (tokenizer.name == "chars" and not characters_are_words):
        raise UsageError(
            f"decoding needs a model of words, whatever the labels are, but this one's tokeniser is {tokenizer}. "
            f"Train one with {option('tokenize', 'words')}"
        )
    if mark := model.vocabulary.word_start_mark:
        raise UsageError(
            f"decoding needs a model of words, whatever the labels are, but this one's words are subword pieces, "
            f"which start a word with {mark}. Train one with {option('tokenize', 'words')}"
        )


def _with_weights(settings: SearchSettings, weights: Weights) -> SearchSettings:
    return replace(settings, lm_weight=weights[0], word_bonus=weights[1])


def _strings(texts: Iterable[str], what: str) -> tuple[str, ...]:
    """Return the texts as a tuple, or raise a UsageError if they are not a list of strings.

    `what` names the argument.
    """
    if not isinstance(texts, (str, Mapping)) and isinstance(texts, Iterable):
        listed = tuple(texts)
        if all(issubclass(kind, str) for kind in set(map(type, listed))):
            return listed
    raise UsageError(f"the {what} must be a list of strings, not {texts!r:.60}")


def _numbered(utterances: Iterable[ArrayLike]) -> Iterator[tuple[str, ArrayLike]]:
    """Return an iterator that pairs each utterance with a name for error messages, such as "utterance 3"."""
    if not isinstance(utterances, Iterable) or hasattr(utterances, "keys") or getattr(utterances, "ndim", 0) == 2:
        raise UsageError(
            "the utterances must be a list of arrays, each of frames by labels; for one, use decode, "
            "and for a dict or a .npz file, give its values()"
        )
    return ((f"utterance {number}", utterance) for number, utterance in enumerate(utterances))


def _error_rate(texts: Sequence[str], references: Sequence[list[str]]) -> float:
    """Return the word errors of the texts as a percentage of the words in their references."""
    return 100 * sum(map(word_errors, map(comparable_words, texts), references)) / sum(map(len, references))
