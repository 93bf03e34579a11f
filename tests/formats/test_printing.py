"""Printing columns of text and numbers as rows."""

import numpy as np
import pytest

from tallygram.formats.printing import print_columns


def test_too_many_columns_are_refused_rather_than_dropped():
    column = np.array([1, 2], np.int64)
    assert print_columns([column] * 31 + [b"\n"], 2).tobytes() == b"1" * 31 + b"\n" + b"2" * 31 + b"\n"
    with pytest.raises(ValueError, match="at most 32 columns"):
        print_columns([column] * 32 + [b"\n"], 2)
