"""Models whose tokeniser is a SentencePiece model or a Hugging Face tokenizer.json."""

import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import sentencepiece

import tallygram as tg
from tallygram.scoring.model import engine_of
from tallygram.text.blocks import Block
from tallygram.text.tokenizing.subwords import open_subwords
from tests.helpers import PROJECT, SENTENCES, quietly, run_process, trained, with_first_on_path


@pytest.fixture(params=["sentencepiece", "huggingface"])
def tokenizer(request, folder):
    """Its file, and the ids that its own library gives a text."""
    if request.param == "sentencepiece":
        file = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(SENTENCES), model_writer=file, vocab_size=40, model_type="bpe", minloglevel=2
        )
        Path("pieces").write_bytes(file.getvalue())
        return "pieces", sentencepiece.SentencePieceProcessor(model_proto=file.getvalue()).encode
    pieces = ["[UNK]", "the", "never", *"acdefmors", *(f"##{each}" for each in [*"acdeghilnopstu", "at"])]
    settings = {
        "version": "1.0",
        "truncation": {"direction": "Right", "max_length": 3, "strategy": "LongestFirst", "stride": 0},
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {piece: number for number, piece in enumerate(pieces)},
        },
    }
    Path("pieces").write_text(json.dumps(settings))

    def encode(text):
        spelt = []
        for word in text.split():
            rest = word[1:].replace("at", "@")
            spelt += [word] if word == "the" else [word[0], *(f"##{each}".replace("@", "at") for each in rest)]
        return [pieces.index(piece) if piece in pieces else 0 for piece in spelt]

    return "pieces", encode


def test_the_tokenizer_is_embedded_and_agrees_with_its_ids(cli, tokenizer):
    path, encode = tokenizer
    assert cli("train", "corpus.txt", "-n", 3, "--tokenize", path, "-o", "m.tally").status == 0
    assert Path("m.tally").read_bytes() == trained([np.array(encode(line)) for line in SENTENCES], tokenize=path)
    assert Path("m.tally").read_bytes() == trained([f"<s>  {line}\t</s>" for line in SENTENCES], tokenize=path)
    os.unlink(path)
    model, ids = tg.load("m.tally"), encode("the dog ate a mat")
    assert model.score("the dog ate a mat") == model.score(ids) == model.score_batch(np.array([ids]))[0]
    assert len(model.score_tokens("the dog ate a mat")) == len(ids) + 1
    assert model.score_tokens("the Ω")[-2].unknown
    assert model.generate("the dog", temperature=0, max_tokens=6).startswith("the dog ")
    assert set(model.tokenizer.subwords.pieces) <= set(model.vocabulary)
    model.save("m.arpa")
    assert tg.load("m.arpa").score("the dog ate a mat") == model.score(ids)


def test_an_unknown_piece_gets_one_word_s_share(tokenizer):
    model = quietly(tg.train, [*SENTENCES, "the Ω sat", "the Ψ sat", "<unk> <unk>"], 2, tokenize=tokenizer[0])
    [piece] = [token for token in model.score_tokens("the Δ") if token.unknown]
    before = [token.text for token in model.score_tokens("the Δ")][:-2]
    assert model.unknown_words == 2
    assert 10**piece.log_prob == pytest.approx(model.prob("<unk>", before, bos=True) / model.unknown_words)


@pytest.mark.parametrize("tokenizer", ["sentencepiece"], indirect=True)
def test_an_unknown_piece_is_looked_up_by_its_own_text(tokenizer, kenlm):
    processor = sentencepiece.SentencePieceProcessor(tokenizer[0])
    pieces = processor.encode([*SENTENCES, "a naïve cat"], out_type=str)
    quietly(tg.train, pieces, 3, output="m.arpa")
    expected = kenlm.Model("m.arpa").score(" ".join(pieces[-1]))
    assert tg.load("m.arpa", tokenize=tokenizer[0]).score("a naïve cat") == pytest.approx(expected)


@pytest.mark.kernels
@pytest.mark.parametrize("tokenizer", ["sentencepiece"], indirect=True)
def test_every_way_through_the_library_gives_its_own_pieces(tokenizer):
    """With unknown pieces that share a word, that only normalising makes, or that it takes away."""
    processor, random = sentencepiece.SentencePieceProcessor(tokenizer[0]), np.random.default_rng(0)
    words = [*" ".join(SENTENCES).split(), "naïve", "ΩΨ", "Δa語", "e\u0301", "\uff41", "a¨", "½", "x" * 20 + "ß" * 20]
    lines = [" ".join(random.choice(words, random.integers(0, 9))) for _ in range(1500)]
    pieces = processor.encode(lines, out_type=str)
    quietly(tg.train, pieces, 3, output="m.arpa")  # which has the unknown pieces as words
    model = tg.load("m.arpa", tokenize=tokenizer[0])
    assert [model.tokenizer.split(line) for line in lines] == pieces
    expected = [model.score(each) for each in pieces]
    assert list(map(model.score, lines)) == expected == pytest.approx(model.score_batch(lines).tolist())
    untouched = model.tokenizer.subwords.encoder(False).numbered_as_they_are(lines)
    ids = untouched.word_ids(engine_of(model).word_table, keep_blank=True)[0]
    assert [model.vocabulary[each] for each in ids] == [token for each in pieces for token in ("<s>", *each, "</s>")]


@pytest.mark.parametrize("tokenizer", ["sentencepiece"], indirect=True)
@pytest.mark.parametrize("like", [None, "ccnet", "datatrove"])
def test_a_document_with_a_lone_surrogate_is_refused_by_name(tokenizer, like):
    scorer = tg.DocumentScorer(quietly(tg.train, SENTENCES, 2, tokenize=tokenizer[0], like=like), like=like)
    with pytest.raises(tg.InputError, match="lone surrogate"):
        scorer.score(["the cat", "a\ud800"])


