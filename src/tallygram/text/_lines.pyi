import re
from collections.abc import Callable
from typing import Any

from tallygram.text._segment import Segmenter
from tallygram.text.subwords import Subwords

INNER_CURLY_APOSTROPHE: re.Pattern[str]

class LineMaker:
    def __init__(
        self, tokenizer: Any, segmenter: Segmenter, space_token: bytes, open_subwords: Callable[[], Subwords]
    ) -> None: ...
    def normalize(self, text: str) -> str: ...
    def spaced(self, text: str) -> bytes: ...
    def line(self, sentence: object) -> tuple[bytes, bool] | None: ...
