"""Fixtures for the tests of decoding."""

import pytest

import tallygram as tg
from tests.decoding.helpers import LETTERS


@pytest.fixture(scope="module")
def decoder(model):
    return tg.Decoder(model, LETTERS)
