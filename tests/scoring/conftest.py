"""Fixtures for the tests of scoring."""

import pytest

import tallygram as tg
from tests.helpers import loaded, quietly, saved, zipf_sentences


@pytest.fixture(scope="module", params=["modified-kneser-ney", "katz", "add-k", "stupid-backoff", "mle", "compact"])
def larger(request):
    method = "kneser-ney" if request.param == "compact" else request.param
    model = quietly(tg.train, zipf_sentences(4000, words=1500), 3, method, max_vocab=1200)
    return loaded(saved(model, compact=request.param == "compact"))
