"""Reading a corpus: encodings, compression, markers, odd or empty text, and corpora given by mistake."""

import bz2
import gzip
import lzma
import math
import os
import tarfile
from pathlib import Path

import pytest
from xopen import xopen

import tallygram as tg
from tests.helpers import SENTENCES, messages, quietly, run_process, saved, small_blocks, trained, zipf_sentences
from tests.systems import symlink_if_possible

CLEAN = "\n".join([*SENTENCES, "a café ."]) + "\n"
TOKENIZERS = ["whitespace", "words", "chars"]


def file_of(content, name="input.txt"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


VARIANTS = {
    "no final newline": CLEAN.rstrip(),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "joined files with byte-order marks": "\ufeff" + CLEAN.replace("\n", "\n\ufeff", 2),
    "blank lines": "\n \t\n" + CLEAN.replace("\n", "\n\n"),
    "tabs": CLEAN.replace(" ", "\t"),
    "more spaces": " " + CLEAN.replace(" ", "  ").replace("\n", " \n "),
    "wrapped": "".join(f"<s> {line} </s>\n" for line in CLEAN.splitlines()) + "<s> </s>\n",
    "padded": "".join(f"<s> <s> {line} </s> </s>\n" for line in CLEAN.splitlines()),
}


@pytest.mark.kernels
@pytest.mark.parametrize("tokenize", TOKENIZERS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_gives_the_clean_model_and_perplexity(folder, variant, tokenize):
    clean = quietly(tg.train, CLEAN.splitlines(), 3, tokenize=tokenize)
    path = file_of(VARIANTS[variant])
    assert trained(path, tokenize=tokenize) == saved(clean)
    assert clean.evaluate(path) == clean.evaluate(CLEAN.splitlines())
    with small_blocks(1), open(path, encoding="utf-8") as lines:
        assert trained(path, tokenize=tokenize) == trained(lines, tokenize=tokenize) == saved(clean)


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zst"])
def test_compression_is_known_by_content_and_a_cut_is_an_error(cli, suffix):
    lines = zipf_sentences(300)
    with xopen(f"text.{suffix}", "wt", threads=0) as stream:
        stream.write("\n".join(lines))
    content = Path(f"text.{suffix}").read_bytes()
    assert trained(f"text.{suffix}") == trained(file_of(content, "misnamed.txt")) == trained(lines)
    assert cli("train", "-", "-n", 3, "-o", "piped.tally", stdin=content).status == 0
    assert Path("piped.tally").read_bytes() == trained(lines)
    with pytest.raises(tg.InputError, match=r"input\.txt: the compressed data is damaged or cut short"):
        tg.train(file_of(content[: len(content) // 2]))


def test_plain_text_under_a_compressed_name(folder):
    assert trained(file_of(CLEAN, "plain.gz")) == trained(CLEAN.splitlines())


def test_folders_paths_and_iterables_are_the_same_corpus(folder):
    Path("texts/deeper").mkdir(parents=True)
    file_of(gzip.compress(SENTENCES[0].encode()) + gzip.compress(b"\n" + SENTENCES[1].encode()), "texts/a.gz")
    file_of(bz2.compress(SENTENCES[2].encode()), "texts/b.bz2")
    file_of(lzma.compress("\n".join(SENTENCES[3:]).encode()), "texts/deeper/c.xz")
    file_of(b"\xff\xfe hidden", "texts/.DS_Store")
    symlink_if_possible("..", "texts/deeper/loop")

    def refilled():
        words = []
        for line in SENTENCES:
            words[:] = line.split()
            yield words

    sources = [
        "texts",
        Path("corpus.txt"),
        Path("texts").glob("[a-d]*"),
        iter(SENTENCES),
        [SENTENCES[0].replace(" ", "\n"), *SENTENCES[1:]],
        [SENTENCES[0], *(tuple(line.split()) for line in SENTENCES[1:])],
        refilled(),
    ]
    assert {trained(source) for source in sources} == {trained(SENTENCES)}


@pytest.mark.parametrize("line", [1, 3, 70_000])
def test_bad_bytes_are_an_error_with_their_line(cli, line):
    file_of(b"some good words here\r\n" * (line - 1) + b"caf\xe9 au lait\nmore\n")
    result = cli("train", "input.txt", "-o", "out.tally")
    assert result.status == 1
    assert f"input.txt, line {line}: " in result.err
    assert "--encoding " in result.err
    assert "--encoding-errors replace" in result.err
    assert not Path("out.tally").exists()
    assert cli("train", "input.txt", "-o", "out.tally", "--encoding-errors", "replace").status == 0
    assert "caf\ufffd" in tg.load("out.tally").vocabulary


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32"])
def test_other_encodings_must_be_named(folder, encoding):
    path = file_of(CLEAN.encode(encoding))
    assert trained(path, encoding=encoding) == trained(CLEAN.splitlines())
    with pytest.raises(tg.InputError, match="encoding="):
        tg.train(path)


@pytest.mark.parametrize("encoding", ["klingon", "hex", ""])
def test_an_unknown_encoding_is_bad_usage(cli, encoding):
    assert cli("train", "corpus.txt", "-o", "out.tally", "--encoding", encoding).status == 2


@pytest.mark.parametrize("locale", [{"LC_ALL": "C"}, {"LC_ALL": "en_US.ISO-8859-1", "PYTHONIOENCODING": "latin-1"}])
def test_the_locale_changes_nothing(folder, locale):
    environment = os.environ | locale | {"PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    text = "Привет мир\nवह é\n"
    run_process("train", "-", "-n", 3, "-o", "m.tally", "--lowercase", input=text.encode(), env=environment)
    assert Path("m.tally").read_bytes() == trained(text.splitlines(), lowercase=True)
    scored = run_process("score", "m.tally", "--tokens", file_of(text), env=environment)
    assert "\tпривет\t" in scored.stdout.decode()


@pytest.mark.parametrize("order", [1, 5, 7, 20, 63])
@pytest.mark.parametrize(
    "lines",
    [SENTENCES[:4], ["a n n a", "b o b", "e v e"], SENTENCES * 50, ["one", "two", "three"], ["a " * 80]],
    ids=["four lines", "letters", "repeated", "one word a line", "one word"],
)
def test_degenerate_corpora_train_with_no_flag(cli, lines, order):
    result = cli("train", file_of("\n".join(lines)), "-n", order, "-o", "m.tally")
    assert result.status == 0
    assert result.err.count("warning") <= 1
    model = tg.load("m.tally")
    assert model.order == order
    assert math.isfinite(model.score("one a the unseen cat"))
    assert model.check().worst_sum == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("order", [0, -1, 64, 10**9])
def test_an_order_past_the_limit_is_refused_before_reading(cli, order):
    result = cli("train", file_of(b"\xff not read"), "-n", order, "-o", "m.tally")
    assert result.status == 2
    assert "from 1 to 63" in result.err


@pytest.mark.parametrize("tokenize", TOKENIZERS)
def test_a_literal_unk_is_the_unknown_word(tokenize):
    counts = tg.count(["a <unk>", "<unk>"], 2, tokenize=tokenize)
    assert (counts["<unk>"], counts["<unk> </s>"]) == (2, 2)
    model = quietly(tg.estimate, counts)
    assert model.score("a <unk>") == pytest.approx(model.score("a z") + math.log10(2))
    assert model.evaluate(["a <unk>"]).unknown == 1


def test_another_spelling_of_the_unknown_word():
    model = quietly(tg.train, ["a [UNK] b", "<unk> a"], 2, unk="[UNK]")
    usual = quietly(tg.train, ["a <unk> b", "<unk> a"], 2)
    assert saved(model, "m.arpa") == saved(usual, "m.arpa").replace(b"<unk>", b"[UNK]")


@pytest.mark.parametrize("tokenize", TOKENIZERS)
def test_markers_inside_a_line_are_skipped_in_training_with_one_warning(tokenize):
    with messages() as warned:
        content = trained(["a <s> b </s> c", "</s> b <s>"], tokenize=tokenize)
    assert content == trained(["a b c", "b"], tokenize=tokenize)
    assert warned == ["skipped 4 sentence markers (<s> or </s>) found inside a line"]


def test_markers_inside_a_line_are_scored_as_unknown(model):
    assert model.score("the </s> <s> cat") == model.score("the <unk> <unk> cat")
    assert model.prob("cat", after="a </s> the") == model.prob("cat", after="a <unk> the")
    assert model.evaluate(["the </s> cat"]).sentences == 1


@pytest.mark.parametrize("character", ["\xa0", "\x85", "\u2028", "\0", "\x1c"])
def test_only_ascii_spaces_split_tokens(folder, character):
    word = f"new{character}york"
    model = quietly(tg.train, file_of(f"in {word}\vto\fday\n"), 2)
    assert set(model.vocabulary) == {"<s>", "</s>", "<unk>", "in", word, "to", "day"}
    model.save("m.arpa")
    for each in (model, tg.load("m.arpa")):
        tokens = each.score_tokens(f"in {word}")
        assert [(token.text, token.order) for token in tokens] == [("in", 2), (word, 2), ("</s>", 1)]


def test_a_corpus_on_one_huge_line(folder):
    repeats = 100_000_000 // 40
    model = quietly(tg.train, file_of("first-word second-word third-word again " * repeats), 3)
    unit = "first-word second-word third-word again "
    # Exact: after two units every further one adds the same amount, which single precision would lose.
    expected = model.score(unit * 2) + (repeats - 2) * (model.score(unit * 3) - model.score(unit * 2))
    result = model.evaluate("input.txt")
    assert (result.sentences, result.tokens) == (1, 4 * repeats + 1)
    assert result.log_prob == pytest.approx(expected, rel=1e-7)


@pytest.mark.parametrize("content", ["", "\n \n", "\ufeff", "<s> </s>\n"])
def test_an_empty_file_is_an_error(cli, content):
    for command in (["train", "-o", "m.tally"], ["perplexity", "model.tally"]):
        result = cli(*command, file_of(content))
        assert result.status == 1
        assert "empty" in result.err
        assert "input.txt" in result.err


def test_a_spent_generator_and_an_empty_folder_are_errors(folder):
    sentences = iter(SENTENCES)
    tg.count(sentences)
    with pytest.raises(tg.InputError, match=r"empty.*generator"):
        tg.train(sentences)
    Path("nothing").mkdir()
    for source in ([], "nothing"):
        with pytest.raises(tg.InputError, match="empty"):
            tg.train(source)


def test_a_model_is_not_text_and_text_is_not_a_model(cli, model):
    model.save("m.arpa.gz")
    model.save("m.tally.gz")
    with tarfile.open("texts.tgz", "w:gz") as archive:
        archive.add("corpus.txt")
    kinds = {
        "model.tally": "model file",
        "m.tally.gz": "model file",
        "m.arpa.gz": "ARPA model",
        "texts.tgz": "archive",
    }
    for name, kind in kinds.items():
        for result in (cli("train", name, "-o", "out.tally"), cli("score", "model.tally", name)):
            assert result.status == 1
            assert f"{name} is not text" in result.err
            assert kind in result.err
    swapped = cli("perplexity", "corpus.txt", "model.tally")
    assert swapped.status == 1
    assert "corpus.txt is text, not a model" in swapped.err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("The Cat Sat on the mat", "lowercase=True"),
        ("the cat, the dog, the fish. the rug", "tokenize='words'"),
        ("le chat et the cat", "language"),
    ],
)
def test_many_unknown_words_give_a_warning_with_the_cause(model, text, cause):
    with messages() as warned:
        result = model.evaluate([text])
    [message] = warned
    assert message.startswith(f"{3 / len(text.split()):.1%} of the words are unknown")
    assert cause in message
    assert math.isfinite(result.perplexity)


def test_a_literal_unk_gives_no_warning(model):
    with messages() as warned:
        assert model.evaluate(["<unk> <unk> cat"]).unknown == 2
    assert not warned


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (["corpus.txt", "model.tally"], r"\[Path\(name\) for name in names\]"),
        (iter(["corpus.txt"]), r"\[Path\(name\) for name in names\]"),
        ("the cat sat", "give sentences as a list"),
        ("missing.txt", "no such file or folder: missing.txt"),
        ([b"bytes"], "a string, or a list of strings"),
        ([[1.5, 2]], "a string, or a list of strings"),
        ([[1, -100]], "not a token id"),
        (["fine", 5], "a string, or a list of strings"),
        (["bad \udce9"], "surrogate"),
        (7, "a corpus is a path"),
    ],
)
def test_mistaken_corpora_in_python(folder, source, message):
    with pytest.raises(tg.TallygramError, match=message):
        tg.train(source)


def test_counts_a_dict_or_a_model_is_no_corpus(model):
    counts = tg.count(SENTENCES, 2)
    takers = [tg.train, tg.count, tg.compare, model.evaluate, lambda dev: tg.estimate(counts, dev=dev)]
    for source, message in [(counts, "use tg.estimate"), ({"the cat": 3}, "from_table"), (model, "not <Model")]:
        for take in takers:
            with pytest.raises(tg.UsageError, match=message):
                take(source)
    assert dict(tg.count(dict.fromkeys(SENTENCES), 2).items()) == dict(counts.items())
