"""Files that released versions saved still open whole. Add files for a new format version; never rebuild old ones."""

import json
import pickle

import pytest

import tallygram as tg
from tallygram.io.array_file import FORMAT_VERSION
from tests import reference
from tests.helpers import RELEASED_FILES, assert_scores_like, loaded, saved

FOLDER = RELEASED_FILES
VERSIONS = range(1, FORMAT_VERSION + 1)
# What they were made from: order 3, the `words` tokeniser, lower-cased. "a" has followers enough for the index.
TEXT = [["the", "cat", "sat", "."], ["the", "dog", "sat", ",", "too", "."]]
TEXT += [["a", f"{chr(945 + number % 20)}{number // 20}"] for number in range(70)]


@pytest.mark.parametrize("kind", ["", "-compact"])
@pytest.mark.parametrize("version", VERSIONS)
def test_a_model_file_opens(version, kind):
    model = tg.load(FOLDER / f"{version}{kind}.tally")
    assert (model.tokenizer, model.method["name"]) == (tg.Tokenizer("words", True), "modified-kneser-ney")
    assert model.check().ok
    assert_scores_like(model, reference.ModifiedKneserNey(TEXT, 3), [*TEXT, ["a", "cat", "purred"]])


@pytest.mark.kernels
def test_a_quantised_file_of_version_1_scores_exactly_as_it_did():
    """The version that wrote the file gave the expected scores. The file has lossy codes and an overflow array."""
    model, scores = tg.load(FOLDER / "1-quantised.tally"), json.loads((FOLDER / "1-quantised.json").read_text())
    for each in (model, loaded(saved(model)), pickle.loads(pickle.dumps(model))):
        assert (each.compact, each.ngrams) == (True, model.ngrams)
        assert {line: each.score(line) for line in scores} == scores
    assert model.check().ok


@pytest.mark.parametrize("version", VERSIONS)
def test_a_counts_file_opens(version):
    counts = tg.load_counts(FOLDER / f"{version}.counts")
    assert (dict(counts.items()), counts.tokenizer) == (reference.ngram_counts(TEXT, 3), tg.Tokenizer("words", True))
