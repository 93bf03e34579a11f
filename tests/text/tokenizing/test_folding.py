"""Training on text that is folded as CCNet or datatrove folds it."""

import json
import pickle
from pathlib import Path

import pytest
import sentencepiece

import tallygram as tg
from tallygram.filtering.ccnet import normalized
from tests.helpers import SENTENCES, sharded

pytestmark = pytest.mark.filterwarnings("ignore:the counts of order")

TEXT = [*map(str.title, SENTENCES), "The Café paid 1,250.75 — «twice»", "A DOG ate 3 fish…"]
QUERIES = ["The Cat paid 9,999.10", "«A Dög» ate 12 FISH"]


@pytest.fixture(autouse=True)
def processor(folder):
    folded = [normalized(line, pipeline) for line in TEXT for pipeline in ("ccnet", "datatrove")]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(folded), model_prefix="sp", vocab_size=50, model_type="bpe", minloglevel=2
    )
    Path("text.txt").write_text("\n".join(TEXT), encoding="utf-8")
    Path("docs.jsonl").write_text("\n".join(json.dumps({"text": each}) for each in QUERIES))
    return sentencepiece.SentencePieceProcessor("sp.model")


@pytest.mark.kernels
@pytest.mark.parametrize("like", ["ccnet", "datatrove"])
def test_every_copy_of_the_model_folds_its_queries_as_training_did(cli, like):
    by_hand = tg.train([normalized(line, like) for line in TEXT], 3, tokenize="sp.model")
    expected = pytest.approx([by_hand.score(normalized(line, like)) for line in QUERIES], rel=1e-6)
    options = {"tokenize": "sp.model", "like": like}
    model = tg.train(TEXT, 3, **options)
    with sharded(40):
        models = [model, pickle.loads(pickle.dumps(model)), tg.train(TEXT, 3, **options), tg.Cache(model)]
    for name in ("m.tally", "m.arpa", "m.bin"):
        assert cli("train", "text.txt", "-n", 3, "--tokenize", "sp.model", "--like", like, "-o", name).status == 0
        models += [tg.load(name), tg.load(name, tokenize="sp.model")]
    for name in ("c.counts", "c.txt"):
        tg.count(TEXT[:3], 3, **options).save(name)
        Path("rest.txt").write_text("\n".join(TEXT[3:]), encoding="utf-8")
        assert cli("train", "rest.txt", "--counts", name, "-o", f"{name}.tally").status == 0
        models.append(tg.load(f"{name}.tally"))
    for each in models:
        assert each.tokenizer.like == like
        assert list(map(each.score, QUERIES)) == expected
        assert each.score_batch(QUERIES).tolist() == expected

    assert model.predict("THE", prefix=" CA") == by_hand.predict("the", prefix=" ca") != []
    perplexities = pytest.approx([model.evaluate([line]).perplexity for line in QUERIES])
    assert tg.DocumentScorer(model, like=like).score(QUERIES).tolist() == perplexities


@pytest.mark.parametrize("name", ["m.tally", "m.arpa", "m.bin"])
@pytest.mark.parametrize("trained_like", [None, "datatrove", "ccnet"])
def test_a_filter_refuses_our_own_model_that_was_trained_otherwise(cli, name, trained_like):
    tg.train(SENTENCES, 3, tokenize="sp.model", like=trained_like, output=name)
    for flags in ([], ["--tokenize", "sp.model"]):
        result = cli("filter", name, "docs.jsonl", "--like", "ccnet", *flags)
        is_refused = trained_like != "ccnet"
        assert (result.status, "train the model with --like ccnet" in result.err) == (2 * is_refused, is_refused)


def test_a_model_with_no_record_is_judged_by_its_words(cli, processor):
    folded = processor.encode([normalized(line, "ccnet") for line in TEXT], out_type=str)
    cased = processor.encode(TEXT, out_type=str)
    cases = [(folded, "a.tally", 0, ""), (cased, "b.tally", 2, "capitals"), (cased, "c.arpa", 0, "capitals")]
    for pieces, name, status, message in cases:
        tg.train(pieces, 3, output=name)
        result = cli("filter", name, "docs.jsonl", "--like", "ccnet", "--tokenize", "sp.model")
        assert (result.status, "capitals" in result.err) == (status, bool(message))


@pytest.mark.parametrize(
    "command",
    [
        "train text.txt --like ccnet -o new.tally",
        "train text.txt --like ccnet --tokenize words -o new.tally",
        "train text.txt --like ccnet --tokenize sp.model --no-lowercase -o new.tally",
        "train --counts plain.counts --like ccnet --tokenize sp.model -o new.tally",
        "score folded.tally text.txt --no-lowercase",
        "mix folded.tally plain.tally --weights 0.5,0.5 -o new.tally",
    ],
)
def test_what_cannot_be_honoured_is_refused(cli, command):
    tg.count(TEXT, 2, tokenize="sp.model", output="plain.counts")
    tg.train(TEXT, 2, tokenize="sp.model", lowercase=True, output="plain.tally")
    tg.train(TEXT, 2, tokenize="sp.model", like="ccnet", output="folded.tally")
    result = cli(*command.split())
    assert (result.status, "like ccnet" in result.err, Path("new.tally").exists()) == (2, True, False)


def test_an_unknown_pipeline_is_refused():
    with pytest.raises(tg.UsageError, match="ccnet or datatrove"):
        tg.train(TEXT, tokenize="sp.model", like="gopher")
