"""Decoding a stream into blocks of whole lines."""

import io
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain

from tallygram.io import files
from tallygram.io._counting_lines import count_lines as count_lines
from tallygram.io.decoding import Decoding, with_line_feeds
from tallygram.runtime.errors import DecodingError, InputError, option

_PIECE_BYTES = 1 << 15  # pieces stay in the cache, and most take the codecs' fast path for ASCII
_LONE_RETURN = re.compile(rb"\r(?!\n)")


def line_blocks(
    stream: io.BufferedReader,
    name: str,
    decoding: Decoding,
    line_by_line: bool = False,
    longest_line: int = -1,
    *,
    whole_lines: bool = True,
    keeps_line_ends: bool = False,
    divisor: int = 1,
    too_long: Callable[[str], InputError] | None = None,
) -> Iterator[tuple[int, bytes]]:
    """Blocks of whole lines in UTF-8, each ending in a line feed, with the number of its first line.

    With `line_by_line`, it waits for no more than has arrived. Without `whole_lines`, a block may end anywhere.
    `divisor` makes the blocks so many times smaller. `too_long` makes the error for a long line, given its place.
    With `keeps_line_ends`, each line ends as it does in the file, since a line break in a table's cell is data.
    """
    line, open_length = 1, 0  # the length is that of the line that has yet to end
    pieces: list[bytes] = []  # decoded, but not yet in a block
    decode: Callable[..., str] = _LineDecoder(decoding).decode
    line_ends, count = "\n", count_lines
    if keeps_line_ends:  # this decoder holds back a last CR, so no block ends between a CR and its LF
        decode = io.IncrementalNewlineDecoder(decoding.decoder(), translate=False).decode
        line_ends, count = "\n\r", _count_any_line_ends

    def place() -> str:
        return f"{name}, line {line + count(b''.join(pieces))}"

    read = partial(stream.read1 if line_by_line else stream.read, max(1, files.BLOCK_CHARACTERS // divisor))
    for data in chain(iter(read, b""), [b""]):
        ready = 0  # how many pieces there are up to the last that a block may end in
        for start in range(0, len(data) or 1, _PIECE_BYTES):
            try:
                text = decode(data[start : start + _PIECE_BYTES], final=not data)
            except UnicodeError as error:  # a decoder that refuses to start, as UTF-16 does with no byte-order mark
                raise _not_valid(place(), decoding) from error
            after_lines = max(map(text.rfind, line_ends)) + 1 if whole_lines else len(text)
            open_length += text.find("\n") if after_lines else len(text)
            if whole_lines and 0 <= longest_line < open_length:
                raise (too_long or partial(_line_too_long, longest_line))(place())
            try:
                pieces.append(text.encode())
            except UnicodeEncodeError as error:
                pieces.append(text[: error.start].encode())
                if line_by_line and (good := b"".join(b"".join(pieces).rpartition(b"\n")[:2])):
                    yield line, good  # so that it does not matter which lines arrived together
                raise _not_valid(place(), decoding) from None
            if after_lines:
                ready, open_length = len(pieces), len(text) - after_lines
        if open_length and not data:
            pieces.append(b"\n")
            ready = len(pieces)
        if ready:
            last, rest = pieces[ready - 1], pieces[ready:]
            end = max(map(last.rfind, line_ends.encode())) + 1 if whole_lines else len(last)
            block, pieces = b"".join([*pieces[: ready - 1], last[:end]]), [last[end:], *rest]
            yield line, block
            line += count(block)


def _count_any_line_ends(data: bytes) -> int:
    return count_lines(data) + (len(_LONE_RETURN.findall(data)) if b"\r" in data else 0)


class _LineDecoder:
    """Gives every kind of line end as a line feed, at once."""

    def __init__(self, decoding: Decoding) -> None:
        self._decoder, self._is_after_return = decoding.decoder(), False

    def decode(self, data: bytes, final: bool) -> str:
        if not (text := self._decoder.decode(data, final)):
            return text
        rest = text.removeprefix("\n") if self._is_after_return else text
        self._is_after_return = text.endswith("\r")
        return with_line_feeds(rest)


def each_line(blocks: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, bytes]]:
    return (numbered for first, data in blocks for numbered in enumerate(data.splitlines(keepends=True), first))


def _line_too_long(longest_line: int, place: str) -> InputError:
    return InputError(
        f"{place}: a line of over {longest_line:,} characters does not fit the memory budget. "
        f"Break it into sentences, or raise {option('memory')}"
    )


def _not_valid(place: str, decoding: Decoding) -> InputError:
    return DecodingError(
        f"{place}: these bytes are not valid {decoding.encoding}. Give the file's encoding with "
        f"{option('encoding')} (such as cp1252 or utf-16), or replace bad bytes with "
        + option("encoding_errors", "replace")
    )
