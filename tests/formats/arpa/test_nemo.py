"""ARPA files in NeMo's spelling, out and in, and the pieces that ordinary subword ARPA files leave out."""

import json
import math
import random
import subprocess
import sys
from pathlib import Path

import pytest

import tallygram as tg
from tests.helpers import PROJECT, client, quietly

WORDS = ["the", "cat", "dog", "sat", "ran", "on", "a", "mat", "log", "quickly", "home", "and"]
TEXT = [" ".join(random.Random(seed).choices(WORDS, k=2 + seed % 7)) for seed in range(200)]


@pytest.fixture
def processor(folder):
    """A SentencePiece model in sp.model, made as icefall makes them, with an unused piece that holds a tab."""
    sentencepiece = pytest.importorskip("sentencepiece")
    with open("sp.model", "wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter([*TEXT, "jumbled frozen pyx"]),
            model_writer=file,
            vocab_size=70,  # The ids 33 and 60 are spelt with characters that Unicode calls white space.
            model_type="bpe",
            user_defined_symbols=["<blk>", "<sos/eos>", "a\tb"],
            unk_id=2,
            bos_id=-1,
            eos_id=-1,
            minloglevel=2,
        )
    return sentencepiece.SentencePieceProcessor("sp.model")


def sequences(processor):
    """Return the ids of some training sentences, and then every id in a random order."""
    n_ids = processor.get_piece_size()
    return [*processor.encode(TEXT[:20]), random.Random(0).sample(range(n_ids), n_ids)]


def spelt(ids):
    return [chr(token + 100) for token in ids]


def lines_of_order(path, order):
    return Path(path).read_text("utf-8").split(f"\\{order}-grams:\n")[1].split("\n\n")[0].split("\n")


@pytest.mark.parametrize("method", ["modified-kneser-ney", "katz", "add-k"])
@pytest.mark.parametrize("extra_text", [[], ["the где cat"], ["the <unk> cat <unk>"]])
def test_every_id_keeps_its_score_out_and_in(cli, processor, method, extra_text):
    model = quietly(tg.train, TEXT + extra_text, 3, tokenize="sp.model", method=method)
    model.save("nemo.arpa", format="nemo")
    assert Path("nemo.arpa").read_bytes().startswith(b"\\data\\\n")
    assert not Path("nemo.arpa.tallygram.json").exists()
    assert not any("<unk>" in line for line in lines_of_order("nemo.arpa", 2))
    result = cli("convert", "nemo.arpa", "--from", "nemo", "--tokenize", "sp.model", "-o", "back.tally")
    assert (result.status, result.err) == (0, "")
    as_written, back = tg.load("nemo.arpa"), tg.load("back.tally")
    for ids in sequences(processor):
        assert as_written.score(spelt(ids)) == pytest.approx(model.score(ids), abs=1e-4)
        assert back.score(ids) == pytest.approx(model.score(ids), abs=1e-4)
    assert back.score(TEXT[0]) == pytest.approx(model.score(TEXT[0]), abs=1e-4)


@pytest.mark.parametrize("name", ["nemo.arpa", "nemo.bin"])
def test_the_ids_that_a_file_lacks_divide_the_probability_of_unk(cli, processor, name):
    lines = [spelt(ids) for ids in processor.encode([*TEXT, "the где cat"])]
    foreign = quietly(tg.train, lines, 3)
    foreign.save(name)
    assert cli("convert", name, "--from", "nemo", "--tokenize", "sp.model", "-o", "m.tally").status == 0
    model = tg.load("m.tally")
    missing = [token for token in range(70) if spelt([token])[0] not in foreign.vocabulary]
    assert len(missing) > 1
    for ids in sequences(processor):
        expected = foreign.score(spelt(ids)) - math.log10(len(missing)) * sum(token in missing for token in ids)
        assert model.score(ids) == pytest.approx(expected, abs=1e-4)
    assert model.check().ok


def test_a_model_of_token_ids_needs_no_tokenizer(cli):
    model = quietly(tg.train, [[5, 17, 5], [17, 33, 60]], 2)
    model.save("nemo.arpa", format="nemo")
    assert cli("convert", "nemo.arpa", "--from", "nemo", "-o", "m.tally").status == 0
    assert tg.load("m.tally").score([17, 33, 9, 5]) == pytest.approx(model.score([17, 33, 9, 5]))


