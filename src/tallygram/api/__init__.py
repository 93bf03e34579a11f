"""The public verbs, which join the stages."""

from tallygram.api.building import DEFAULT_ORDER, count, estimate, load, load_counts, train
from tallygram.api.transforming import check_limits, check_weights, mix, prune

__all__ = [
    "DEFAULT_ORDER",
    "check_limits",
    "check_weights",
    "count",
    "estimate",
    "load",
    "load_counts",
    "mix",
    "prune",
    "train",
]
