"""The most frequent n-grams, look-ups in batches, and the textbook's matrix."""

import copy
import csv
import io
import json
import pickle
from collections import Counter
from pathlib import Path

import pytest

import tallygram as tg
from tests.helpers import SENTENCES, zipf_sentences

TEXT = zipf_sentences(600)


def counted(order):
    sentences = (["<s>", *line.split(), "</s>"] for line in TEXT)
    return Counter(tuple(words[at : at + order]) for words in sentences for at in range(len(words) - order + 1))


@pytest.mark.parametrize("order", [1, 2, 3])
def test_most_common(order):
    counts, ranked = tg.count(TEXT, 3), sorted(counted(order).items(), key=lambda each: (-each[1], each[0]))
    assert counts.most_common(25, order=order) == ranked[:25]
    assert counts.most_common(order=order, at_least=3) == [each for each in ranked if each[1] >= 3]
    inner = [each for each in ranked if not {"<s>", "</s>"} & set(each[0])]
    assert counts.most_common(10**6, order, markers=False) == inner


@pytest.mark.kernels
def test_lookups_before_and_after_the_index_is_built():
    counts, expected = tg.count(TEXT, 3), counted(1) + counted(2) + counted(3)
    ngrams = [*expected, *(ngram[::-1] for ngram in expected), ("w0", "zebra"), ("zebra", "w0"), ("",), ("\ud800",)]
    assert counts.lookup(ngrams).tolist() == [expected[ngram] for ngram in ngrams]
    assert counts.lookup(map(" ".join, expected)).tolist() == list(expected.values())
    for other in (pickle.loads(pickle.dumps(counts)), copy.deepcopy(counts), counts.truncated(2)):
        assert other["\ufeffw0 w1"] == expected["w0", "w1"]
    for wrong in ("w0 w1", [""], ["w0 " * 500], [5]):
        with pytest.raises(tg.UsageError):
            counts.lookup(wrong)


def test_the_command_takes_text_or_counts(cli):
    tg.count(SENTENCES, 3).save("all.counts")
    for source in ("corpus.txt", "all.counts"):
        assert cli("ngrams", source, "-n", 2, "--top", 2).out == "ngram\tcount\n<s> the\t4\nthe cat\t4\n"
    result = cli("ngrams", "corpus.txt", "-n", 2, "--at-least", 4, "--no-markers", "--json")
    assert json.loads(result.out) == {"ngram": "the cat", "count": 4}
    assert cli("ngrams", "corpus.txt", "--top", 0).status == 2


def test_add_k_with_a_given_vocabulary_size(cli):
    counts = tg.Counts.from_table({"want": 927, "want to": 608, "want a": 319, "to": 2417}, closed_vocab=True)
    tg.estimate(counts, tg.AddK(1, vocabulary_size=1446)).save("add.tally")
    model = tg.load("add.tally")
    assert tg.bigram_matrix(counts, "want to").values.tolist() == [[0, 608], [0, 0]]
    assert tg.bigram_matrix(model, "want to").values[0].tolist() == pytest.approx([1 / 2373, 609 / 2373])
    assert model.prob("to", after="zebra") == pytest.approx(1 / 1446)
    assert model.distribution("want")[model.vocabulary.id("want")] == pytest.approx(1 / 2373)
    assert cli("train", "corpus.txt", "--method", "add-k", "--vocabulary-size", 3, "-o", "m.tally").status == 2


def test_odd_words_read_back_from_either_table(cli):
    words = ['"quoted"', "back\\slash", "bell\a", "line\u2028end", "plain", "é"]
    Path("odd.txt").write_text(" ".join(words), encoding="utf-8")
    arguments = ["ngrams", "odd.txt", "-n", 1, "--no-markers"]
    assert list(csv.reader(io.StringIO(cli(*arguments).out), delimiter="\t"))[1:] == [[word, "1"] for word in words]
    printed = cli(*arguments, "--json").out
    assert list(map(json.loads, printed.splitlines())) == [{"ngram": word, "count": 1} for word in words]
