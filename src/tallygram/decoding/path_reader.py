"""Turning a path of the search into words, with their frames, their spaces and their confidence.

A word's confidence comes from its *rivals*: the paths that the search dropped in favour of this one, and that lack the
word. If the rivals' scores are g1, g2, ... below this path's, the confidence is 1 / (1 + exp(-g1 / T) + exp(-g2 / T) +
...), which is this path's share of their probability at the temperature T. The paths that fell off the
beam count as one more rival, at the beam's edge.
"""

from typing import Any, NamedTuple

from tallygram.decoding._search import Search, confidence_against
from tallygram.decoding.casing import WrittenPhrases
from tallygram.decoding.search_space import Speller
from tallygram.text.words.vocabulary import Vocabulary

# CTC models are too sure of themselves, since they take neighbouring frames for independent evidence.
TEMPERATURE = 2.0


class _TimedText(NamedTuple):
    text: str
    first_frame: int
    last_frame: int


class Word(_TimedText):
    """One word of a `Transcript`, when it was spoken, and how sure the decoder is of it.

    A word unpacks and compares as the tuple of its text and its two frames.

    Attributes:
        text: The word, spelt as in the model's vocabulary, the lexicon or a phrase if it is there.
        first_frame: The frame in which the word's first letter starts, counting from 0.
        last_frame: The last frame of the word's last letter. This frame belongs to the word.
        confidence: From 0 to 1. It is lower the more nearly a transcript without this word won.
    """

    confidence: float = 1.0

    def _asdict(self) -> dict[str, Any]:
        return {**super()._asdict(), "confidence": self.confidence}


def word_with(text: str, first_frame: int, last_frame: int, confidence: float) -> Word:
    """Return a word with this confidence."""
    word = tuple.__new__(Word, (text, first_frame, last_frame))  # This is quicker than calling `Word`.
    word.confidence = confidence
    return word


class PathText(NamedTuple):
    """The text and the words of a path, with the mean confidence of the words."""

    text: str
    words: tuple[Word, ...]
    confidence: float


class PathReader:
    """A reader of the paths of one search.

    Words are *settled* once every path in the beam starts with them. They are read from the search only once, however
    often a transcript is asked for. Only the last few can still change: a later rival may lower their confidence, and a
    phrase that ends later may change their case.
    """

    def __init__(
        self, search: Search, speller: Speller, vocabulary: Vocabulary, written: WrittenPhrases | None
    ) -> None:
        self._search, self._speller, self._vocabulary, self._written = search, speller, vocabulary, written
        self._link = 0  # the last settled link
        self._settled = PathText("", (), 1)
        # For each settled word, its text with any space before it, and the gap to each of its rivals.
        self._spaced: list[str] = []
        self._rivals: list[dict[int, float]] = []

    def read(self, link: int) -> PathText:
        """Return the path that ends at `link`, from the start of the utterance."""
        if (settled := self._search.settled) != self._link:
            self._settled, first, spaced, rivals = self._extended_to(settled)
            self._spaced[first:], self._rivals[first:], self._link = spaced, rivals, settled
        return self._extended_to(link)[0]

    def _extended_to(self, link: int) -> tuple[PathText, int, list[str], list[dict[int, float]]]:
        """Read the path up to `link`, reusing the settled words, and return four values.

        The first value is the whole path, from the start of the utterance. The second is the index of its first word
        that is new or may have changed.

        The third and fourth values are lists, with an item for each word from that index on. The third has the word's
        text with any space before it, as `_spaced` does. The fourth has a dict from each of the word's rivals to how
        far that rival's score is below the path's, as `_rivals` does.
        """
        found, new_rivals = self._search.words(self._link, link)
        old = self._settled
        first = min([len(old.words), *new_rivals])
        if self._written:
            first = max(0, min(first, len(old.words) - self._written.longest))
        spaced = self._spaced[first:]
        text = old.text[: len(old.text) - sum(map(len, spaced))]
        first_frames = [word.first_frame for word in old.words[first:]]
        last_frames = [word.last_frame for word in old.words[first:]]
        for word, first_frame, last_frame, is_joined in found:
            space = "" if is_joined or not (first or spaced) else " "
            spaced.append(space + self._speller.word_text(word, self._vocabulary))
            first_frames.append(first_frame)
            last_frames.append(last_frame)
            if self._written and (phrase := self._written.ending_at(spaced, len(spaced))):
                spaced[-len(phrase) :] = phrase

        rivals = [new_rivals.get(index, {}) for index in range(first, first + len(spaced))]
        for gaps, old_gaps in zip(rivals, self._rivals[first:], strict=False):
            later = {rival: min(gap, old_gaps.get(rival, gap)) for rival, gap in gaps.items()}
            gaps.clear()
            gaps.update(old_gaps | later)
        confidences = [confidence_against(gaps, TEMPERATURE) for gaps in rivals]
        new = list(map(word_with, [each.removeprefix(" ") for each in spaced], first_frames, last_frames, confidences))
        words = old.words[:first] + tuple(new)
        if words:
            total = old.confidence * len(old.words) - sum(word.confidence for word in old.words[first:])
            confidence = min(1, (total + sum(confidences)) / len(words))
        else:
            confidence = confidence_against(new_rivals.get(0, {}), TEMPERATURE)
        return PathText(text + "".join(spaced), words, confidence), first, spaced, rivals
