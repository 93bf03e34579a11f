import re
from collections.abc import Callable
from typing import Any

from tallygram.runtime.arrays import WordIds
from tallygram.text.tokenizing._listing import PieceSpellings
from tallygram.text.words.word_table import WordTable

class NumberedPieces:
    def word_ids(self, table: WordTable, **framing: Any) -> tuple[WordIds, int, int]: ...

class PieceEncoder:
    @property
    def pieces(self) -> list[str]: ...
    @property
    def spellings(self) -> PieceSpellings: ...
    def __init__(
        self,
        pieces: list[str],
        encode: Callable[[str], list[int]],
        encode_all: Callable[..., list[Any]],
        unknown_id: int,
        spell_unknown: Callable[[str, int], list[str]] | None,
        special_words: re.Pattern[str],
    ) -> None: ...
    def listed(self, lines: list[str]) -> bytes: ...
    def numbered(self, lines: list[str]) -> NumberedPieces: ...
    def numbered_as_they_are(self, documents: list[str]) -> NumberedPieces: ...
