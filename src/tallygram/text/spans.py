"""Many short texts as spans of one array of bytes, so that tables of tokens need no object for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallygram.runtime.arrays import Bytes
from tallygram.text.blocks import Block
from tallygram.text.words.vocabulary import END, pack
from tallygram.text.words.word_table import LIST_LINE_END, LIST_TOKEN_END

Places = NDArray[np.int64]


class Spans(NamedTuple):
    text: Bytes
    starts: Places
    stops: Places

    @classmethod
    def of(cls, texts: Sequence[bytes]) -> "Spans":
        text, offsets = pack(texts)
        return cls(text, offsets[:-1], offsets[1:])

    def take(self, places: Places) -> "Spans":
        return Spans(self.text, self.starts[places], self.stops[places])

    def texts(self) -> list[bytes]:
        data = self.text.tobytes()
        return [data[start:stop] for start, stop in zip(self.starts.tolist(), self.stops.tolist(), strict=True)]

    def replaced(self, places: Places, texts: Sequence[bytes]) -> "Spans":
        new, starts, stops = Spans.of(texts), self.starts.copy(), self.stops.copy()
        starts[places], stops[places] = new.starts + len(self.text), new.stops + len(self.text)
        return Spans(np.concatenate([self.text, new.text]), starts, stops)


def split_block(block: Block) -> tuple[Spans, Places]:
    """What lies between the block's separators, with a `</s>` after each line; and the edges between the lines."""
    space = LIST_TOKEN_END if block.listed else b" "
    text = np.frombuffer(block.data.replace(block.line_end, space + END.encode() + block.line_end), np.uint8)
    if block.listed:
        is_space = (text == ord(LIST_TOKEN_END)) | (text == ord(LIST_LINE_END))
    else:  # the space, and the five controls from tab to carriage return
        is_space = (text == ord(" ")) | (text - np.uint8(ord("\t")) <= ord("\r") - ord("\t"))
    starts, stops = np.flatnonzero(np.diff(is_space, prepend=True)).reshape(-1, 2).T.copy()
    return Spans(text, starts, stops), np.append([0], np.flatnonzero(text[stops] == ord(block.line_end)) + 1)


def places_in_groups(sizes: Places) -> Places:
    """0, 1, 2 and so on, starting again in each group."""
    places: Places = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return places
