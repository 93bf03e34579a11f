"""Quantising a model no further than leaves its sums near one."""

from tallygram.formats.columns import ModelColumns
from tallygram.formats.compact import CompactColumns, compacted
from tallygram.model.normalization import check_sums
from tallygram.parallel import Workers

_MOST_EXTRA_BITS = 8


def compact_within_tolerance(model: ModelColumns, workers: Workers) -> CompactColumns:
    """Weights far above one, as Katz has, magnify the errors below them, so such a model takes more bits."""
    for extra_bits in range(_MOST_EXTRA_BITS + 1):
        compact = compacted(model, extra_bits, workers)
        if not model.unseen.is_normalized or check_sums(compact.unpacked(workers), workers).ok:
            break
        if not extra_bits and not check_sums(model, workers).ok:
            break
    return compact
