from collections.abc import Callable, Sequence
from typing import Any

def listed_lines(lines: list[list[Any]], pieces: list[str] | bool) -> bytes | None: ...

class PieceLister:
    def __init__(
        self,
        pieces: list[str],
        encode: Callable[[str], list[int]],
        encode_all: Callable[[list[str]], list[list[int]]],
        unknown_id: int,
        spell_out: Callable[[str], list[str]] | None,
    ) -> None: ...
    def listed(self, lines: Sequence[str]) -> bytes: ...
    def listed_as_they_are(self, lines: list[str]) -> bytes: ...

def text_lines(sentences: Sequence[object], most_bytes: int) -> tuple[bytes, int] | None: ...
