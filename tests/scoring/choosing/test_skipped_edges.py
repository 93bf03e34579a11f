"""The search for one best path skips most edges. It must agree with the search for posteriors, which skips none."""

import random

import pytest

import tallygram as tg
from tests.helpers import quietly

pytestmark = pytest.mark.kernels

WORDS = [f"w{rank}" for rank in range(3000)]  # So many that some share a slot in the scorer's table of lanes.
FREQUENCIES = [1 / (rank + 1) for rank in range(len(WORDS))]


@pytest.fixture(scope="module", params=[(2, False), (3, False), (3, True), (4, False)], ids=str)
def model(request, tmp_path_factory):
    order, compact = request.param
    generator = random.Random(0)
    text = [WORDS, *(generator.choices(WORDS, FREQUENCIES, k=12) for _ in range(1500))]
    path = tmp_path_factory.mktemp("skipping") / "model.tally"
    quietly(tg.train, text, order, method="witten-bell").save(path, compact=compact)
    return tg.load(path)


def random_place(generator):
    """Return up to 150 scored candidates. Some are empty, unknown or of two words."""
    texts = generator.choices(WORDS, FREQUENCIES, k=generator.choice([1, 3, 10, 150]))
    texts += generator.sample(["", "zebra", "yak", "w0 w1", "w7 w0", "<unk>"], generator.randrange(3))
    return {text: -generator.random() - (3 if not text else 0) for text in texts}


@pytest.mark.parametrize("options", [{}, {"lm_weight": 0.3}, {"lm_weight": 4}, {"lm_weight": 0}, {"beam": 5}], ids=str)
def test_skipping_edges_keeps_the_best_path(model, options):
    generator = random.Random(1)
    for _ in range(25):
        places = [random_place(generator) for _ in range(8)]
        found = model.best_path(places, **options)
        expected = model.best_path(places, posteriors=True, **options)
        assert found.choices == expected.choices
        assert (found.score, found.lm_score) == pytest.approx((expected.score, expected.lm_score), abs=1e-9)
