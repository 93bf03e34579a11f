"""The speech decoder that users hold."""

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
    check_share,
)
from tallygram.decoding.stream import Stream, Transcript
from tallygram.decoding.word_errors import Weights, best_weights, comparable_words, word_errors
from tallygram.runtime import parallel
from tallygram.runtime.errors import UsageError, counted, option, warn
from tallygram.runtime.progress import stage
from tallygram.scoring.model import Model, engine_of

_KEPT_PHRASE_LISTS = 16  # so that a service can take turns between its callers' lists
_STRAY_REFERENCE_SHARE = 0.02  # of words that cannot be spelt, above which they distort an error rate


class Decoder:
    """A CTC beam search with a word model. Immutable, and safe to share between threads.

    A transcript's score is its acoustic natural logarithm, plus `lm_weight` times the model's log10, plus `word_bonus`
    for each word.

    Args:
        model: Any model of words.
        labels: The acoustic model's: a list in the order of its columns, a mapping to those, or a vocab.json.
        beam: How many hypotheses to keep after each frame.
        lm_weight: The weight of the model.
        word_bonus: What each word adds to the score.
        letter_cost: What each letter of a word outside the vocabulary takes from the model's log10 probability.
        phrase_weight: The share of the probability that a call's `phrases` get.
        blank: The blank's label or column, where that cannot be told from the labels.
        boundary: Likewise, the label between words, or the mark that starts a word's first piece. "##" marks the
            other pieces instead, and "" lets a word end after any label.
    """

    def __init__(
        self,
        model: Model,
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
        check_share("phrase_weight", phrase_weight)
        names = label_names(labels)
        self._options: dict[str, Any] = {
            "labels": names,
            "phrase_weight": phrase_weight,
            "blank": blank,
            "boundary": boundary,
        }
        self._labels = interpret(names, blank, boundary)
        _check_model(model, self._labels)
        self._alphabet = Alphabet(self._labels, model.vocabulary)
        self._lexicon = Lexicon.of(model, self._alphabet)
        # No later call may import a module. A child that is forked while another thread is importing one waits for
        # that import for ever. These two are too slow to import with this module, which every command loads.
        import concurrent.futures.thread  # noqa: F401

        from tallygram.decoding.phrases import with_phrases

        self._with_phrases = lru_cache(_KEPT_PHRASE_LISTS)(
            partial(with_phrases, self._lexicon, self._alphabet, weight=phrase_weight)
        )

    @property
    def model(self) -> Model:
        return self._lexicon.model

    @property
    def beam(self) -> int:
        return self._settings.beam

    @property
    def lm_weight(self) -> float:
        return self._settings.lm_weight

    @property
    def word_bonus(self) -> float:
        return self._settings.word_bonus

    def decode(self, log_probs: ArrayLike, *, phrases: Iterable[str] = ()) -> Transcript:
        """The best transcript of one utterance.

        Args:
            log_probs: Frames by labels: logits, natural logarithms of probabilities, or probabilities.
            phrases: Names and other words to expect, which need not be in the model's vocabulary.
        """
        return self.nbest(log_probs, 1, phrases=phrases)[0]

    def nbest(self, log_probs: ArrayLike, n: int, *, phrases: Iterable[str] = ()) -> list[Transcript]:
        """Up to `n` transcripts with different words, best first. The other arguments are those of `decode`."""
        check_count("nbest", n)
        return self._search(self._settings, self._lexicon_for(phrases), n, as_frames(log_probs, self._labels))

    def decode_batch(
        self, utterances: Iterable[ArrayLike], *, phrases: Iterable[str] = (), threads: int | None = None
    ) -> list[Transcript]:
        """`decode` for each utterance, on so many threads. The default is one for each core."""
        with parallel.threads(threads):
            return [best for [best] in self.nbest_of_each(_numbered(utterances), 1, phrases)]

    def stream(self, *, phrases: Iterable[str] = ()) -> Stream:
        """Start an utterance whose frames arrive in chunks."""
        return Stream(self._labels, self._alphabet, self._lexicon_for(phrases), self._settings)

    def tuned(
        self,
        utterances: Iterable[ArrayLike],
        references: Iterable[str],
        *,
        phrases: Iterable[str] = (),
        threads: int | None = None,
    ) -> "Decoder":
        """A decoder with the `lm_weight` and `word_bonus` that make the fewest word errors on these utterances.

        Args:
            utterances: As `decode_batch` takes them. They are decoded about 30 times.
            references: What was said in each.
            phrases: As `decode` takes them.
            threads: How many to use. The default is one for each core.
        """
        checked = [self.checked(utterance, name) for name, utterance in _numbered(utterances)]
        wanted, lexicon = self._reference_words(references, len(checked)), self._lexicon_for(phrases)

        def errors_with(weights: Weights) -> float:
            found = parallel.run(partial(self._search, _with_weights(self._settings, weights), lexicon, 1), checked)
            advance(1)
            return _error_rate([best.text for [best] in found], wanted)

        with parallel.threads(threads), stage("Tuning", None) as advance:
            weights = best_weights(errors_with, (self.lm_weight, self.word_bonus))
        tuned = object.__new__(type(self))  # which shares this one's lexicon
        vars(tuned).update(vars(self), _settings=_with_weights(self._settings, weights))
        return tuned

    def word_error_rate(self, transcripts: Iterable[Transcript | str], references: Iterable[str]) -> float:
        """The word errors as a percentage of the references' words, whatever the case of either."""
        texts = list(map(str, transcripts))
        return _error_rate(texts, self._reference_words(references, len(texts)))

    def checked(self, log_probs: ArrayLike, name: str) -> Frames:
        """The frames as the search takes them. An error in them is reported under this name."""
        return as_frames(log_probs, self._labels, name)

    def nbest_of_each(
        self, named_utterances: Iterable[tuple[str, ArrayLike]], n: int, phrases: Iterable[str]
    ) -> Iterator[list[Transcript]]:
        """The step behind every decoding of many utterances. It uses the current threads, and reads little ahead."""
        check_count("nbest", n)
        checked = (self.checked(utterance, name) for name, utterance in named_utterances)
        return parallel.stream(partial(self._search, self._settings, self._lexicon_for(phrases), n), checked)

    def _search(self, settings: SearchSettings, lexicon: Lexicon, n: int, frames: Frames) -> list[Transcript]:
        return Stream(self._labels, self._alphabet, lexicon, settings, n).transcripts_after(frames)

    def _lexicon_for(self, phrases: Iterable[str]) -> Lexicon:
        listed = _strings(() if phrases is None else phrases, "phrases")
        return self._with_phrases(listed) if listed else self._lexicon

    def _reference_words(self, references: Iterable[str], count: int) -> list[list[str]]:
        texts = _strings(references, "references")
        if len(texts) != count:
            raise UsageError(
                f"there are {counted(len(texts), 'reference')} for {counted(count, 'utterance')}; give one for each"
            )
        words = [word for text in texts for word in text.split()]
        if not words:
            raise UsageError("the references have no words, so there is no error rate")
        if len(stray := self._alphabet.unspellable(words)) > _STRAY_REFERENCE_SHARE * len(words):
            warn(
                f"the labels cannot spell {len(stray):,} of the references' {len(words):,} words, such as "
                f"{examples(stray)}, so those count as errors. Write only what was spoken, with no punctuation or ids"
            )
        return list(map(comparable_words, texts))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self.model, **self._options, **vars(self._settings)), ()

    def __repr__(self) -> str:
        weights = f"lm_weight {self.lm_weight:g}, word_bonus {self.word_bonus:g}"
        return f"<Decoder of {len(self._labels):,} labels: beam {self.beam:,}, {weights}>"


