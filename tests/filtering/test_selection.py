"""Choosing documents by a percentile of their scores."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tallygram.filtering.selection import Selection


@given(st.lists(st.sampled_from([-1.5, 0.0, 2.0, math.nan]) | st.floats(0.1, 1e9), max_size=30), st.integers(0, 100))
def test_a_percentile_is_exact(scores, percent):
    batches = [np.array(scores[start : start + 4]) for start in range(0, len(scores), 4)]
    selection = Selection(percentile=percent)
    cuts = selection.cuts(lambda: batches)
    kept = [each for batch in batches for each in selection.choose(batch, cuts)[0]]
    best = np.argsort(scores, kind="stable")[: -(-len(scores) * percent // 100)]
    assert np.flatnonzero(kept).tolist() == sorted(best)
