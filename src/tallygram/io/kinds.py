"""Telling from its first bytes what a file is, so that the wrong kind gets an error that names it."""

import re
from enum import Enum

from tallygram.runtime.errors import either

MODEL_MAGIC = b"\x89tallygram model"
COUNTS_MAGIC = b"\x89tallygram count"
COUNTS_GO = either("after --counts", "to `load_counts`")


class Kind(Enum):
    MODEL = "a tallygram model file"
    COUNTS = f"a tallygram counts file, which goes {COUNTS_GO}"
    ARPA = "an ARPA model"
    KENLM = "a KenLM binary model"
    LFS_POINTER = "a Git LFS pointer, which stands in for the real file until you run `git lfs pull`"
    PARQUET = "a Parquet file"
    ARCHIVE = "a tar or zip archive, which must be unpacked first"


_SIGNATURES = {
    Kind.MODEL: re.escape(MODEL_MAGIC),
    Kind.COUNTS: re.escape(COUNTS_MAGIC),
    Kind.KENLM: rb"mmap lm http://kheafield\.com/code",
    Kind.LFS_POINTER: rb"version https://git-lfs\.github\.com/spec/",
    Kind.PARQUET: rb"PAR1[\x00-\x1f]",
    Kind.ARCHIVE: rb"PK\x03\x04|.{257}ustar(\x00|  \x00)",
    Kind.ARPA: rb".*?\\data\\\s+(ngram\s+\d+\s*=\s*\d+\s+)+\\1-grams:",
}
_COUNT_ROW = re.compile(rb"([^\t]+)\t\d+\r?")


def recognise(head: bytes) -> Kind | None:
    """The kind of file that starts with `head`, or None for what may be text."""
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, head, re.DOTALL)), None)


def looks_like_counts(head: bytes) -> bool:
    """Whether text starts as SRILM's count files do. It is no proof, since labelled sentences can look the same."""
    rows = [_COUNT_ROW.fullmatch(line) for line in head.split(b"\n", 100)[:-1]]
    if len(rows) < 2 or not all(rows):
        return False
    ngrams = [row[1] for row in rows if row]
    return b"<s>" in ngrams or b"</s>" in ngrams or all(b" " not in ngram for ngram in ngrams[:10])
