"""Quantising a model no further than leaves its sums near one."""

from tallygram.ngrams.compact import CompactLayout
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.store import Store
from tallygram.runtime.errors import warn
from tallygram.scoring.checking import check_sums

_MOST_EXTRA_BITS = 8


def compact_within_tolerance(model: Layout, store: Store) -> CompactLayout:
    """Weights far above one, as Katz has, magnify the errors below them, so such a model takes more bits."""
    from tallygram.ngrams.compact_packing import pack  # queries start quicker without these
    from tallygram.ngrams.quantized import Precision, quantize

    if isinstance(model, CompactLayout):
        return model
    suffixes, precision = model.trie.suffixes(store), Precision()
    for extra_bits in range(_MOST_EXTRA_BITS + 1):
        quantized = quantize(model, suffixes, precision, store)
        if not model.settings.unseen.is_normalized or check_sums(quantized, suffixes, store).ok:
            break
        if not extra_bits and not check_sums(model, suffixes, store).ok:  # more bits cannot mend what was wrong before
            break
        precision = precision.doubled()
    else:
        warn("even at the highest precision, some histories of this compact model do not sum to nearly one")
    return pack(quantized, suffixes, store)
