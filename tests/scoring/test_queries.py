import json
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tallygram as tg
from tests.helpers import SENTENCES, messages, quietly, saved, zipf_sentences


def test_a_bigram_model_worked_by_hand():
    with messages() as warned:
        model = tg.train(["a b", "a"], 2)
    assert len(warned) == 1
    assert "order 1, 2" in warned[0]
    # Continuation counts: a 1, b 1, </s> 2. Discounts 0.5 and 1 free half, spread over four words.
    assert model.prob("b") == pytest.approx(0.5 / 4 + 0.5 / 4)
    assert model.prob("unseen") == pytest.approx(0.5 / 4)
    assert model.prob("b", after="a") == pytest.approx(0.5 / 2 + 0.5 * 0.25)
    assert model.prob("a", bos=True) == model.prob("a", after="<s>") == pytest.approx(1 / 2 + 0.5 * 0.25)
    assert model.prob("<s>") == 0


def test_count_then_estimate_is_train(model):
    counts = tg.count(SENTENCES, order=3)
    assert [counts["the cat"], counts[["the"]], counts["<s> the cat"], counts["cat the"], counts["z a"]] == [
        4,
        8,
        3,
        0,
        0,
    ]
    assert (
        saved(quietly(tg.estimate, counts))
        == saved(quietly(tg.estimate, counts, tg.ModifiedKneserNey()))
        == saved(model)
    )
    with pytest.raises(tg.UsageError, match="1 to 3 tokens"):
        counts["the cat sat on"]


def test_given_discounts_are_used():
    counts = tg.count(["a b", "a"], 1)
    assert tg.estimate(counts, tg.ModifiedKneserNey(discounts=[[0.2, 0.4, 1]])).prob("z") == pytest.approx(1 / 5 / 4)
    with pytest.raises(tg.UsageError, match="discounts"):
        tg.ModifiedKneserNey(discounts=[[1.5, 1, 1]])


def test_score_tokens(model):
    tokens = model.score_tokens("<s> the cat purred </s>")
    assert [(token.text, token.order, token.unknown) for token in tokens] == [
        ("the", 2, False),
        ("cat", 3, False),
        ("purred", 1, True),
        ("</s>", 1, False),
    ]
    assert sum(token.log_prob for token in tokens) == model.score("the cat purred")


def test_written_markers_count_even_when_switched_off(model):
    assert model.score("<s> the cat </s>", bos=False, eos=False) == model.score("the cat")
    assert model.score("", bos=False, eos=False) == 0


def test_evaluate(model):
    with messages():
        result = model.evaluate(["the cat purred", "", "a dog"])
    tokens = model.score_tokens("the cat purred") + model.score_tokens("a dog")
    assert (result.sentences, result.tokens, result.unknown, result.zeros) == (2, 7, 1, 0)
    assert result.perplexity == pytest.approx(10 ** -np.mean([token.log_prob for token in tokens]))
    known = [token.log_prob for token in tokens if not token.unknown]
    assert result.perplexity_known == pytest.approx(10 ** -np.mean(known))


def test_score_batch_keeps_blank_sentences_and_their_order(model):
    sentences = ["the cat", "", ["a", "dog"], "the\ncat", []] * 1500
    assert list(model.score_batch(sentences)) == [model.score(sentence) for sentence in sentences]
    assert model.score_batch([]).shape == (0,)


def test_states_merge_when_the_past_cannot_matter(model):
    def after(words):
        state = model.start()
        for word in words.split():
            _, state = model.advance(state, word)
        return state

    assert len({after("a dog sat on"), after("the cat sat on")}) == 1
    assert after("fish cat") == after("rug cat") != after("the cat")
    assert after("unseen") == after("the cat </s>") == model.start(bos=False)
    assert model.advance(after("the"), "<s>") == (-math.inf, model.start())


def test_threads_share_a_model(model):
    sentences = SENTENCES * 400
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda _: list(model.score_batch(sentences)), range(16)))
    assert results == [[model.score(sentence) for sentence in sentences]] * 16


def test_a_model_is_immutable(model):
    with pytest.raises(AttributeError):
        model.order = 2
    model.method["name"] = "changed"
    assert model.method["name"] == "modified-kneser-ney"


def test_the_vocabulary_is_a_sorted_sequence(model):
    words = sorted({*" ".join(SENTENCES).split(), "<s>", "</s>", "<unk>"})
    assert list(model.vocabulary) == words
    assert (model.vocabulary[-1], model.vocabulary[:2]) == (words[-1], words[:2])
    assert model.vocabulary.index("cat") == words.index("cat")
    assert "" not in model.vocabulary


