"""Text that a subword tokeniser has no piece for is a word like any other, and never a probable <unk>."""

import io
import json
import math
import random
from pathlib import Path

import numpy as np
import pytest
import sentencepiece

import tallygram as tg
import tallygram.kenlm
from tests.helpers import messages, quietly, sharded

pytestmark = pytest.mark.filterwarnings("ignore:.*are unknown to the model", "ignore:the counts of order")

LETTERS, FOREIGN_LETTERS = "abcdefghijklmnop", "абвгдежзиклмнопрстуфхцчшэюя"


def sentences(count, seed, foreign_rate=0.0):
    """A language of 60 words, in which a few words are in another script."""
    words = ["".join(random.Random(rank).choices(LETTERS, k=2 + rank % 5)) for rank in range(60)]
    generator = random.Random(seed)

    def word():
        if generator.random() < foreign_rate:
            return "".join(generator.choices(FOREIGN_LETTERS, k=3))
        return generator.choices(words, [1 / (rank + 1) for rank in range(60)])[0]

    return [" ".join(word() for _ in range(generator.randint(4, 12))) for _ in range(count)]


TRAINING, NATIVE, FOREIGN = sentences(600, 0, 0.01), sentences(30, 1), sentences(30, 2, 1)


@pytest.fixture(scope="module")
def pieces_file():
    """Of the default character coverage, which leaves out the rarest characters."""
    file = io.BytesIO()
    text = [*sentences(2000, 3), FOREIGN_LETTERS]
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(text), model_writer=file, vocab_size=80, model_type="bpe", minloglevel=2, num_threads=1
    )
    return file.getvalue()


@pytest.fixture
def processor(folder, pieces_file):
    Path("sp.model").write_bytes(pieces_file)
    return sentencepiece.SentencePieceProcessor("sp.model")


def through_files(name):
    tg.count(TRAINING, 3, tokenize="sp.model").save(name)
    return tg.estimate(tg.load_counts(name))


def in_shards():
    with sharded(3000):
        return tg.train(TRAINING, 3, tokenize="sp.model")


def exported(name):
    tg.train(TRAINING, 3, tokenize="sp.model").save(name)
    return tg.load(name)


def added_up():
    halves = [tg.count(half, 3, tokenize="sp.model") for half in (TRAINING[:300], TRAINING[300:])]
    return tg.estimate(sum(halves))


ROUTES = {
    "memory": lambda: tg.train(TRAINING, 3, tokenize="sp.model"),
    "shards": in_shards,
    "counts": lambda: through_files("c.counts"),
    "added counts": added_up,
    "arpa": lambda: exported("m.arpa"),
    "probing": lambda: exported("m.bin"),
}


def model_of_pieces(processor):
    """With no tokeniser. Like a model that has one, it can predict the pieces that the text lacks."""
    pieces = processor.encode(TRAINING, out_type=str)
    listed = {*map(processor.id_to_piece, range(processor.get_piece_size())), *np.concatenate(pieces).tolist()}
    return tg.train(pieces, 3, vocab=listed)


@pytest.mark.parametrize("route", ROUTES)
def test_training_from_text_gives_the_scores_of_training_from_its_pieces(processor, route):
    assert sum(ids.count(processor.unk_id()) for ids in processor.encode(TRAINING)) > 20
    model, lines = ROUTES[route](), [*NATIVE, *FOREIGN, *TRAINING]
    expected = model_of_pieces(processor).score_batch(processor.encode(lines, out_type=str))
    assert model.score_batch(lines) == pytest.approx(expected, rel=1e-6)
    assert model.unknown_words == 1
    assert model.evaluate(FOREIGN).perplexity > 10 * model.evaluate(NATIVE).perplexity


def test_only_the_unseen_pieces_set_it_apart_from_a_model_of_the_seen_ones(processor):
    """They enlarge the uniform distribution, so no token's probability changes by more than that factor."""
    model, plain = ROUTES["memory"](), tg.train(processor.encode(TRAINING, out_type=str), 3)
    assert set(plain.vocabulary) <= set(model.vocabulary)
    limit = math.log10((len(model.vocabulary) - 1) / (len(plain.vocabulary) - 1)) + 1e-6
    for line in [*NATIVE, *FOREIGN]:
        ours = [token.log_prob for token in model.score_tokens(line)]
        theirs = [token.log_prob for token in plain.score_tokens(processor.encode(line, out_type=str))]
        assert ours == pytest.approx(theirs, abs=limit)


