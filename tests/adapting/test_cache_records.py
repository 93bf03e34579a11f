"""A cache scores each record as if no other had come before it."""

import pytest

import tallygram as tg
from tests.helpers import quietly, zipf_sentences


@pytest.mark.kernels
@pytest.mark.filterwarnings("ignore:.*words are unknown")
@pytest.mark.parametrize("observed", [0, 5, 12, 60])
def test_each_record_starts_from_what_the_cache_has_observed(observed):
    model = quietly(tg.train, zipf_sentences(100, words=30), 2)
    cache = tg.Cache(model, spans=(2, 2, 2))  # It remembers 180 tokens, so some records overfill it.
    for sentence in zipf_sentences(60, words=40, seed=1)[:observed]:
        cache.observe(sentence)
    lines = zipf_sentences(90, words=40, seed=2)
    documents = [lines[start : start + 3] for start in range(0, len(lines), 3)]
    together = cache.evaluate([{"text": "\n".join(each)} for each in documents], field="text")
    apart = [cache.evaluate(each).log_prob for each in documents]
    assert together.log_prob == pytest.approx(sum(apart), rel=1e-12)