@pytest.mark.parametrize(
    "mistake",
    [
        lambda model: model.score_batch("one sentence"),
        lambda model: model.score(None),
        lambda model: model.score(b"bytes"),
        lambda model: model.score("bad \udce9"),
        lambda model: model.prob("the cat"),
        lambda model: model.advance(model.start(), 7.5),
        lambda model: model.advance(quietly(tg.train, zipf_sentences(50), 3).start(), "the"),
        lambda model: model.score_batch([], threads=0),
        lambda model: model.save("m", format="json"),
        lambda _: tg.train(SENTENCES, method="magic"),
        lambda _: tg.train(SENTENCES, tokenize="magic"),
        lambda _: tg.train(SENTENCES, order=2.5),
        lambda _: tg.estimate(SENTENCES),
    ],
)
def test_mistakes_raise_our_error(model, mistake):
    with pytest.raises(tg.TallygramError):
        mistake(model)


def test_importing_loads_numpy_alone():
    code = "import sys; from tallygram import *; print(*{'rich', 'xopen', 'zlib_ng', 'scipy'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_scoring_imports_nothing_of_training():
    code = "import sys, tallygram.cli.score; print(*(name for name in sys.modules if 'smoothing' in name))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_habits_from_other_toolkits_get_an_error(model):
    with pytest.raises(tg.UsageError, match="use prob"):
        model.score("sat", ["the", "cat"])
    with pytest.raises(tg.UsageError, match=r"use load\('news.tally'\)"):
        tg.Model("news.tally")
    with pytest.warns(tg.TallygramWarning, match="score_batch"):
        model.score(["the cat sat", "a dog"])


@pytest.mark.parametrize("size", [8191, 8192, 8193])
def test_a_sentence_at_the_limit_of_the_short_path(model, size):
    sentence = ("a " * size)[:size]
    assert model.score(sentence) == pytest.approx(sum(token.log_prob for token in model.score_tokens(sentence)))


def test_a_state_belongs_to_the_content_of_its_model(folder):
    first, second = (quietly(tg.train, [text], 2) for text in ("a b c", "c b a"))
    assert first.ngrams == second.ngrams
    assert first.start() != second.start()
    with pytest.raises(tg.UsageError, match="another model"):
        second.advance(first.start(), "a")
    first.save("first.tally")
    assert tg.load("first.tally").advance(first.start(), "a") == first.advance(first.start(), "a")


def test_a_model_of_words_refuses_token_ids(model):
    best = model.distribution(model.start()).argmax()
    for query in (
        lambda: model.advance(model.start(), best),
        lambda: model.prob(best),
        lambda: model.score([best]),
        lambda: model.score_batch([[best]]),
        lambda: model.predict([best]),
        lambda: model.distributions([model.start()], ids=20),
    ):
        with pytest.raises(tg.UsageError, match=r"holds words, not token ids.*model\.vocabulary\["):
            query()


def test_an_empty_history_starts_a_sentence_in_python_as_on_the_command_line(cli, model):
    for flags, options in [([], {}), (["--no-bos"], {"bos": False})]:
        printed = json.loads(cli("predict", "model.tally", "--json", *flags).out)
        assert [(each["word"], each["probability"]) for each in printed] == model.predict("", **options)
    assert model.predict("") == model.predict(model.start()) != model.predict("", bos=False)


def test_pickles_keep_a_model_compact_and_are_the_same_in_every_process(folder, model):
    model.save("small.tally.gz", compact=True)
    model.save("m.arpa")
    assert pickle.loads(pickle.dumps(tg.load("small.tally.gz"))).compact
    code = "import pickle, sys, tallygram as tg; print([pickle.dumps(tg.load(name)) for name in sys.argv[1:]])"
    command = [sys.executable, "-c", code, "model.tally", "small.tally.gz", "m.arpa"]
    assert subprocess.check_output(command) == subprocess.check_output(command)


def test_a_long_iterator_of_tokens_is_scored_whole(model):
    assert model.score(iter(["the"] * 4000)) == model.score(["the"] * 4000)


def test_every_public_name_can_be_imported():
    assert {"train", "Model"} < set(tg.__all__) <= set(dir(tg))
    assert all(getattr(tg, name).__name__ == name for name in tg.__all__)
