"""Finding the sentences of running prose, whose paragraphs may be wrapped over several lines."""

import re
from collections.abc import Iterable, Iterator

from tallygram.io.extras import import_extra
from tallygram.runtime.errors import option

_STRETCH, _OVERLAP, _LONGEST_SENTENCE = 1 << 14, 1 << 10, 1 << 15  # in characters
_SPACES = " \t\r\v\f"

_FEWEST_LINES = 15  # to judge a layout by
_WRAP_WIDTHS = range(40, 133)  # from a narrow column to a line printer's page
_RAGGED_EDGE = 15  # a wrapped line falls short of the width by less than a long word
_INNER_SENTENCE_END = re.compile(r"\w\w[.!?][\"'”’]? +\w")


class SentenceSplitter:
    """sentencex takes time with the square of a paragraph's length, so a long one is split a stretch at a time."""

    def __init__(self, language: str) -> None:
        self._segment = import_extra("sentencex", "sentences", option("split_sentences", True)).segment
        self._language = language
        self._parts: list[str] = []  # of the paragraph, from its first sentence that is still to be given
        self._room = _STRETCH

    def feed(self, lines: Iterable[str]) -> Iterator[str]:
        """The sentences that these lines complete. A blank line ends a paragraph, and so its last sentence."""
        for line in lines:
            if not (line := line.strip(_SPACES)) and self._parts:
                yield from self._sentences(may_go_on=False)
            line = f" {line}" if line and self._parts else line
            for start in range(0, len(line), _STRETCH):
                if self._room <= 0:
                    yield from self._sentences(may_go_on=True)
                self._parts.append(line[start : start + _STRETCH])
                self._room -= len(self._parts[-1])

    def _sentences(self, may_go_on: bool) -> Iterator[str]:
        """The last few wait for the next stretch, which may go on with one of them or close a quotation."""
        text = "".join(self._parts)
        end = len(text)
        if may_go_on and text.count('"') % 2 and '"' in text[-_OVERLAP:]:
            end = text.rindex('"')  # one mark without its partner would make sentencex pair all the others wrongly
        found, rest = self._segment(self._language, text[:end]), end
        while may_go_on and found and end - rest < _OVERLAP:
            rest = text.rindex(found.pop(), 0, rest)
        if len(text) - rest > _LONGEST_SENTENCE:
            cut = max(text.rfind(space, -_STRETCH, -_OVERLAP) for space in _SPACES) + 1 or len(text) - _OVERLAP
            found, rest = [*found, *self._segment(self._language, text[rest:cut])], cut
        self._parts, self._room = [text[rest:]] * may_go_on, max(_STRETCH, len(text) - rest)
        return filter(None, (sentence.strip(_SPACES) for sentence in found))

    def document(self, text: str) -> str:
        """With one sentence a line."""
        return "\n".join(self.feed([*re.split(r"\r\n?|\n", text), ""]))


def is_hard_wrapped(sample: str) -> bool:
    """Whether most lines fill one width and stop in mid-sentence, while sentences end inside lines."""
    lines = [line for line in map(str.rstrip, sample.split("\n")) if line]
    if len(lines) < _FEWEST_LINES or (width := sorted(map(len, lines))[len(lines) * 9 // 10]) not in _WRAP_WIDTHS:
        return False
    broken = [line for line in lines if abs(len(line) - width) < _RAGGED_EDGE and line[-1] not in ".!?\"'”’"]
    return len(broken) > len(lines) / 3 and sum(map(bool, map(_INNER_SENTENCE_END.search, broken))) > len(broken) / 10
