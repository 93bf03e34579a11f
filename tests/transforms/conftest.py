"""The check that every mixed or pruned model must pass."""

import itertools
import math

import pytest

from tests.helpers import (
    arpa_rows,
    as_kenlm_sees,
)
from tests.transforms.inputs import QUERIES


@pytest.fixture(scope="module")
def assert_sound(kenlm, tmp_path_factory):
    """Return a function that asserts that a model sums to one, is a whole trie, and scores the same in KenLM."""
    path = tmp_path_factory.mktemp("sound") / "model.arpa"

    def check(model):
        assert model.check().worst_sum == pytest.approx(1, abs=2e-5)
        for line, bos in itertools.product(QUERIES, [True, False]):
            assert model.distribution(line, bos=bos).sum() == pytest.approx(1, abs=2e-5)
        model.save(path)
        rows = arpa_rows(path.read_text())
        assert all(ngram[1:] in rows and ngram[:-1] in rows for ngram in rows if len(ngram) > 1)
        if max(map(len, rows)) > 1:
            peer = kenlm.Model(str(path))
            for line in QUERIES:
                for ours, (theirs, _, _) in zip(
                    model.score_tokens(as_kenlm_sees(line, model)), peer.full_scores(line), strict=True
                ):
                    assert (
                        theirs < -80 if ours.log_prob == -math.inf else theirs == pytest.approx(ours.log_prob, abs=2e-5)
                    )

    return check
