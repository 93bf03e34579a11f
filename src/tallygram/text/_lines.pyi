import re
from collections.abc import Callable
from typing import Any

from tallygram.text._segment import Segmenter
from tallygram.text.subwords import Subwords
from tallygram.text.vocabulary import Vocabulary

INNER_CURLY_APOSTROPHE: re.Pattern[str]

def takes_ids(vocabulary: Vocabulary | None) -> bool: ...

class LineMaker:
    def __init__(
        self, tokenizer: Any, segmenter: Segmenter, space_token: bytes, open_subwords: Callable[[], Subwords]
    ) -> None: ...
    def normalize(self, text: str) -> str: ...
    def spaced(self, text: str) -> bytes: ...
    def line(self, sentence: object) -> tuple[bytes, bool] | None: ...
    def pieces(self, sentence: object) -> tuple[list[int | str], list[str]] | None: ...