@pytest.mark.parametrize("name", ["c.counts", "c.txt"])
def test_the_command_line_trains_the_same_from_counts(cli, processor, name):
    Path("text.txt").write_text("\n".join(TRAINING), encoding="utf-8")
    assert cli("count", "text.txt", "-n", 3, "--tokenize", "sp.model", "-o", name).status == 0
    assert cli("train", "--counts", name, "-o", "m.tally").status == 0
    expected = ROUTES["memory"]().score_batch(NATIVE + FOREIGN)
    assert tg.load("m.tally").score_batch(NATIVE + FOREIGN) == pytest.approx(expected, rel=1e-6)


def test_counts_of_pieces_with_a_limited_vocabulary_can_be_trained_on(cli, processor):
    tg.count(TRAINING, 2, tokenize="sp.model", max_vocab=60).save("c.counts")
    assert cli("train", "--counts", "c.counts", "-o", "m.tally").status == 0
    assert len(tg.load("m.tally").vocabulary) == 60 + 3


@pytest.mark.parametrize("name", ["m.arpa", "m.bin"])
def test_kenlm_gives_the_same_scores(processor, kenlm, name):
    model, lines = exported(name), NATIVE + FOREIGN
    peer = kenlm.Model(name)
    scores = [peer.score(" ".join(pieces)) for pieces in processor.encode(lines, out_type=str)]
    assert scores == pytest.approx(model.score_batch(lines), rel=1e-5)


@pytest.mark.parametrize("like", [None, "ccnet"])
def test_a_filter_drops_foreign_documents(processor, like):
    text = [*TRAINING, *(f"{line} <unk> <unk>" for line in TRAINING[:100] if like)]
    scorer = tg.DocumentScorer(tg.train(text, 3, tokenize="sp.model", like=like), like=like)
    assert scorer.score(NATIVE).max() < scorer.score(FOREIGN).min()


def test_generated_text_keeps_an_unknown_piece_of_its_prompt(processor):
    assert ROUTES["memory"]().generate("ab 語", seed=0, max_tokens=3).startswith("ab 語")


def write_huggingface(kind):
    """A tokeniser of single letters."""
    pieces = ["[UNK]", "▁", *LETTERS, *(f"##{letter}" for letter in LETTERS)]
    numbered = {piece: number for number, piece in enumerate(pieces)}
    models = {
        "WordPiece": {
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": numbered,
        },
        "Unigram": {"unk_id": 0, "vocab": [[piece, -1.0] for piece in pieces]},
        "BPE": {"vocab": numbered, "merges": []},  # with no unknown token
    }
    splitter = {"type": "Whitespace"}
    if kind == "Unigram":
        splitter = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True}
    settings = {"version": "1.0", "added_tokens": [], "pre_tokenizer": splitter, "model": {"type": kind} | models[kind]}
    Path("tokenizer.json").write_text(json.dumps(settings))
    return pieces


def assert_is_one_unseen_word(model, sentence):
    unknown = [place for place, token in enumerate(model.score_tokens(sentence)) if token.unknown]
    words = ["never seen" if token.unknown else token.text for token in model.score_tokens(sentence)][:-1]
    assert unknown
    assert model.score(sentence) == pytest.approx(model.score(words)) == model.score_batch([sentence])[0]


@pytest.mark.parametrize("kind", ["WordPiece", "Unigram", "BPE"])
def test_a_huggingface_tokenizer_gives_foreign_text_no_advantage(folder, kind):
    write_huggingface(kind)
    model = tg.train(TRAINING, 3, tokenize="tokenizer.json")
    assert model.unknown_words == 1
    assert_is_one_unseen_word(model, "ab где cd")
    assert model.evaluate(FOREIGN).perplexity > 5 * model.evaluate(NATIVE).perplexity
    assert tg.DocumentScorer(model).score(NATIVE).max() < tg.DocumentScorer(model).score(FOREIGN).min()
    assert tg.Cache(model).evaluate(FOREIGN).perplexity > 5 * tg.Cache(model).evaluate(NATIVE).perplexity
    assert not any("piece" in word for word, _ in model.predict("ab", 100))
    assert "piece" not in "".join(model.generate(seed=seed) for seed in range(50))
    [trial] = tg.compare(
        TRAINING, dev=NATIVE, test=FOREIGN, methods="witten-bell", orders=[3], tokenize="tokenizer.json"
    ).trials
    expected = tg.train(TRAINING, 3, "witten-bell", tokenize="tokenizer.json").evaluate(FOREIGN).perplexity
    assert trial.perplexity == pytest.approx(expected)


