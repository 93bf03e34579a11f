"""The options that say how the bytes of a file are read as text."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import UsageError, option
from tallygram.runtime.lazy import cached_property

ID_TYPES = ("uint16", "uint32")
QUOTINGS = ("csv", "none")

# A bad byte decodes to a lone surrogate, which no valid text holds, so its line can be found later.
_MARK_BAD_BYTES = "tallygram.mark"
codecs.register_error(_MARK_BAD_BYTES, lambda error: ("\udcff", error.end))


@dataclass(frozen=True)
class Decoding:
    """How the bytes of a corpus are read. `count` describes each option."""

    encoding: str = "utf-8"
    errors: str = "strict"  # or "replace", which turns bad bytes into U+FFFD
    field: str | Sequence[str] | None = None  # where a record holds its text; "" takes JSON or CSV as plain text
    split_sentences: bool | str = False  # a string is the code of the language
    ids: str | None = None  # the type of the token ids in a file with no header
    eos_id: int | None = None
    optional: frozenset[str] = frozenset()  # the `form_options` that a source may leave unused
    _: KW_ONLY
    # The layout of a table. Whatever is None is settled from the file.
    delimiter: str | None = None
    quoting: str | None = None
    header_line: int | None = None

    def __post_init__(self) -> None:
        try:
            " ".encode(self.encoding)
        except (LookupError, TypeError, UnicodeError):
            raise UsageError(f"unknown encoding {self.encoding!r}; try utf-8, utf-16 or cp1252") from None
        if self.errors not in ("strict", "replace"):
            raise UsageError(f"encoding errors must be 'strict' or 'replace', not {self.errors!r}")
        if self.ids not in (None, *ID_TYPES):
            raise UsageError(f"{option('ids')} must be {' or '.join(ID_TYPES)}, not {self.ids!r}")
        if self.eos_id is not None:
            whole_number(self.eos_id, option("eos_id"), least=0)
        self._check_fields()
        self._check_table_layout()
        if self.language and not re.fullmatch(r"[a-z]{2,3}(-[a-z]+)*", self.language):
            raise UsageError(f"the language must be a code such as en, de or zh, not {self.language!r}")

    def _check_fields(self) -> None:
        if self.field is None or isinstance(self.field, str):
            return
        names = tuple(self.field) if isinstance(self.field, (list, tuple)) else ()
        if not names or not all(isinstance(name, str) for name in names):
            raise UsageError(f"{option('field')} must be a name or a list of names, not {self.field!r}")
        if len(names) > 1 and ("" in names or len(set(names)) < len(names)):
            raise UsageError(f"the names given to {option('field')} must differ and not be empty, unlike {list(names)}")
        object.__setattr__(self, "field", names if len(names) > 1 else names[0])

    def _check_table_layout(self) -> None:
        if self.delimiter in ("tab", r"\t"):  # a tab is hard to type in a shell
            object.__setattr__(self, "delimiter", "\t")
        delimiter, line = self.delimiter, self.header_line
        if delimiter is not None and not (isinstance(delimiter, str) and re.fullmatch(r'[^"\r\n]', delimiter)):
            raise UsageError(
                f"{option('delimiter')} must be 'tab' or one character that is not a quote or a line break, "
                f"not {delimiter!r}"
            )
        if self.quoting not in (None, *QUOTINGS):
            raise UsageError(f"{option('quoting')} must be {' or '.join(QUOTINGS)}, not {self.quoting!r}")
        if line is not None:
            whole_number(line, option("header_line"))

    @cached_property
    def fields(self) -> tuple[str, ...]:
        """The names of the fields that hold a record's text, in the order in which their texts are joined."""
        if not self.field:
            return ()
        return (self.field,) if isinstance(self.field, str) else tuple(self.field)

    @property
    def language(self) -> str | None:
        """Whose rules split sentences, or None if they are not split."""
        if not self.split_sentences:
            return None
        return self.split_sentences if isinstance(self.split_sentences, str) else "en"

    @property
    def form_options(self) -> frozenset[str]:
        """The names of the options that were given, among those that only some forms of corpus can honour."""
        given: dict[str, object] = {"field": self.field, "split_sentences": self.split_sentences, "ids": self.ids}
        given |= {"delimiter": self.delimiter, "quoting": self.quoting, "header_line": self.header_line}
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
