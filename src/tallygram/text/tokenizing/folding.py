"""How CCNet and datatrove fold text before they split it into SentencePiece pieces."""

import re
import unicodedata
from functools import lru_cache

from tallygram.runtime.errors import UsageError, option
from tallygram.text.tokenizing._folding import with_zeros

PIPELINES = ("ccnet", "datatrove")

# Each ASCII spelling, and the marks that both pipelines replace with it.
_MARKS = {
    '"': "„“”«»「」《》",
    "'": "´’",
    ",": "，、",
    ".": "。",
    ". ": "．",
    "...": "…",
    ":": "∶：",
    "-": "–━►",
    " - ": "—",
    **dict(zip("?!();~<>[]%", "？！（）；～\u3008\u3009【】％", strict=True)),
}
_SPELLINGS = {mark: spelling for spelling, marks in _MARKS.items() for mark in marks}
_OTHER_DIGIT, _NOT_ASCII = re.compile(r"[^\0-\x7f\D]"), re.compile(r"[^\0-\x7f]")


def check_pipeline(pipeline: str) -> None:
    if pipeline not in PIPELINES:
        raise UsageError(f"{option('like')} must be {' or '.join(PIPELINES)}, not {pipeline!r}")


def fold_lines(text: str, pipeline: str) -> str:
    """Fold each line, and keep the line ends."""
    return "\n".join(fold(line, pipeline) for line in text.split("\n"))


def fold(text: str, pipeline: str) -> str:
    """Return the text in lower case, with zeros for digits, ASCII punctuation, and no accents or control characters.

    Text must be folded only once: datatrove turns `1,250.75` into `0.0`, and would turn that into `0`.
    """
    text = text.lower()
    text = text if text.isascii() else _OTHER_DIGIT.sub("0", text)
    text = with_zeros(text, for_whole_numbers=pipeline == "datatrove")
    return text if text.isascii() else _NOT_ASCII.sub(lambda match: _fold_character(match[0]), text)


@lru_cache(maxsize=1 << 16)  # enough for the characters of any language
def _fold_character(character: str) -> str:
    parts = unicodedata.normalize("NFD", character)
    kept = (each for each in parts if unicodedata.category(each) not in ("Mn", "Cc"))
    return "".join("0" if each.isdecimal() else _SPELLINGS.get(each, each) for each in kept)
