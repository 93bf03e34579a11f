"""Feeding one utterance to the beam search, and turning the search's results into transcripts."""

import os
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from numpy.typing import ArrayLike

from tallygram.decoding._search import Search
from tallygram.decoding.alphabet import Alphabet
from tallygram.decoding.emissions import Frames, as_frames
from tallygram.decoding.labels import Label
from tallygram.decoding.lexicon import Lexicon
from tallygram.decoding.settings import SearchSettings
from tallygram.runtime.errors import UsageError
from tallygram.runtime.parallel import between_blocks
from tallygram.runtime.public import shows_only
from tallygram.scoring.model import engine_of

# The most frames times beam size times paths for one call of the kernel. A call then takes milliseconds, so that Ctrl-C
# can act between two calls.
_BLOCK_WORK = 1 << 20


class Word(NamedTuple):
    """One word of a `Transcript`, and when it was spoken.

    Attributes:
        text: The word, spelt as in the model's vocabulary if it is there.
        first_frame: The frame in which the word's first letter starts, counting from 0.
        last_frame: The last frame of the word's last letter. This frame belongs to the word.
    """

    text: str
    first_frame: int
    last_frame: int


@dataclass(frozen=True)
class Transcript:
    """The words that a `Decoder` found in an utterance, with their scores. `str` of a transcript is its text.

    Attributes:
        text: The words, separated by spaces.
        words: Each word's `text`, `first_frame` and `last_frame`.
        score: The total by which transcripts are ranked, which is `acoustic_score + lm_weight * (lm_score -
            spelling_cost) + word_bonus * len(words)`.
        acoustic_score: The natural logarithm of the probability of the best path of labels that spells the words.
        lm_score: The language model's log10 probability of the words, with `<s>` and `</s>`.
        spelling_cost: The decoder's `letter_cost` times the number of letters in words outside the vocabulary.

    Example:
        >>> import tallygram as tg
        >>> import numpy as np
        >>> model = tg.train(["a cat", "a cat sat"], order=2, method="witten-bell")
        >>> labels = ["<pad>", "|", *"ACKST"]
        >>> logits = 12 * np.eye(len(labels))[[labels.index(letter) for letter in "A|KAT"]]
        >>> logits[2, labels.index("C")] = 9  # The K might also be a C.
        >>> decoder = tg.Decoder(model, labels)
        >>> transcript = decoder.decode(logits)
        >>> transcript.text, transcript.words[1]
        ('a cat', Word(text='cat', first_frame=2, last_frame=4))
    """

    text: str
    words: tuple[Word, ...]
    score: float
    acoustic_score: float
    lm_score: float
    spelling_cost: float

    def __str__(self) -> str:
        return self.text


@shows_only("feed", "finish")
class Stream:
    """The decoding of one utterance whose frames arrive in chunks. Get one from `Decoder.stream`.

    The final transcript is the same however the frames are cut into chunks. A stream keeps the words so far, but none
    of the frames.

    Example:
        >>> import tallygram as tg
        >>> import numpy as np
        >>> model = tg.train(["a cat", "a cat sat"], order=2, method="witten-bell")
        >>> labels = ["<pad>", "|", *"ACKST"]
        >>> logits = 12 * np.eye(len(labels))[[labels.index(letter) for letter in "A|KAT"]]
        >>> logits[2, labels.index("C")] = 9  # The K might also be a C.
        >>> decoder = tg.Decoder(model, labels)
        >>> stream = decoder.stream()
        >>> for chunk in (logits[:2], logits[2:]):
        ...     print(stream.feed(chunk))
        a
        a cat
        >>> stream.finish().text
        'a cat'
    """

    def __init__(
        self, labels: Sequence[Label], alphabet: Alphabet, lexicon: Lexicon, settings: SearchSettings, paths: int = 1
    ) -> None:
        self._labels, self._alphabet, self._settings = labels, alphabet, settings
        self._vocabulary = lexicon.model.vocabulary
        self._search = Search(
            engine_of(lexicon.model).scorer, lexicon.trie, lexicon.phrase_trie, alphabet, settings, paths
        )
        self._block_frames = _BLOCK_WORK // (int(settings.beam) * int(paths)) + 1
        self._lock = threading.Lock()
        self._process_id = os.getpid()
        self._is_finished = False
        # Words are *settled* once every path in the beam starts with them. They are read from the search only once,
        # however often a transcript is asked for.
        self._settled_link = 0
        self._settled_words: tuple[Word, ...] = ()
        self._settled_text = ""

    def feed(self, chunk: ArrayLike) -> Transcript:
        """Decode the next frames, and return the transcript so far.

        Args:
            chunk: The acoustic model's output for the next frames, with a row for each frame, as for `Decoder.decode`.

        Returns:
            The best transcript if the utterance were to end here. Later chunks may still change its last words.

        Raises:
            UsageError: The stream is finished, or the chunk has the wrong shape or type.
            InputError: A frame holds NaN or positive infinity. The chunk is then ignored, and the stream can go on.
        """
        if self._is_finished:
            raise UsageError("this stream is finished; get another from decoder.stream()")
        return self.transcripts_after(as_frames(chunk, self._labels, "the chunk"))[0]

    def finish(self) -> Transcript:
        """End the utterance, and return its final transcript. The stream takes no more chunks afterwards.

        Returns:
            The transcript that `Decoder.decode` would give for all the frames at once.
        """
        self._check_process()
        self._is_finished = True
        with self._lock:
            return self._transcripts()[0]

    def transcripts_after(self, frames: Frames) -> list[Transcript]:
        """Advance the search through frames that `as_frames` has checked, and return the best transcripts so far."""
        self._check_process()
        with self._lock:
            for start in range(0, len(frames), self._block_frames):
                self._search.feed(frames[start : start + self._block_frames])
                between_blocks()
            return self._transcripts()

    def _check_process(self) -> None:
        """Raise a UsageError if this process was forked while another thread was using the stream.

        Such a child has a half-updated search, and a lock that will never be released.
        """
        if self._process_id == os.getpid():
            return
        if self._lock.locked():
            raise UsageError(
                "another thread was using this stream when the process was forked; get another from decoder.stream()"
            )
        self._process_id = os.getpid()

    def _transcripts(self) -> list[Transcript]:
        """Return the best transcripts if the utterance were to end here, best first. The caller holds the lock."""
        if (settled := self._search.settled) != self._settled_link:
            self._settled_text, self._settled_words = self._read_up_to(settled)
            self._settled_link = settled
        settings = self._settings
        transcripts = []
        for link, score, lm_score, spelt_symbols in self._search.conclude():
            text, words = self._read_up_to(link)
            cost = settings.letter_cost * (spelt_symbols // self._alphabet.symbols_per_letter)
            acoustic_score = score - settings.lm_weight * (lm_score - cost) - settings.word_bonus * len(words)
            transcripts.append(Transcript(text, words, score, float(acoustic_score), lm_score, float(cost)))
        return transcripts

    def _read_up_to(self, link: int) -> tuple[str, tuple[Word, ...]]:
        """Return the text and the words of the search's path that ends at `link`, from the start of the utterance."""
        words = tuple(
            Word(self._vocabulary[word] if isinstance(word, int) else self._alphabet.unknown_word(word), first, last)
            for word, first, last in self._search.words(self._settled_link, link)
        )
        text = " ".join(filter(None, [self._settled_text, *(word.text for word in words)]))
        return text, self._settled_words + words
