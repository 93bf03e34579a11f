"""A cache's state goes on meaning the same words, however the cache changes."""

import pickle

import numpy as np
import pytest

import tallygram as tg
from tests.helpers import RELEASED_FILES

pytestmark = pytest.mark.kernels


def state_after(cache, words):
    state = cache.start()
    for word in words:
        _, state = cache.advance(state, word)
    return state


def assert_same_future(cache, state, words):
    fresh = state_after(cache, words)
    np.testing.assert_array_equal(cache.distribution(state), cache.distribution(fresh))
    assert cache.predict(state, 3) == cache.predict(fresh, 3)
    assert cache.advance(state, "cat")[0] == cache.advance(fresh, "cat")[0]


@pytest.fixture
def cache(model):
    cache = tg.Cache(model, spans=(5, 5, 5))
    cache.observe("alice sat\nbob ate\ncarol dog")
    return cache


def test_a_state_outlasts_the_forgetting_of_another_word(cache):
    state = state_after(cache, ["bob"])
    batch = cache.advance_batch([cache.start()], ["bob"])[1]
    cache.forget("alice")
    assert state == batch[0] == state_after(cache, ["bob"]) != state_after(cache, ["carol"])
    assert cache.predict(state, 1)[0][0] == "ate"
    assert_same_future(cache, state, ["bob"])


def test_a_forgotten_word_is_unknown_until_it_is_learnt_again(cache):
    state = state_after(cache, ["alice"])
    cache.forget("alice")
    assert_same_future(cache, state, ["zebra"])
    cache.observe("alice mat")
    assert state == state_after(cache, ["alice"])
    assert cache.predict(state, 1)[0][0] == "mat"


def test_states_outlast_any_amount_of_observing(cache):
    random, kept = np.random.default_rng(0), []
    for step in range(300):
        words = [f"name{number}" for number in random.integers(step, step + 6, 3)] + ["bob"]
        cache.observe(words)
        if step % 10 == 0:
            kept += [(history, state_after(cache, history)) for history in (words[:2], words[2:])]
    assert "alice" not in cache.vocabulary
    for history, state in kept:
        assert_same_future(cache, state, history)


def test_a_state_means_the_same_in_a_cache_that_learnt_in_another_order(cache, model):
    other = tg.Cache(model)
    other.observe("carol dog\nalice sat\nbob ate")
    assert pickle.loads(pickle.dumps(state_after(cache, ["alice", "bob"]))) == state_after(other, ["alice", "bob"])


def test_a_released_cache_scores_as_it_did():
    """The file and the scores come from the release that wrote format 2."""
    folder = RELEASED_FILES
    cache = tg.Cache.load(folder / "2.cache", tg.load(folder / "2.tally"))
    scores = [cache.score(text) for text in ("alice β0 bob", "bob α3 carol .", "α1 dave alice")]
    assert scores == pytest.approx([-2.9142266043077045, -4.467775257965169, -6.731973434764614], abs=1e-9)
