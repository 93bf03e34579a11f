"""Limiting the vocabulary of counts, by a list of words, a size or a least count."""

from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tallygram as tg
from tallygram.smoothing.methods.registry import METHODS
from tests import reference
from tests.counting.test_loading import written
from tests.helpers import SENTENCES, messages, quietly, saved
from tests.strategies import corpora, orders

pytestmark = pytest.mark.kernels


@given(corpora, orders, st.sampled_from([None, ["a", "c", "new"]]), st.sampled_from([None, 1, 2]), st.integers(1, 3))
def test_vocabulary_limits_replace_words_by_unk(corpus, order, vocab, max_vocab, min_count):
    seen = Counter(word for words in corpus for word in words if word != "<unk>")
    allowed = [word for word in sorted(vocab or seen) if min_count == 1 or seen[word] >= min_count]
    allowed = sorted(allowed, key=lambda word: -seen[word])[:max_vocab]
    expected = reference.ngram_counts(
        [[word if word in allowed else "<unk>" for word in words] for words in corpus], order
    )
    with messages():
        limits = {"vocab": vocab, "max_vocab": max_vocab, "min_count": min_count}
        for counts in (tg.count(corpus, order, **limits), tg.count(corpus, order).with_vocabulary(**limits)):
            assert set(counts.vocabulary) == {*allowed, "<s>", "</s>", "<unk>"}
            assert dict(counts.items()) == expected


@pytest.mark.parametrize("closed", [False, True])
@pytest.mark.parametrize("method", [name for name in METHODS if name not in ("mle", "learned")])
def test_a_listed_word_that_the_corpus_lacks_has_probability(method, closed):
    vocab = [*" ".join(SENTENCES).split(), "zebra"]
    model = quietly(tg.train, SENTENCES, 3, method, vocab=vocab, closed_vocab=closed)
    assert 0 < model.prob("zebra", after="the cat") < model.prob("sat", after="the cat")
    assert (model.prob("unlisted") == 0) == closed
    assert model.check().ok


def test_models_with_one_vocabulary_score_the_same_events(model):
    other = quietly(tg.train, SENTENCES[:2], 2, vocab=model.vocabulary)
    assert other.vocabulary == model.vocabulary
    with messages():
        assert other.evaluate(["a dog barked"]).unknown == model.evaluate(["a dog barked"]).unknown == 1


def test_a_closed_vocabulary():
    with pytest.raises(tg.InputError, match="closed, but the text has 10 words outside it, such as 'on'"):
        tg.count(SENTENCES, vocab=["the", "cat"], closed_vocab=True)
    with pytest.raises(tg.InputError, match="such as '<unk>'"):
        tg.count(["a <unk>"], closed_vocab=True)
    assert b"-99\t<unk>" in saved(quietly(tg.train, SENTENCES, 2, closed_vocab=True), "m.arpa")


@pytest.mark.parametrize(
    "text", ["the\nCAT\n", "\ufeffthe \r\n\r\ncat\r\ncat", "<unk> 0\nthe 1\ncat\t2\n", "the cat <s>"]
)
def test_vocabulary_files(folder, text):
    counts = tg.count(["the cat sat"], vocab=written(text), lowercase=True)
    assert list(counts.vocabulary) == ["</s>", "<s>", "<unk>", "cat", "the"]


def test_mistaken_vocabulary_files(folder):
    with pytest.raises(tg.InputError, match="line 2: 'new york' is more than one word"):
        tg.count(SENTENCES, vocab=written("the\nnew york\n"))
    with pytest.raises(tg.InputError, match="empty"):
        tg.count(SENTENCES, vocab=written("\n"))
    with pytest.warns(tg.TallygramWarning, match="leaves out 100%"):
        tg.count(SENTENCES, vocab=["THE", "CAT"])


def test_a_vocabulary_with_numbers_is_no_count_file(cli):
    Path("words.txt").write_text("the\t7\ncat\t4\n")
    for command in ("count corpus.txt --vocab words.txt -o c", "lmplz -o 2 --limit_vocab_file words.txt"):
        assert "count file" not in cli(*command.split(), stdin=b"the cat").err


def test_new_text_takes_the_vocabulary_of_limited_counts(cli):
    new = ["the zebra sat", "a dog ate the rug"]
    Path("new.txt").write_text("\n".join(new))
    limited = tg.count(SENTENCES, 2, max_vocab=5)
    limited.save("v.counts")
    assert cli("count", "new.txt", "--counts", "v.counts", "-o", "all.counts").status == 0
    expected = dict(tg.count(SENTENCES + new, 2, vocab=limited.vocabulary).items())
    assert dict(tg.load_counts("all.counts").items()) == dict((tg.count(new, 2) + limited).items()) == expected
    with pytest.raises(tg.UsageError, match="different vocabularies"):
        limited + tg.count(SENTENCES, 2, max_vocab=6)
    with pytest.raises(tg.UsageError, match="'fish' was seen is no longer known"):
        limited.with_vocabulary([*limited.vocabulary, "fish"])
