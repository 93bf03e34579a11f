"""Subword models, counts and caches of each format version score as they did in the version that wrote them."""

import json

import pytest

import tallygram as tg
from tests.helpers import RELEASED_FILES

pytestmark = pytest.mark.filterwarnings("ignore:the counts of order")

FOLDER = RELEASED_FILES
RECORDS = [json.loads(path.read_text()) for path in sorted(FOLDER.glob("*-pieces.json"))]
CASES = {name: (record["queries"], scores) for record in RECORDS for name, scores in record["scores"].items()}


def opened(path):
    if path.suffix == ".counts":
        return tg.estimate(tg.load_counts(path))
    if path.suffix == ".cache":
        return tg.Cache.load(path, tg.load(path.with_suffix(".tally")))
    return tg.load(path)


@pytest.mark.parametrize("name", CASES)
def test_it_scores_as_it_did(name, tmp_path):
    """The queries have unknown pieces as text and as an id."""
    (queries, scores), model = CASES[name], opened(FOLDER / name)
    assert list(map(model.score, queries)) == pytest.approx(scores, rel=1e-7)
    if not isinstance(model, tg.Cache):
        model.save(tmp_path / "again.tally")
        assert list(map(tg.load(tmp_path / "again.tally").score, queries)) == pytest.approx(scores, rel=1e-7)


@pytest.mark.parametrize("name", ["2-pieces-sentencepiece.tally", "2-pieces-sentencepiece.arpa"])
def test_an_older_model_that_counted_unknown_pieces_is_refused_for_the_scores_of_ccnet(name):
    with pytest.raises(tg.UsageError, match="train the model with like='ccnet'"):
        tg.DocumentScorer(tg.load(FOLDER / name), like="ccnet")
