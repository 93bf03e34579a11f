"""Characters, subwords, punctuation, lexicons and histories, each compared with a search through every path."""

from functools import cache
from itertools import groupby, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tests.decoding.helpers import train
from tests.helpers import messages

pytestmark = pytest.mark.kernels

WIDE = 10**6
FRAMES = 5
weights = st.tuples(st.sampled_from([0, 0.7, 2.5]), st.sampled_from([-2, 0, 3]))
cases = given(st.integers(1, 4), weights, st.integers(0, 10**6))
few = settings(max_examples=8, deadline=None)


@cache
def all_paths(label_count):
    """Every path of columns, and the labels that each spells. The blank is label 0."""
    paths = list(product(range(label_count), repeat=FRAMES))
    return np.array(paths), [tuple(column for column, _ in groupby(path) if column) for path in paths]


def random_text(seed, characters):
    random = np.random.default_rng(seed)
    return ["".join(random.choice(list(characters), 12)) for _ in range(6)] + [characters]


def check(model, labels, readings, weights, seed, call=None, **options):
    """Compare the best transcripts with those of all paths.

    `readings` takes the names of a path's labels. It yields each text that they can stand for, with the model's score
    of it less any spelling cost, and its number of words.
    """
    frames = np.random.default_rng(seed).normal(0, 3, (FRAMES, len(labels)))
    frames -= np.logaddexp.reduce(frames, axis=1, keepdims=True)
    paths, spelt = all_paths(len(labels))
    acoustic, expected = {}, {}
    for columns, score in zip(spelt, frames[np.arange(FRAMES), paths].sum(axis=1).tolist(), strict=True):
        acoustic[columns] = max(score, acoustic.get(columns, -np.inf))
    for columns, score in acoustic.items():
        for text, lm_score, words in readings([labels[column] for column in columns]):
            total = score + weights[0] * lm_score + weights[1] * words
            expected[text] = max(expected.get(text, (-np.inf,)), (total, lm_score, score))
    with messages():
        decoder = tg.Decoder(model, labels, WIDE, *weights, **options)
    found = decoder.nbest(frames, 8, **call or {})
    best_scores = sorted((each[0] for each in expected.values()), reverse=True)[:8]
    assert [each.score for each in found] == pytest.approx(best_scores, abs=1e-4)
    assert decoder.decode(frames, **call or {}).score == pytest.approx(best_scores[0], abs=1e-4)
    for each in found:
        total, lm_score, score = expected.pop(each.text)
        assert (each.score, each.acoustic_score) == pytest.approx((total, score), abs=1e-4)
        assert not weights[0] or each.lm_score - each.spelling_cost == pytest.approx(lm_score, abs=1e-4)
        assert all(0 <= word.confidence <= 1 for word in each.words)


def text_of(names):
    joined = "".join(names)
    for mark in ("|", "▁", "</w>"):
        joined = joined.replace(mark, " ")
    return " ".join(joined.split())


@pytest.mark.parametrize(
    "labels", [["<pad>", "|", "a", "b"], ["<pad>", "▁", "▁ab", "ba", "b"], ["<pad>", "a</w>", "ab</w>", "a", "b"]]
)
@few
@cases
def test_characters(labels, order, weights, seed):
    model = train(random_text(seed, "a b"), order, tokenize="chars")

    def readings(names):
        text = text_of(names)
        yield text, model.score(text), len(text.split())

    check(model, labels, readings, weights, seed)


@few
@cases
def test_characters_in_the_case_that_the_model_chooses(order, weights, seed):
    model = train(random_text(seed, "aA bB"), order, tokenize="chars")

    def readings(names):
        for letters in product(*({letter, letter.lower()} for letter in text_of(names))):
            text = "".join(letters)
            yield text, model.score(text), len(text.split())

    check(model, ["<pad>", "|", "A", "B"], readings, weights, seed)


@pytest.mark.parametrize("spelling", ["subwords", "ids", "nemo"])
@few
@cases
def test_subwords(spelling, order, weights, seed):
    labels = ["<pad>", "▁", "▁a", "▁ab", "b"]
    spell = {"subwords": labels.__getitem__, "ids": str, "nemo": lambda column: chr(column + 100)}[spelling]
    columns = [[1, 2, 3, 4], *np.random.default_rng(seed).integers(1, 5, (5, 6)).tolist()]
    model = train([list(map(spell, line)) for line in columns], order)

    def readings(names):
        yield text_of(names), model.score([spell(labels.index(name)) for name in names]), len(text_of(names).split())

    check(model, labels, readings, weights, seed)


