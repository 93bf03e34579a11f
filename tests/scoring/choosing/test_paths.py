"""The best paths, their scores and their posteriors, compared with a listing of every path."""

import math
import pickle
import random
from itertools import product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tallygram as tg
from tests.scoring.choosing.conftest import KINDS

pytestmark = pytest.mark.kernels

TEXTS = st.sampled_from(["", "", "the", "cat", "a", "sat", "the cat", "sat on the", "zebra", "Cat,", "né", "<unk>"])
SCORES = st.sampled_from([0.0, 0.0, -0.25, -1.3, 0.7, -math.inf])
PLACES = st.lists(
    TEXTS | st.lists(TEXTS, min_size=1, max_size=3) | st.dictionaries(TEXTS, SCORES, min_size=1, max_size=3), max_size=5
)
OPTIONS = st.fixed_dictionaries(
    {
        "lm_weight": st.sampled_from([1.0, 0.4, 0.0]),
        "word_bonus": st.sampled_from([0.0, 1.5, -0.5]),
        "bos": st.booleans(),
        "eos": st.booleans(),
    }
)


def near(expected):
    return pytest.approx(expected, rel=1e-9, abs=1e-9)


def scored_candidates(place):
    if isinstance(place, dict):
        return list(place.items())
    return [(text, 0.0) for text in ([place] if isinstance(place, str) else place)]


def assert_like_listing(model, paths, search, key_of, options):
    """Compare a search with `paths`, in which each path is a list of (key of the choice, text, score)."""
    listed = []
    for path in paths:
        text = " ".join(text for _, text, _ in path if text)
        lm_score = model.score(text, options["bos"], options["eos"])
        score = sum(own for _, _, own in path) + options["word_bonus"] * len(text.split())
        score += options["lm_weight"] * lm_score if options["lm_weight"] else 0
        if score > -math.inf:
            listed.append((score, lm_score, text, {(key, text) for key, text, _ in path}))
    if not listed:
        with pytest.raises(tg.UsageError, match=r"probability 0|no path"):
            search(n=1, **options)
        return
    best_of_text = {text: (score, lm_score) for score, lm_score, text, _ in sorted(listed, key=lambda each: each[0])}
    ranked = sorted((score for score, _ in best_of_text.values()), reverse=True)
    total = sum(10**score for score, *_ in listed)
    for n, posteriors in ((1, False), (1, True), (3, False), (10**12, True)):
        found = search(n=n, posteriors=posteriors, **options)
        assert [path.score for path in found] == near(ranked[:n])
        assert len({path.text for path in found}) == len(found)
        for path in found:
            assert (path.score, path.lm_score) == near(best_of_text[path.text])
            assert model.score(path.tokens, options["bos"], options["eos"]) == near(path.lm_score)
            assert " ".join(filter(None, path.choices)) == path.text
            choices = zip(map(key_of, path.indexes), path.choices, strict=True)
            expected = [sum(10**score for score, *_, made in listed if each in made) / total for each in choices]
            assert path.posteriors == (near(expected) if posteriors else None)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=25)
@given(places=PLACES, options=OPTIONS)
def test_places_give_what_listing_every_path_gives(model_of, kind, places, options):
    model = model_of(kind)
    paths = product(*([(i, *each) for each in scored_candidates(place)] for i, place in enumerate(places)))
    assert_like_listing(model, paths, lambda **more: model.best_paths(places, **more), int, options)


@pytest.mark.parametrize("kind", ["trigram", "chars", "cache", "byte-level"])
@given(
    steps=st.lists(st.tuples(st.integers(0, 3), st.integers(1, 2), TEXTS, SCORES), min_size=4, max_size=12),
    names=st.permutations([-3, 0, 1, 7, 8, 10**12]),
    options=OPTIONS,
)
def test_a_lattice_gives_what_listing_every_path_gives(model_of, kind, steps, names, options):
    model = model_of(kind)
    arcs = [(names[source], names[source + length], text, score) for source, length, text, score in steps]
    start, end = names[0], names[4]

    def paths_from(node):
        if node == end:
            return [[]]
        return [[(arc[:2], *arc[2:]), *rest] for arc in arcs if arc[0] == node for rest in paths_from(arc[1])]

    def search(**more):
        return model.best_paths(arcs=arcs, start=start, end=end, **more)

    assert_like_listing(model, paths_from(start), search, lambda index: arcs[index][:2], options)


@pytest.mark.parametrize("kind", ["trigram", "chars", "mixture"])
def test_wide_places_outgrow_the_batch_and_the_hash_table(model_of, kind):
    model = model_of(kind)
    words = [word for word in model_of("trigram").vocabulary if word not in ("<s>", "</s>")]
    places = [[" ".join(pair) for pair in product(words, words)], ["the", "", "cat sat"]]
    scores = {text: model.score(text) for text in (" ".join(path).strip() for path in product(*places))}
    found = model.best_paths(places, n=300)
    assert [path.score for path in found] == near(sorted(scores.values(), reverse=True)[:300])
    assert [path.score for path in found] == near([scores[path.text] for path in found])