def test_a_model_opens_and_converts_without_its_library(tokenizer, monkeypatch):
    quietly(tg.train, SENTENCES, 2, tokenize=tokenizer[0], output="m.tally")
    open_subwords.cache_clear()
    for library in ("sentencepiece", "tokenizers"):
        monkeypatch.setitem(sys.modules, library, None)
    model = tg.load("m.tally")
    model.save("m.arpa")
    with pytest.raises(tg.UsageError, match="pip install"):
        model.score("the cat")


def test_dropout_is_off(folder):
    model = {"type": "BPE", "dropout": 0.5, "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]}
    settings = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    Path("bpe.json").write_text(json.dumps(settings))
    assert tg.Tokenizer.of("bpe.json").split("ab " * 50) == ["ab"] * 50


def test_distributions_by_token_id(tokenizer):
    path, encode = tokenizer
    model = quietly(tg.train, SENTENCES, 3, tokenize=path)
    states = [model.start()]
    for token in encode("the cat"):
        states.append(model.advance(states[-1], token)[1])
    size = len(model.tokenizer.subwords.pieces) + 3  # neural models pad their vocabularies
    probs = model.distributions(states, ids=size, eos_id=2)
    assert probs.shape == (len(states), size)
    assert probs.sum(axis=1) == pytest.approx(1)
    for row, token in enumerate(encode("the cat")):
        total = 1 + 3 * 10 ** model.advance(states[row], "unseen")[0]  # each padding id is one more unseen word
        assert probs[row, token] == pytest.approx(10 ** model.advance(states[row], token)[0] / total)
    assert np.array_equal(model.distributions(states)[-1], model.distribution("the cat", bos=True))
    assert model.distributions([]).shape == (0, len(model.vocabulary))


def test_ids_need_no_tokenizer():
    model = quietly(tg.train, [[5, 17, 5], (17, 5)], 2)
    assert model.score([5, 17]) == model.score("5 17")
    probs = model.distributions([model.advance(model.start(), 17)[1]], ids=20, eos_id=0)[0]
    assert (probs.argmax(), probs.sum()) == (5, pytest.approx(1))
    assert probs[5] / probs[6] == pytest.approx(model.prob(5, [17]) / model.prob(6, [17]))


def test_both_generations_of_the_tokenizers_package(tokenizer):
    older = PROJECT / "build" / "older-tokenizers"
    if not older.exists():
        pytest.skip("`run.py test` installs the older tokenizers package")
    command = ["train", "corpus.txt", "-n", 3, "--tokenize", tokenizer[0], "-o", "m.tally"]
    assert run_process(*command, env=with_first_on_path(older)).returncode == 0
    assert Path("m.tally").read_bytes() == trained(SENTENCES, tokenize=tokenizer[0])


@pytest.mark.parametrize("content", ["", "plain text", '{"model": 1}'])
def test_a_file_that_is_no_tokenizer(cli, content):
    Path("wrong").write_text(content)
    result = cli("train", "corpus.txt", "--tokenize", "wrong", "-o", "m.tally")
    assert (result.status, "neither a SentencePiece model nor" in result.err) == (1, True)


def test_a_prefix_is_plain_text(tokenizer):
    model = quietly(tg.train, SENTENCES, 2, tokenize=tokenizer[0])
    pieces = {prefix: {piece for piece, _ in model.predict("the", 50, prefix=prefix)} for prefix in (" th", "a", " TH")}
    assert pieces[" th"] in ({"the"}, {"▁the"}, {"▁th", "▁the"})
    assert {piece.removeprefix("##") for piece in pieces["a"]} >= {"a", "at"}
    assert all(piece.removeprefix("##").startswith("a") for piece in pieces["a"])
    assert (pieces[" TH"], set(dict(model.predict("the", 50, prefix=" TH", ignore_case=True)))) == (
        set(),
        pieces[" th"],
    )


@pytest.mark.kernels
@pytest.mark.parametrize(("bos", "eos"), [(True, True), (False, False)])
def test_one_sentence_scores_as_it_does_in_a_batch(tokenizer, bos, eos):
    path, encode = tokenizer
    model = quietly(tg.train, [*SENTENCES[:3], "the Ω sat", "the Ψ sat"], 3, tokenize=path)
    texts = ["", " the  cat", "<s> the <unk> </s>", "a </s> Δ dog", "\ufeffthe\nmat", "a " * 4090, "a " * 5000]
    texts += SENTENCES
    ids = encode("the dog ate a mat")
    lists = [[], [0], [*ids, 0], [ids[0], "the", ""], [np.int64(ids[0]), *ids], ids * 1000]
    for reader in (model, cache := tg.Cache(model), cache):
        for sentence in [*texts, *lists, *texts]:
            [expected] = quietly(reader.score_batch, [sentence], bos=bos, eos=eos)
            assert reader.score(sentence, bos, eos) == pytest.approx(expected, rel=1e-12)
            [tokens] = (
                engine_of(reader)
                .score_block(Block.of([sentence], engine_of(reader).tokenizer), bos, eos)
                .token_scores()
            )
            assert reader.score_tokens(sentence, bos, eos) == tokens
        if reader is cache:
            cache.observe("Δ dog Δ " + " ".join(SENTENCES))
    for wrong in (-1, 10**6, 2**80):
        with pytest.raises(tg.UsageError, match="not a token id"):
            model.score([ids[0], wrong])
    with pytest.raises(tg.InputError, match="lone surrogate"):
        model.score("the \ud800")