def test_each_command_that_saves_a_model_can_write_it(cli, processor):
    Path("text.txt").write_text("\n".join(TEXT))
    quietly(tg.train, TEXT, 3, tokenize="sp.model").save("m.tally")
    for command in (
        ["train", "text.txt", "--tokenize", "sp.model"],
        ["convert", "m.tally"],
        ["mix", "m.tally", "m.tally", "--weights", "0.5,0.5"],
        ["prune", "m.tally", "--max-ngrams", "300"],
    ):
        result = cli(*command, "--format", "nemo", "-o", "nemo.arpa")
        assert (result.status, "Also wrote" in result.err) == (0, False), result.err
        assert set(tg.load("nemo.arpa").vocabulary) == {"<s>", "</s>", "<unk>", *spelt(range(70))}


def test_mistakes_are_refused(cli, processor):
    quietly(tg.train, [[5, 900]], 2).save("large.arpa", format="nemo")
    quietly(tg.train, TEXT, 2, tokenize="sp.model", max_vocab=10).save("limited.tally")
    quietly(tg.train, [[5, 60_000]], 2).save("huge.tally")
    for arguments, message in [
        (["model.tally", "--format", "nemo"], "this model has none"),
        (["limited.tally", "--format", "nemo"], "stands for several tokens"),
        (["huge.tally", "--format", "nemo"], "only 55,196 token ids"),
        (["model.tally", "--from", "nemo"], "not in NeMo's spelling"),
        (["large.arpa", "--from", "nemo", "--tokenize", "sp.model"], "only 70 ids"),
        (["large.arpa", "--from", "nemo", "--tokenize", "words"], "subword tokeniser"),
    ]:
        result = cli("convert", *arguments, "-o", "out.arpa")
        assert result.status != 0
        assert message in result.err
        assert not Path("out.arpa").exists()


@pytest.mark.parametrize("order", [1, 3])
def test_arpa_leaves_out_the_blank_and_pieces_with_white_space_and_we_restore_them(processor, order):
    model = quietly(tg.train, TEXT, order, tokenize="sp.model")
    model.save("m.arpa")
    listed = {line.split("\t")[1] for line in lines_of_order("m.arpa", 1)}
    assert set(model.vocabulary) - listed == {"<blk>", "a\tb"}
    back = tg.load("m.arpa")
    assert back.vocabulary == model.vocabulary
    assert back.distribution("the") == pytest.approx(model.distribution("the"), rel=1e-5)
    back.save("again.bin" if order > 1 else "again.arpa")
    assert ("left_out" in json.loads(next(Path().glob("again*json")).read_text())) == (order == 1)


def test_a_piece_that_the_text_has_is_never_left_out(processor):
    quietly(tg.train, [*TEXT, "the <blk> cat"], 2, tokenize="sp.model").save("m.arpa")
    assert any("\t<blk>\t" in line for line in lines_of_order("m.arpa", 1))
    with pytest.raises(tg.OutputError, match="white space"):
        quietly(tg.train, [[5, processor.piece_to_id("a\tb")]], 2, tokenize="sp.model").save("m.arpa")


def test_count_text_leaves_out_an_unused_piece_with_white_space(processor):
    counts = tg.count(TEXT, 2, tokenize="sp.model")
    counts.save("counts.txt")
    assert "a\tb" not in Path("counts.txt").read_text("utf-8")
    assert tg.load_counts("counts.txt")["▁the"] == counts["▁the"] > 0


def run_example(name, *arguments):
    Path("text.txt").write_text("\n".join(TEXT))
    command = [sys.executable, PROJECT / "examples" / name, "text.txt", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_nemo_example(processor):
    printed = run_example("nemo_model.py", "sp.model", "nemo.arpa").split()[1]
    expected = tg.load("nemo.arpa").score(spelt(processor.encode(TEXT[0]))) * math.log(10)
    assert float(printed) == pytest.approx(expected, abs=1e-3)


def test_the_icefall_example_gives_an_arc_to_every_piece_and_word(processor):
    client("kaldilm")
    Path("sp.model").rename("bpe.model")
    pieces = {processor.id_to_piece(token): token for token in range(70)} | {"#0": 70}
    del pieces["a\tb"]
    words = {word: number for number, word in enumerate(["<eps>", "<UNK>", *WORDS[1:], "unsaid", "#0", "<s>", "</s>"])}
    for name, symbols in (("tokens.txt", pieces), ("words.txt", words)):
        Path(name).write_text("".join(f"{symbol} {number}\n" for symbol, number in symbols.items()), "utf-8")
    run_example("icefall_grammars.py", ".")
    for name, symbols in (("2gram.fst.txt", pieces), ("G_3_gram.fst.txt", words)):
        arcs = [fields for fields in map(str.split, Path(name).read_text().splitlines()) if len(fields) > 3]
        expected = {number for symbol, number in symbols.items() if symbol not in ("<blk>", "<eps>", "<s>", "</s>")}
        assert {int(fields[2]) for fields in arcs} == expected