@pytest.mark.kernels
@pytest.mark.parametrize("kind", ["WordPiece", "Unigram"])
def test_huggingface_text_and_pieces_and_ids_give_one_model(folder, kenlm, kind):
    pieces = write_huggingface(kind)
    split, lines = tg.Tokenizer.of("tokenizer.json").split, NATIVE + FOREIGN
    as_pieces = lambda text: [[each if each in pieces else "[UNK]" for each in split(line)] for line in text]  # noqa: E731
    as_ids = lambda text: [list(map(pieces.index, line)) for line in as_pieces(text)]  # noqa: E731
    expected = tg.train(TRAINING, 3, tokenize="tokenizer.json", output="m.arpa").score_batch(lines)
    for form in (as_pieces, as_ids):
        model = tg.train(form(TRAINING), 3, tokenize="tokenizer.json")
        assert model.score_batch(lines).tolist() == model.score_batch(form(lines)).tolist() == expected.tolist()
    peer = kenlm.Model("m.arpa")
    assert [peer.score(" ".join(line)) for line in as_pieces(lines)] == pytest.approx(expected, rel=1e-5)


@pytest.mark.kernels
def test_the_id_of_the_unknown_piece_is_one_unseen_word(processor):
    ids = processor.encode([*TRAINING, "ab cd"])
    np.save("ids.npy", np.concatenate([[*line, 2] for line in ids]).astype(np.uint16))
    text = [*TRAINING, "<unk> <unk> <unk>"]
    for corpus, options in [(ids, {}), (Path("ids.npy"), {"eos_id": 2}), (text, {})]:
        model = tg.train(corpus, 3, tokenize="sp.model", **options)
        assert model.unknown_words == (3 if corpus is text else 1)
        assert_is_one_unseen_word(model, processor.encode("ab где cd"))
        foreign, native = (model.evaluate(processor.encode(each)).perplexity for each in (FOREIGN, NATIVE))
        assert foreign > 10 * native


@pytest.mark.parametrize("options", [{}, {"max_vocab": 100}])
def test_each_id_that_the_text_lacks_gets_the_probability_of_one_unseen_word(options):
    generator = np.random.default_rng(0)
    model = quietly(tg.train, (generator.zipf(1.5, (3000, 20)) % 300).tolist(), 3, **options)
    state = model.advance(model.start(), 1)[1]
    [row] = model.distributions([state], ids=1000, eos_id=999)
    each_alone = 10 ** model.advance_batch([state] * 1000, list(range(1000)))[0]
    each_alone[999] += 10 ** model.advance(state, "</s>")[0]
    assert row == pytest.approx(each_alone / each_alone.sum())
    assert model.distributions([state], ids=1000).sum() == pytest.approx(1)


@pytest.mark.kernels
@pytest.mark.parametrize("method", ["modified-kneser-ney", "katz"])
def test_a_closed_vocabulary_gives_zeros_in_every_format(folder, method):
    model, lines = tg.train(sentences(200, 0), 3, method, closed_vocab=True), sentences(40, 1, 0.05)
    expected = model.evaluate(lines)
    assert (expected.perplexity, expected.zeros > 0) == (math.inf, True)
    for format in ("arpa", "kenlm", "kenlm-trie"):
        model.save(f"m-{format}", format=format)
        other = tg.load(f"m-{format}")
        result = other.evaluate(lines)
        assert (result.perplexity, result.zeros) == (math.inf, expected.zeros)
        assert list(map(other.score, lines)) == pytest.approx(model.score_batch(lines), rel=1e-5)
        assert other.prob("new", "ab") == other.distribution("ab")[other.vocabulary.unknown_id] == 0


@pytest.mark.kernels
def test_a_weight_of_zero_gives_zeros_in_a_probing_file(folder, kenlm):
    arpa = "\\data\\\nngram 1=5\nngram 2=1\n\n\\1-grams:\n-1\t<unk>\n-99\t<s>\n-1\t</s>\n-1\ta\t-99\n-1\tb\n\n"
    Path("m.arpa").write_text(arpa + "\\2-grams:\n0\ta b\n\n\\end\\\n")
    with messages():
        tg.load("m.arpa").save("m.bin")
    model = tg.load("m.bin")
    assert (model.score("a a"), model.prob("a", "a"), model.score("a b")) == (-math.inf, 0, -2)
    assert tallygram.kenlm.Model("m.bin").score("a a") == pytest.approx(kenlm.Model("m.bin").score("a a"))
