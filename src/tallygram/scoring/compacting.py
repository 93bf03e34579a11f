"""Quantising a model no further than leaves its sums near one."""

from tallygram.ngrams.compact import CompactColumns, compacted
from tallygram.ngrams.layout import ModelColumns
from tallygram.scoring.checking import check_sums

_MOST_EXTRA_BITS = 8


def compact_within_tolerance(model: ModelColumns) -> CompactColumns:
    """Weights far above one, as Katz has, magnify the errors below them, so such a model takes more bits."""
    for extra_bits in range(_MOST_EXTRA_BITS + 1):
        compact = compacted(model, extra_bits)
        if not model.unseen.is_normalized or check_sums(compact.unpacked()).ok:
            break
        if not extra_bits and not check_sums(model).ok:
            break
    return compact
