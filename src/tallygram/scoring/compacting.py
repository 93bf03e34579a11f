"""Quantising a model no further than leaves its sums near one."""

from tallygram.ngrams.compact import CompactLayout, compacted
from tallygram.ngrams.layout import Layout
from tallygram.ngrams.plain import PlainLayout
from tallygram.scoring.checking import check_sums

_MOST_EXTRA_BITS = 8


def compact_within_tolerance(model: Layout) -> CompactLayout:
    """Weights far above one, as Katz has, magnify the errors below them, so such a model takes more bits."""
    if isinstance(model, CompactLayout):
        return model
    plain, suffixes = PlainLayout.of(model), model.trie.suffixes()  # compacting moves no row
    for extra_bits in range(_MOST_EXTRA_BITS + 1):
        compact = compacted(plain, extra_bits)
        if not model.settings.unseen.is_normalized or check_sums(compact, suffixes).ok:
            break
        if not extra_bits and not check_sums(model, suffixes).ok:  # more bits cannot mend what was wrong before
            break
    return compact
