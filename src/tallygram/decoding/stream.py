"""One utterance on its way through the search, and the transcripts that come out."""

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
from tallygram.scoring.model import engine_of

_BLOCK_WORK = 1 << 20  # frames times beam times paths in one call of the kernel, which then takes milliseconds


class Word(NamedTuple):
    """The frames count from 0, and are those of the word's first and last letter."""

    text: str
    first_frame: int
    last_frame: int


@dataclass(frozen=True)
class Transcript:
    """score = acoustic_score + lm_weight * (lm_score - spelling_cost) + word_bonus * len(words)"""

    text: str
    words: tuple[Word, ...]
    score: float
    acoustic_score: float  # the natural logarithm of the probability of the best path that spells the words
    lm_score: float  # the model's log10 probability of the words, with <s> and </s>
    spelling_cost: float  # `letter_cost` for each letter of a word outside the vocabulary

    def __str__(self) -> str:
        return self.text


class Stream:
    """An utterance that arrives in chunks, from `Decoder.stream`. How it is cut makes no difference to the result."""

    def __init__(
        self, labels: Sequence[Label], alphabet: Alphabet, lexicon: Lexicon, settings: SearchSettings, paths: int = 1
    ) -> None:
        self._labels, self._alphabet, self._settings = labels, alphabet, settings
        self._vocabulary = lexicon.model.vocabulary
        self._search = Search(
            engine_of(lexicon.model).scorer, lexicon.trie, lexicon.phrase_trie, alphabet, settings, paths
        )
        self._block_frames = _BLOCK_WORK // (int(settings.beam) * int(paths)) + 1
        self._lock, self._process_id = threading.Lock(), os.getpid()
        self._is_finished = False
        # The words that all paths share are read from the search only once, however often a transcript is asked for.
        self._settled_link = 0
        self._settled_words: tuple[Word, ...] = ()
        self._settled_text = ""

    def feed(self, chunk: ArrayLike) -> Transcript:
        """Take more frames, and give the transcript if the utterance ended there. Its last words may still change."""
        if self._is_finished:
            raise UsageError("this stream is finished; get another from decoder.stream()")
        return self.transcripts_after(as_frames(chunk, self._labels, "the chunk"))[0]

    def finish(self) -> Transcript:
        """The final transcript, as `decode` gives it for all the frames at once."""
        self._check_process()
        self._is_finished = True
        with self._lock:
            return self._transcripts()[0]

    def transcripts_after(self, frames: Frames) -> list[Transcript]:
        """Search through frames that have been checked, and give the best transcripts so far."""
        self._check_process()
        with self._lock:
            for start in range(0, len(frames), self._block_frames):
                self._search.feed(frames[start : start + self._block_frames])
                between_blocks()
            return self._transcripts()

    def _check_process(self) -> None:
        """A fork that comes while another thread holds the lock leaves the child a half-changed search."""
        if self._process_id == os.getpid():
            return
        if self._lock.locked():
            raise UsageError(
                "another thread was using this stream when the process was forked; get another from decoder.stream()"
            )
        self._process_id = os.getpid()

    def _transcripts(self) -> list[Transcript]:
        if (settled := self._search.settled) != self._settled_link:
            self._settled_text, self._settled_words = self._read_up_to(settled)
            self._settled_link = settled
        settings, transcripts = self._settings, []
        for link, score, lm_score, spelt_symbols in self._search.conclude():
            text, words = self._read_up_to(link)
            cost = settings.letter_cost * (spelt_symbols // self._alphabet.symbols_per_letter)
            acoustic_score = score - settings.lm_weight * (lm_score - cost) - settings.word_bonus * len(words)
            transcripts.append(Transcript(text, words, score, float(acoustic_score), lm_score, float(cost)))
        return transcripts

    def _read_up_to(self, link: int) -> tuple[str, tuple[Word, ...]]:
        words = tuple(
            Word(self._vocabulary[word] if isinstance(word, int) else self._alphabet.unknown_word(word), first, last)
            for word, first, last in self._search.words(self._settled_link, link)
        )
        text = " ".join(filter(None, [self._settled_text, *(word.text for word in words)]))
        return text, self._settled_words + words
