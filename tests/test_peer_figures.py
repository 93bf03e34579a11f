"""Figures and files that other toolkits made, from ../shared/data."""

import csv
import gzip
from collections import defaultdict

import pytest
from helpers import arpa_rows, loaded, messages, saved

import tallygram as tg


def test_genesis_matches_kenlm_row_for_row(data):
    ours = arpa_rows(saved(tg.train(data / "kenlm/genesis.txt", 4), "m.arpa"))
    theirs = arpa_rows(gzip.decompress((data / "kenlm/genesis.4gram.arpa.gz").read_bytes()))
    assert ours.keys() == theirs.keys()
    assert max(abs(ours[ngram][0] - theirs[ngram][0]) for ngram in ours if ngram != ("<s>",)) < 1e-5
    assert max(abs(ours[ngram][1] - theirs[ngram][1]) for ngram in ours if len(ngram) < 4) < 1e-5


@pytest.mark.parametrize(("order", "perplexity"), [(3, 230.886), (5, 224.811)])
def test_wikitext_perplexity(data, order, perplexity):
    result = tg.train(data / "wikitext-2/train.txt.gz", order).evaluate(data / "wikitext-2/test.txt.gz")
    assert result.perplexity == pytest.approx(perplexity, rel=1e-4)
    assert (result.sentences, result.tokens, result.unknown) == (2891, 244_102, 15_218)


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
            assert each.score_batch(scores) == pytest.approx(list(scores.values()), abs=1e-4), name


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
        ("kenlm/genesis.prune-0-1.probing.bin", "KenLM"),
    ],
)
def test_files_that_are_refused(data, name, message):
    with pytest.raises(tg.InputError, match=message):
        tg.load(data / name)
