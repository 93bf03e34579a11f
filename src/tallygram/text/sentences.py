"""Finding the sentences of running prose, whose paragraphs may be wrapped over several lines."""

import re
from collections.abc import Iterable, Iterator

from tallygram.io.extras import import_extra
from tallygram.runtime.errors import option

_LONGEST_PARAGRAPH = 1 << 16  # characters; text with no blank line is split a stretch at a time
_SPACES = " \t\r\v\f"

_FEWEST_LINES = 15  # to judge a layout by
_WRAP_WIDTHS = range(40, 133)  # from a narrow column to a line printer's page
_RAGGED_EDGE = 15  # a wrapped line falls short of the width by less than a long word
_INNER_SENTENCE_END = re.compile(r"\w\w[.!?][\"'”’]? +\w")


class SentenceSplitter:
    def __init__(self, language: str) -> None:
        self._segment = import_extra("sentencex", "sentences", option("split_sentences", True)).segment
        self._language = language
        self._lines: list[str] = []  # of the paragraph so far
        self._size = 0

    def feed(self, lines: Iterable[str]) -> Iterator[str]:
        """The sentences that these lines complete. A blank line ends a paragraph, and so its last sentence."""
        for line in lines:
            if line := line.strip(_SPACES):
                self._lines.append(line)
                self._size += len(line)
            if self._lines and (not line or self._size > _LONGEST_PARAGRAPH):
                found = self._segment(self._language, " ".join(self._lines))
                may_go_on = line and found and len(found[-1]) < _LONGEST_PARAGRAPH // 2
                self._lines = [found.pop()] if may_go_on else []
                self._size = sum(map(len, self._lines))
                yield from filter(None, (sentence.strip(_SPACES) for sentence in found))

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
