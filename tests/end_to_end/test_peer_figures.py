"""Our results compared with the figures and files that other toolkits made, which are in ../shared/data."""

import csv
import gzip
from collections import defaultdict

import pytest

import tallygram as tg
from tests.helpers import arpa_rows, loaded, messages, saved


def test_genesis_matches_kenlm_row_for_row(data):
    assert_same_rows(tg.train(data / "kenlm/genesis.txt", 4), data / "kenlm/genesis.4gram.arpa.gz")


def assert_same_rows(model, path):
    ours, theirs = arpa_rows(saved(model, "m.arpa")), arpa_rows(gzip.decompress(path.read_bytes()))
    assert ours.keys() == theirs.keys()
    assert max(abs(ours[ngram][0] - theirs[ngram][0]) for ngram in ours if ngram != ("<s>",)) < 1e-5
    assert max(abs(ours[ngram][1] - theirs[ngram][1]) for ngram in ours if len(ngram) < 4) < 1e-5


@pytest.fixture(scope="module")
def wikitext(data):
    """A function that trains on WikiText with a method and an order, and returns the result on its test text."""
    folder = data / "wikitext-2"
    counts = tg.count(folder / "train.txt.gz", 5)

    def evaluate(method, order, tuned=False):
        model = tg.estimate(counts.truncated(order), method, dev=folder / "valid.txt.gz" if tuned else None)
        return model.evaluate(folder / "test.txt.gz")

    return evaluate


@pytest.mark.parametrize(
    ("method", "figures"),
    [
        (tg.ModifiedKneserNey(), (230.886, 224.811)),
        (tg.ModifiedKneserNey(backoff=True), (251.417, 271.663)),
        (tg.KneserNey(), (236.707, 230.757)),
        (tg.KneserNey(backoff=True), (246.660, 263.459)),
        (tg.WittenBell(), (297.712, 354.738)),
        (tg.WittenBell(backoff=True), (281.338, 307.995)),
        (tg.AbsoluteDiscounting(0.75), (268.025, 289.752)),
        (tg.Katz(), (259.430, 273.876)),
    ],
    ids=repr,
)
def test_wikitext_perplexity_is_srilms(wikitext, method, figures):
    results = [wikitext(method, order) for order in (3, 5)]
    assert [result.perplexity for result in results] == pytest.approx(figures, rel=1e-4)
    assert (results[0].sentences, results[0].tokens, results[0].unknown) == (2891, 244_102, 15_218)


def test_tuning_beats_the_peers(wikitext):
    assert wikitext("modified-kneser-ney", 5, tuned=True).perplexity <= 222.0


def test_history_dependent_weights_beat_fixed_ones(wikitext):
    fixed, by_history = (wikitext(tg.JelinekMercer(history_dependent=each), 5, tuned=True) for each in (False, True))
    assert by_history.perplexity < fixed.perplexity


@pytest.mark.parametrize("order", [2, 3, 4, 5, 6])
def test_kenlm_agrees_on_real_text(data, kenlm, tmp_path, order):
    lines = (data / "kenlm/genesis.txt").read_text().splitlines()
    model = tg.train(lines[100:], order)
    model.save(tmp_path / "m.arpa")
    peer = kenlm.Model(str(tmp_path / "m.arpa"))
    assert model.score_batch(lines[:200]) == pytest.approx([peer.score(line) for line in lines[:200]], rel=1e-5)


def test_other_tools_arpa_files_give_the_expected_scores_before_and_after_export(data):
    expected = defaultdict(dict)
    with open(data / "arpa/expected.tsv", encoding="utf-8") as table:
        for row in csv.DictReader(table, delimiter="\t", quoting=csv.QUOTE_NONE):
            expected[row["file"]][row["sentence"]] = float(row["log10_probability"])
    without_rows = {path.name for path in (data / "arpa").glob("*arpa*")} - expected.keys()
    assert len(without_rows) == 5  # each has a test below
    for name, scores in expected.items():
        with messages():
            model = tg.load(data / "arpa" / name)
        for each in (model, loaded(saved(model)), loaded(saved(model, "m.arpa"))):
            # The table has four decimals.
            assert each.score_batch(scores.keys()) == pytest.approx(list(scores.values()), abs=1e-4), name


