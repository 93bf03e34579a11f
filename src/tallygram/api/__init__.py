"""The public verbs, which join the stages."""

from tallygram.api.analyzing import Source, compare, explain, stats
from tallygram.api.building import DEFAULT_ORDER, count, estimate, load, load_counts, train
from tallygram.api.transforming import check_limits, check_weights, mix, prune

__all__ = [
    "DEFAULT_ORDER",
    "Source",
    "check_limits",
    "check_weights",
    "compare",
    "count",
    "estimate",
    "explain",
    "load",
    "load_counts",
    "mix",
    "prune",
    "stats",
    "train",
]
