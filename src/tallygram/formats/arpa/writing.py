"""Writing ARPA in the strict form that every reader takes."""

from tallygram.formats.arpa.mending import TWO_UNKNOWN_WORDS
from tallygram.formats.row_text import RowPrinter
from tallygram.formats.settings_file import ARPA_MARK, needs_settings
from tallygram.io.output import Writer
from tallygram.ngrams.layout import Layout
from tallygram.runtime import progress
from tallygram.runtime.errors import warn
from tallygram.text.words.vocabulary import UNKNOWN

_KENLM_HIGHEST_ORDER = 6  # in its default build


def warn_if_order_is_high(order: int) -> None:
    if order > _KENLM_HIGHEST_ORDER:
        warn(f"KenLM reads order {order} only if it was built with -DKENLM_MAX_ORDER={order} or more")


def write_arpa(model: Layout, out: Writer, comments: str = "") -> None:
    printer, filled = RowPrinter(model, "ARPA"), [size for size in model.sizes if size]
    # Readers refuse an empty order. But KenLM refuses order 1, and takes a second order with no rows.
    sizes = filled if len(filled) > 1 else [*filled, 0]
    warn_if_order_is_high(len(sizes))
    if "<UNK>" in model.vocabulary and model.settings.unk == UNKNOWN:
        warn(f"this model has {TWO_UNKNOWN_WORDS}")

    if needs_settings(model.settings):
        out.write(ARPA_MARK)
    out.write(
        (comments + "\\data\\\n" + "".join(f"ngram {order}={size}\n" for order, size in enumerate(sizes, 1))).encode()
    )
    with progress.stage("Writing ARPA", sum(sizes)) as advance:
        for order, size in enumerate(sizes, 1):
            out.write(f"\n\\{order}-grams:\n".encode())
            if size:
                printer.write_order(order, out, advance, with_backoffs=order < len(sizes))
    out.write(b"\n\\end\\\n")
