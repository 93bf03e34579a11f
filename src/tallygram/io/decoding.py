"""The options that say how the bytes of a file are read as text."""

import codecs
import re
from dataclasses import dataclass

import numpy as np

from tallygram.runtime.errors import UsageError, option
from tallygram.runtime.lazy import cached_property

ID_TYPES = ("uint16", "uint32")

# A bad byte decodes to a lone surrogate, which no valid text holds, so its line can be found later.
_MARK_BAD_BYTES = "tallygram.mark"
codecs.register_error(_MARK_BAD_BYTES, lambda error: ("\udcff", error.end))


@dataclass(frozen=True)
class Decoding:
    """How the bytes of a corpus are read. `count` describes each option."""

    encoding: str = "utf-8"
    errors: str = "strict"  # or "replace", which turns bad bytes into U+FFFD
    field: str | None = None  # that holds the text of a record; "" to take JSON or CSV as plain text
    split_sentences: bool | str = False  # a string is the code of the language
    ids: str | None = None  # the type of the token ids in a file with no header
    eos_id: int | None = None
    optional: frozenset[str] = frozenset()  # the `form_options` that a source may leave unused

    def __post_init__(self) -> None:
        try:
            " ".encode(self.encoding)
        except (LookupError, TypeError, UnicodeError):
            raise UsageError(f"unknown encoding {self.encoding!r}; try utf-8, utf-16 or cp1252") from None
        if self.errors not in ("strict", "replace"):
            raise UsageError(f"encoding errors must be 'strict' or 'replace', not {self.errors!r}")
        if self.ids not in (None, *ID_TYPES):
            raise UsageError(f"{option('ids')} must be {' or '.join(ID_TYPES)}, not {self.ids!r}")
        if self.eos_id is not None and not (isinstance(self.eos_id, (int, np.integer)) and self.eos_id >= 0):
            raise UsageError(f"{option('eos_id')} must be a whole number from 0, not {self.eos_id!r}")
        if self.field is not None and not isinstance(self.field, str):
            raise UsageError(f"{option('field')} must be a name, not {self.field!r}")
        if self.language and not re.fullmatch(r"[a-z]{2,3}(-[a-z]+)*", self.language):
            raise UsageError(f"the language must be a code such as en, de or zh, not {self.language!r}")

    @property
    def language(self) -> str | None:
        """Whose rules split sentences, or None if they are not split."""
        if not self.split_sentences:
            return None
        return self.split_sentences if isinstance(self.split_sentences, str) else "en"

    @property
    def form_options(self) -> frozenset[str]:
        """The names of the options that were given, among those that only some forms of corpus can honour."""
        given = {"field": self.field, "split_sentences": self.split_sentences, "ids": self.ids}
        return frozenset(name for name, value in (given | {"eos_id": self.eos_id is not None}).items() if value)

    def require_no_form_options(self) -> None:
        """For a run that reads no text."""
        if self.form_options:
            raise UsageError(f"{option(min(self.form_options))} says how to read text, but no text was given")

    @cached_property
    def codec(self) -> str:
        return "utf-8-sig" if codecs.lookup(self.encoding).name == "utf-8" else self.encoding

    def decoder(self) -> codecs.IncrementalDecoder:
        """A TextIOWrapper would copy the text twice more, and wait for what follows a carriage return."""
        return codecs.getincrementaldecoder(self.codec)(_MARK_BAD_BYTES if self.errors == "strict" else "replace")

    def head_text(self, head: bytes) -> str:
        """The start of a file, to tell its form by. Bad bytes are reported when it is read."""
        return with_line_feeds(head.decode(self.codec, "replace"))


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text
