"""Subclasses of the usual strings, numbers and containers give the same path as the usual ones."""

from collections import OrderedDict
from types import MappingProxyType

import numpy as np
import pytest

pytestmark = pytest.mark.kernels


def test_subclasses_give_the_same_path(model_of):
    model = model_of("trigram")
    usual = ["the", {"cat  sat": -0.5, "né": -1.0}, ["on", "a"], {"the": -2.0, "mat </s>": 0.0}]
    unusual = [
        np.str_("the"),
        OrderedDict({np.str_("cat  sat"): np.float32(-0.5), np.str_("né"): -1}),
        np.array(["on", "a"]),
        MappingProxyType({"the": np.int64(-2), np.str_("mat </s>"): 0}),
    ]
    assert model.best_paths(unusual, 8) == model.best_paths(usual, 8)