@pytest.mark.parametrize(
    "labels",
    [
        ["<pad>", "|", "a", ",", "'"],
        ["<pad>", "|", "a", "1", ".", "'"],
        ["<pad>", "▁a", "▁(a", "a.", "'a", ".."],
        ["<pad>", "a</w>", "a", ",</w>", "'", "1,"],
    ],
)
@few
@cases
def test_punctuation(labels, order, weights, seed):
    model = train(random_text(seed, "a aa 1.,'("), order, tokenize="words")

    def readings(names):
        tokens = model.tokenizer.split(text_of(names))
        cost = 0.4 * sum(len(token) for token in tokens if token not in model.vocabulary)
        yield text_of(names), model.score(text_of(names)) - cost, len(tokens)

    check(model, labels, readings, weights, seed, letter_cost=0.4)


def segmentations(symbols, lexicon):
    """Each list of words whose pronunciations make up these symbols, with any silence between them."""
    if not symbols:
        yield []
    elif symbols[0] == "SIL":
        yield from segmentations(symbols[1:], lexicon)
    for word, spellings in lexicon.items():
        for spelling in map(str.split, spellings):
            if symbols[: len(spelling)] == spelling:
                yield from ([word, *rest] for rest in segmentations(symbols[len(spelling) :], lexicon))


@few
@cases
def test_phones(order, weights, seed):
    lexicon = {"two": ["T UW"], "too": ["T UW", "UW"], "a": ["AH"], "t-ah": ["T AH"], "toot": ["T UW T"]}
    lines = np.random.default_rng(seed).choice(["two", "too", "a", "t-ah", "other"], (5, 4))
    model = train(["a two", *map(" ".join, lines)], order, tokenize="words")

    def readings(names):
        for words in segmentations(names, lexicon):
            yield " ".join(words), model.score(" ".join(words)), len(words)

    check(model, ["<blk>", "SIL", "T", "UW", "AH"], readings, weights, seed, lexicon=lexicon)


@few
@cases
def test_written_forms_beside_the_models_words(order, weights, seed):
    model = train([*random_text(seed, "a b "), "x1 y2"], order)

    def ways(words):
        if not words:
            yield []
            return
        yield from ([words[0], *rest] for rest in ways(words[1:]) if words[0] != "bb" or "bb" in model.vocabulary)
        if words[0] == "bb":
            yield from (["Y2", *rest] for rest in ways(words[1:]))
        if words[:2] == ["a", "b"]:
            yield from (["X1", *rest] for rest in ways(words[2:]))

    def readings(names):
        for words in ways(text_of(names).split()):
            yield " ".join(words), model.score(" ".join(words).lower()), len(words)

    lexicon = {"X1": ["a | b"], "Y2": ["b b |"]}
    check(model, ["<pad>", "|", "a", "b"], readings, weights, seed, lexicon=lexicon, letter_cost=0)


@pytest.mark.parametrize("tokenize", ["whitespace", "chars"])
@few
@given(st.integers(1, 4), weights, st.integers(0, 10**6), st.sampled_from(["", "ab a"]), st.booleans(), st.booleans())
def test_a_history_and_the_ends_of_the_sentence(tokenize, order, weights, seed, history, bos, eos):
    model = train(random_text(seed, "a b"), order, tokenize=tokenize)
    before = model.score(history, bos=bos, eos=False)

    def readings(names):
        text = text_of(names)
        yield text, model.score(f"{history} {text}", bos=bos, eos=eos) - before, len(text.split())

    call = {"history": history, "bos": bos, "eos": eos}
    check(model, ["<pad>", "|", "a", "b"], readings, weights, seed, call, letter_cost=0)


@pytest.mark.parametrize(("tokenize", "phrase_order"), [("whitespace", 3), ("chars", 10)])
@few
@cases
def test_slots_and_weights_are_searched_as_a_mixture(tokenize, phrase_order, order, weights, seed):
    model = train(random_text(seed, "a b"), order, tokenize=tokenize)
    listed = 3 * ["a bb"] + 6 * ["a ab"] + ["ba"]
    odds = 0.1 / 0.9 * len(listed) / 3
    small = train(listed, phrase_order, closed_vocab=True, tokenize=tokenize)
    mixture = tg.Mixture([model, small], [1 / (1 + odds), odds / (1 + odds)])

    def readings(names):
        yield text_of(names), mixture.score(text_of(names)), len(text_of(names).split())

    call = {"phrases": {"a {x}": 3, "ba": 1}, "slots": {"x": {"bb": 1, "ab": 2}}}
    check(model, ["<pad>", "|", "a", "b"], readings, weights, seed, call, letter_cost=0)


@few
@given(weights, st.integers(0, 10**6))
def test_no_model_and_no_phrases_leave_the_acoustic_scores(weights, seed):
    check(
        None, ["<pad>", "|", "a", "b"], lambda names: [(text_of(names), 0, len(text_of(names).split()))], weights, seed
    )
