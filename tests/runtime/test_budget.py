"""The ways of writing a memory budget."""

import sys

import pytest

from tallygram.runtime import budget as memory
from tests.helpers import trained, zipf_sentences


def test_an_absurd_budget_is_no_limit():
    text = zipf_sentences(50)
    assert trained(text, memory=10**400) == trained(text)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("512M", 512e6),
        ("1.5g", 1.5e9),
        ("2 GB", 2e9),
        ("1GiB", 2**30),
        (10**9, 1e9),
        ("9" * 20, sys.maxsize),
        ("9" * 400 + "%", sys.maxsize),
    ],
)
def test_sizes(text, size):
    assert memory.Budget.of(text).total == size