def test_a_long_input_keeps_its_posteriors_exact(model_of):
    model = model_of("unigram")
    best = model.best_path([["the", "cat"]] * 20_000, posteriors=True)
    expected = model.prob("the") / (model.prob("the") + model.prob("cat"))
    assert best.tokens == ["the"] * 20_000
    assert (min(best.posteriors), max(best.posteriors)) == pytest.approx((expected, expected), rel=1e-6)


def test_a_beam_keeps_the_best_states_of_each_place(model):
    generator = random.Random(0)
    words = [word for word in model.vocabulary if not word.startswith("<")]
    differs = 0
    for beam in (1, 2, 3) * 10:
        places = [{word: generator.random() for word in generator.sample(words, 5)} for _ in range(6)]
        kept = {model.start(): 0.0}
        for place in places:
            reached = {}
            for (state, score), (word, own) in product(kept.items(), place.items()):
                log_prob, after = model.advance(state, word)
                reached[after] = max(reached.get(after, -math.inf), score + own + log_prob)
            kept = dict(sorted(reached.items(), key=lambda each: -each[1])[:beam])
        expected = max(score + model.advance(state, "</s>")[0] for state, score in kept.items())
        assert model.best_paths(places, n=2, beam=beam, posteriors=True)[0].score == near(expected)
        assert model.best_path(places, beam=10**30) == model.best_path(places)
        differs += model.best_path(places).score > expected + 1e-6
    assert differs


@pytest.mark.parametrize("threads", [1, 3])
def test_a_batch_gives_each_input_its_own_result(model, threads):
    generator = random.Random(1)
    words = list(model.vocabulary)[3:]
    many = [[generator.sample(words, 5) for _ in range(generator.randrange(40))] for _ in range(150)]
    arcs = [(0, 1, "the"), (1, 2, "cat"), (0, 2, "thecat", -0.5)]
    expected = [*map(model.best_path, many), *[model.best_path(arcs=arcs)] * 2, model.best_path(["a"])]
    found = model.best_path_batch(iter([*many, arcs, {"arcs": arcs}, {"candidates": ["a"]}]), threads=threads)
    assert found == expected == pickle.loads(pickle.dumps(found))


def test_without_spaces_a_character_model_reads_the_joined_text(model_of):
    model = model_of("chars")
    places = [["", " "], ["t", "c"], ["he"], ["", " "], ["ca", " c", "d"], ["t", "t s"]]
    texts = {"".join(path) for path in product(*places)}
    found = model.best_paths(places, n=100, spaces=False)
    assert {path.text for path in found} == texts
    for path in found:
        if "  " not in path.text:
            assert path.lm_score == near(model.score(path.text))
    assert found[0].tokens == list("the▁cat")


def test_without_spaces_each_candidate_is_still_a_word_of_a_word_model(model, model_of):
    best = model.best_path([["the", "a"], ["cat", "cot"]], spaces=False)
    assert (best.text, best.tokens, best.lm_score) == ("thecat", ["the", "cat"], near(model.score("the cat")))
    with pytest.raises(tg.UsageError, match="spaces=False cannot apply to a model of subwords"):
        model_of("sentencepiece").best_path(["the"], spaces=False)


def test_no_subword_spans_two_candidates(model_of):
    model = model_of("spanning")
    split = model.tokenizer.split
    assert split("q the") != split("q") + split("the")
    assert model.best_path(["q", "the"]).lm_score == near(model.score(split("q") + split("the")))


@pytest.mark.parametrize("kind", ["trigram", "chars", "byte-level"])
def test_markers_and_odd_spaces_at_the_edges_of_a_candidate_do_not_count(model_of, kind):
    model = model_of(kind)
    clean = model.best_path(["the cat", "sat"], word_bonus=1)
    for places in (["<s>", "the cat", "sat", "</s>"], ["<s> the cat sat </s>"], [" the\r\n cat\t", " ", "sat\n"]):
        path = model.best_path(places, word_bonus=1)
        assert (path.score, path.tokens) == (near(clean.score), clean.tokens)
    assert str(path) == "the cat sat"


@pytest.mark.parametrize("kind", ["trigram", "words", "chars", "byte-level"])
def test_a_marker_inside_a_path_is_an_unknown_word(model_of, kind):
    model = model_of(kind)
    found = model.best_paths(["<s> the", ["<s>", "</s>", "cat </s>", "cat"], "sat", "</s>", ""], n=9)
    assert len(found) == 4
    assert [path.lm_score for path in found] == near([model.score(path.text) for path in found])
