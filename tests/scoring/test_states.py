"""`State` and `States`: when states are equal, which model accepts them, and advancing many at once."""

import math
import pickle
from copy import deepcopy

import numpy as np
import pytest

import tallygram as tg
from tallygram.scoring.model import engine_of
from tests.helpers import SENTENCES, quietly, zipf_sentences


def test_states_merge_when_the_past_cannot_matter(model):
    def after(words):
        state = model.start()
        for word in words.split():
            _, state = model.advance(state, word)
        return state

    assert len({after("a dog sat on"), after("the cat sat on")}) == 1
    assert after("fish cat") == after("rug cat") != after("the cat")
    assert after("unseen") == after("the cat </s>") == model.start(bos=False)
    assert model.advance(after("the"), "<s>") == (-math.inf, model.start())


def test_a_state_belongs_to_the_content_of_its_model(folder):
    first, second = (quietly(tg.train, [text], 2) for text in ("a b c", "c b a"))
    assert first.ngrams == second.ngrams
    assert first.start() != second.start()
    with pytest.raises(tg.UsageError, match="another model"):
        second.advance(first.start(), "a")
    first.save("first.tally")
    assert tg.load("first.tally").advance(first.start(), "a") == first.advance(first.start(), "a")


@pytest.mark.kernels
def test_advance_batch_is_advance_for_each(larger, tmp_path):
    words = [*" ".join(zipf_sentences(60, words=1600, seed=3)).split(), "<s>", "", "x" * 40, "é"]
    models = [larger]
    if engine_of(larger).scorer.settings.unseen.is_normalized:
        larger.save(tmp_path / "m.bin")
        models.append(tg.load(tmp_path / "m.bin"))
    for model in models:
        expected, states = [], [model.start()]
        for word in words:
            expected.append(model.advance(states[-1], word))
            states.append(expected[-1][1])
        assert list(zip(*model.advance_batch(states[:-1], words), strict=True)) == expected
    for arguments in ((states, words), (states[:2], "ab"), ([None], ["a"])):
        with pytest.raises(tg.UsageError):
            model.advance_batch(*arguments)


@pytest.mark.kernels
def test_states_are_chosen_as_from_an_array_and_advanced_again():
    model, other = quietly(tg.train, SENTENCES, 3), quietly(tg.train, SENTENCES[:2], 3)
    words = SENTENCES[0].split()[:3]
    _, states = model.advance_batch([model.start()] * 3, words)
    each = [model.advance(model.start(), word)[1] for word in words]
    assert (list(states), states[-1], states[np.int64(1)]) == (each, each[2], each[1])
    choices = [([2, 0, 0], [2, 0, 0]), (slice(1, None), [1, 2]), (np.array([True, False, True]), [0, 2]), ([], [])]
    for chosen, places in choices:
        expected = [model.advance(each[place], words[1]) for place in places]
        for given_states in (states[chosen], pickle.loads(pickle.dumps(states))[chosen], deepcopy(states)[chosen]):
            assert list(zip(*model.advance_batch(given_states, [words[1]] * len(places)), strict=True)) == expected
    for outside in (3, -4, [0, 3], [[0], [1]]):
        with pytest.raises(IndexError):
            states[outside]
    with pytest.raises(tg.UsageError, match="another model"):
        other.advance_batch(states, words)
    for mistake, advice in ((states[0], "use advance"), ([states, states], "join batches")):
        with pytest.raises(tg.UsageError, match=advice):
            model.advance_batch(mistake, words)
    with pytest.raises(tg.UsageError, match="one state"):
        model.predict(states[:1])