@pytest.mark.parametrize(
    ("name", "word", "history", "log_prob"),
    [("missing_backoffs", "b", "a", -3.3 - 3.456783), ("unused_backoffs", "b", "<s> b", -3.456783)],
)
def test_kaldi_files_get_their_missing_prefixes(data, name, word, history, log_prob):
    with messages() as warned:
        model = tg.load(data / f"arpa/kaldi_{name}.arpa")
    assert sum("prefix" in message for message in warned) == 1
    assert arpa_rows(saved(model, "m.arpa"))[*history.split(), word][0] == pytest.approx(log_prob)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("arpa/sphinx_106.arpa", "promises 10 2-grams, but 5 were found; the file is cut short"),
        ("arpa/irstlm_buildlm_3.iarpa", "IRSTLM.*iARPA"),
        ("arpa/irstlm_quantized_3.qarpa", "IRSTLM.*qARPA"),
    ],
)
def test_files_that_are_refused(data, name, message):
    with pytest.raises(tg.InputError, match=message):
        tg.load(data / name)


def test_cut_offs_match_kenlm_row_for_row(data):
    assert_same_rows(
        tg.train(data / "kenlm/genesis.txt", 4, prune=[0, 1]), data / "kenlm/genesis.4gram.prune-0-1.arpa.gz"
    )


def test_mixing_matches_srilm(data):
    folder = data / "wikitext-2"
    lines = gzip.decompress((folder / "train.txt.gz").read_bytes()).decode().splitlines()
    vocabulary = tg.count(lines, 1).vocabulary
    models = [tg.train(part, 3, vocab=vocabulary) for part in (lines[:2400], lines[2400:])]
    figures = [tg.mix(models, [w, 1 - w]).evaluate(folder / "test.txt.gz").perplexity for w in (0.1, 0.2, 0.5)]
    assert figures == pytest.approx([231.35, 230.64, 241.04], rel=0.002)
    learnt = tg.mix(models, dev=folder / "valid.txt.gz")
    assert learnt.method["weights"][0] == pytest.approx(0.144, abs=0.001)
    assert learnt.evaluate(folder / "test.txt.gz").perplexity <= 231.0


@pytest.mark.parametrize(
    ("size", "from_counts", "from_arpa"), [(816_000, 235, 241), (245_000, 265, 278), (97_000, 315, 345)]
)
def test_pruning_beats_srilm(data, tmp_path, size, from_counts, from_arpa):
    train, dev, test = (data / f"wikitext-2/{name}.txt.gz" for name in ("train", "valid", "test"))
    tg.train(train, 5, output=tmp_path / "whole.arpa")
    pruned = (tg.train(train, 5, dev=dev, max_ngrams=size), tg.prune(tmp_path / "whole.arpa", max_ngrams=size))
    for model, most in zip(pruned, (from_counts, from_arpa), strict=True):
        assert 0.99 * size <= sum(model.ngrams) <= size
        assert model.evaluate(test).perplexity <= most


def test_other_tools_arpa_files_can_be_mixed_and_pruned(data):
    with messages():
        names = ["kaldi_make_kn_lm_3.arpa", "irstlm_tlm_wb_3.arpa", "varikn.arpa", "kenlm_test.arpa"]
        models = [tg.load(data / "arpa" / name) for name in names]
    for model in [tg.mix(models, [0.25] * 4), *(tg.prune(each, threshold=1e-5) for each in models)]:
        assert model.check().worst_sum == pytest.approx(1, abs=1e-5)


def test_a_compact_model_is_close(data):
    model = tg.train(data / "wikitext-2/train.txt.gz", 5)
    compact = loaded(saved(model, compact=True))
    assert compact.evaluate(data / "wikitext-2/test.txt.gz").perplexity == pytest.approx(224.811, rel=0.005)
    assert compact.check().ok