def _check_model(model: Model, labels: Sequence[Label]) -> None:
    if not isinstance(model, Model):
        raise UsageError(f"a Decoder takes a Model; to open a file, use load({model!r:.60})")
    if engine_of(model).learns:
        raise UsageError(
            "a Cache changes as it reads, so it cannot decode; give its model, and the new words as phrases"
        )
    if engine_of(model).word_table.holds_hashes:
        raise UsageError("this KenLM file was built without its words (-v), and decoding needs their spellings")
    tokenizer = engine_of(model).tokenizer
    characters_are_words = 2 * sum(is_unspaced(label.letters) for label in labels) > len(labels)
    if tokenizer.source or (tokenizer.name == "chars" and not characters_are_words):
        raise UsageError(
            f"decoding needs a model of words, whatever the labels are, but this one's tokeniser is {tokenizer}. "
            f"Train one with {option('tokenize', 'words')}"
        )
    if mark := model.vocabulary.piece_mark:
        raise UsageError(
            f"decoding needs a model of words, whatever the labels are, but this one's words are subword pieces, "
            f"which start a word with {mark}. Train one with {option('tokenize', 'words')}"
        )


def _with_weights(settings: SearchSettings, weights: Weights) -> SearchSettings:
    return replace(settings, lm_weight=weights[0], word_bonus=weights[1])


def _strings(texts: Iterable[str], what: str) -> tuple[str, ...]:
    if not isinstance(texts, (str, Mapping)) and isinstance(texts, Iterable):
        listed = tuple(texts)
        if all(issubclass(kind, str) for kind in set(map(type, listed))):
            return listed
    raise UsageError(f"the {what} must be a list of strings, not {texts!r:.60}")


def _numbered(utterances: Iterable[ArrayLike]) -> Iterator[tuple[str, ArrayLike]]:
    if not isinstance(utterances, Iterable) or hasattr(utterances, "keys") or getattr(utterances, "ndim", 0) == 2:
        raise UsageError(
            "the utterances must be a list of arrays, each of frames by labels; for one, use decode, "
            "and for a dict or a .npz file, give its values()"
        )
    return ((f"utterance {number}", utterance) for number, utterance in enumerate(utterances))


def _error_rate(texts: Sequence[str], references: Sequence[list[str]]) -> float:
    return 100 * sum(map(word_errors, map(comparable_words, texts), references)) / sum(map(len, references))
