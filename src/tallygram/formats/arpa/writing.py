"""Writing ARPA in the strict form that every reader takes."""

from tallygram.formats.arpa.mending import TWO_UNKNOWN_WORDS
from tallygram.formats.row_text import RowPrinter
from tallygram.formats.settings_file import ARPA_MARK, needs_settings
from tallygram.io.output import Writer
from tallygram.ngrams.layout import Layout
from tallygram.runtime import progress
from tallygram.runtime.errors import warn
from tallygram.text.words.vocabulary import UNKNOWN

_KENLM_HIGHEST_ORDER = 6  # The limit of KenLM's default build.


def warn_if_order_is_high(order: int) -> None:
    """Warn if the default build of KenLM cannot read a model of this order."""
    if order > _KENLM_HIGHEST_ORDER:
        warn(f"KenLM reads order {order} only if it was built with -DKENLM_MAX_ORDER={order} or more")


def write_arpa(model: Layout, out: Writer, comments: str = "") -> None:
    """Write a model as ARPA text. `comments` are whole lines that go before the header."""
    printer = RowPrinter(model, "ARPA")
    filled = [size for size in model.sizes if size]
    # Empty orders are dropped, since other readers refuse them. The exception is a unigram model: KenLM refuses that
    # unless it has a second order, which may be empty.
    sizes = filled if len(filled) > 1 else [*filled, 0]
    warn_if_order_is_high(len(sizes))
    if "<UNK>" in model.vocabulary and model.settings.unk == UNKNOWN:
        warn(f"this model has {TWO_UNKNOWN_WORDS}")

    if needs_settings(model.settings):
        out.write(ARPA_MARK)
    size_lines = "".join(f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1))
    out.write(f"{comments}\\data\\\n{size_lines}".encode())
    with progress.stage("Writing ARPA", sum(sizes)) as advance:
        for order, size in enumerate(sizes, 1):
            out.write(f"\n\\{order}-grams:\n".encode())
            if size:
                printer.write_order(order, out, advance, with_backoffs=order < len(sizes))
    out.write(b"\n\\end\\\n")
