"""An exported file that needs its settings says so, is replaced together with them, and still suits other programs."""

import errno
import gzip
import io
import json
import os
import pickle
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

import pytest
import sentencepiece

import tallygram as tg
import tallygram.kenlm
from tallygram.formats.settings_file import ARPA_MARK, COUNTS_MARK, SUFFIX, is_marked
from tests.helpers import FLASHLIGHT, RELEASED_FILES, SENTENCES, client, messages, quietly, zipf_sentences
from tests.systems import ON_WINDOWS, symlink

RELEASED = RELEASED_FILES
TEXT = zipf_sentences(600, words=200)
QUERIES = ["The Cat sat", "the zebra sat", "qzx"]
EXPORTS = {
    "arpa": ("m.arpa", {}),
    "gzip": ("m.arpa.gz", {}),
    "probing": ("m.bin", {}),
    "trie": ("m.bin", {"format": "kenlm-trie"}),
    "quantised": ("m.bin", {"compact": True}),
}


@pytest.fixture
def pieces(folder):
    """The name of a SentencePiece model, and a function that splits a line with it."""
    file = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(SENTENCES), model_writer=file, vocab_size=40, model_type="bpe", minloglevel=2
    )
    Path("sp.model").write_bytes(file.getvalue())
    processor = sentencepiece.SentencePieceProcessor(model_proto=file.getvalue())
    return "sp.model", lambda line: " ".join(processor.encode(line, out_type=str))


def scores(model):
    return pytest.approx(model.score_batch(QUERIES).tolist(), abs=1e-5)


def scores_of(path, **options):
    return tg.load(path, **options).score_batch(QUERIES).tolist()


def files_here():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


@pytest.mark.parametrize("export", EXPORTS)
@pytest.mark.parametrize("options", [{"tokenize": "sp.model"}, {"max_vocab": 6}, {"lowercase": True}], ids=str)
def test_a_model_copied_without_its_settings_is_refused(pieces, export, options):
    name, saving = EXPORTS[export]
    quietly(tg.train, SENTENCES, 3, **options).save(name, **saving)
    expected = scores_of(name)
    Path("there").mkdir()
    copy = shutil.copy(name, "there")
    with pytest.raises(tg.InputError, match=rf"{name}{SUFFIX}, which is missing.*tokenize='whitespace'"):
        tg.load(copy)
    with pytest.warns(tg.TallygramWarning, match="is read without them"):
        alone = tg.load(copy, tokenize="whitespace")
    assert (alone.unknown_words, alone.tokenizer) == (1, tg.Tokenizer())
    shutil.copy(name + SUFFIX, "there")
    assert scores_of(copy) == expected


@pytest.mark.parametrize("name", ["m.arpa", "m.bin"])
def test_the_settings_of_another_model_are_refused(folder, name):
    quietly(tg.train, SENTENCES, 2, lowercase=True, output=name)
    quietly(tg.train, SENTENCES, 2, tokenize="chars", output=f"new-{name}")
    os.replace(f"new-{name}", name)
    with pytest.raises(tg.InputError, match=f"{name} has changed since {name}{SUFFIX}"):
        tg.load(name)


def test_a_stream_is_marked_too(cli):
    with messages():
        arpa = cli("train", "corpus.txt", "--lowercase", "-o", "-").out.encode()
        refused = cli("score", "-", "corpus.txt", stdin=arpa)
        assert (refused.status, "cannot be found for a stream" in refused.err) == (1, True)
        assert cli("score", "-", "corpus.txt", "--lowercase", stdin=arpa).status == 0


@pytest.mark.parametrize("export", EXPORTS)
def test_a_default_model_has_no_mark(cli, model, export):
    name, saving = EXPORTS[export]
    model.save(name, **saving)
    content = gzip.decompress(Path(name).read_bytes()) if export == "gzip" else Path(name).read_bytes()
    assert content.startswith(b"\\data\\\n") or content[89:92] + content[101:104] == bytes(6)
    assert not Path(name + SUFFIX).exists()


def test_lmplz_writes_no_mark(cli):
    Path("words.txt").write_text("the cat dog")
    with messages():
        result = cli("lmplz", "-o", 2, "--text", "corpus.txt", "--limit_vocab_file", "words.txt", "--vocab_pad", 99)
    assert result.out.startswith("\\data\\\n")


@pytest.mark.parametrize("options", [{"lowercase": True}, {"max_vocab": 6}, {"closed_vocab": True}], ids=str)
def test_count_text_without_its_settings_is_refused(folder, options):
    counts = tg.count(SENTENCES, 2, **options)
    counts.save("c.tsv")
    assert Path("c.tsv").read_bytes().startswith(COUNTS_MARK)
    os.remove("c.tsv" + SUFFIX)
    with pytest.raises(tg.InputError, match=rf"c.tsv{SUFFIX}, which is missing"):
        tg.load_counts("c.tsv")
    with pytest.warns(tg.TallygramWarning, match="is read without them"):
        assert dict(tg.load_counts("c.tsv", tokenize="whitespace").items()) == dict(counts.items())


def test_marked_count_text_is_still_a_table_of_counts(folder):
    tg.count(SENTENCES, 2, lowercase=True).save("marked.tsv")
    tg.count(SENTENCES, 2).save("plain.tsv")
    assert not is_marked(Path("plain.tsv").read_bytes())
    marked, plain = (client("pandas").read_csv(name, sep="\t", header=None) for name in ("marked.tsv", "plain.tsv"))
    assert marked[1].tolist() == [0, *plain[1]]
    assert marked[1].dtype == plain[1].dtype


READERS = {
    "kenlm": "import kenlm, sys; print(list(map(kenlm.Model(sys.argv[1]).score, open('test.txt'))))",
    "flashlight.lib.text": FLASHLIGHT,
    "kaldilm": "import kaldilm, sys; print(kaldilm.arpa2fst(sys.argv[1], disambig_symbol='#0'))",
    "pocketsphinx": """if True:
        import pocketsphinx, sys
        model = pocketsphinx.NGramModel.readfile(sys.argv[1])
        print([model.prob(line.split()[:3][::-1]) for line in open("test.txt")])
    """,
}


@pytest.mark.parametrize(
    ("reader", "export"),
    [(reader, "arpa") for reader in [*READERS, "irstlm"]]
    + [(reader, export) for reader in list(READERS)[:2] for export in ("probing", "trie", "quantised")],
)
def test_other_programs_read_a_marked_file_as_they_read_one_with_no_mark(folder, reader, export):
    if reader == "irstlm":
        command = ["/usr/lib/irstlm/bin/compile-lm", "--eval=test.txt"]
        if ON_WINDOWS or not os.path.exists(command[0]):  # Wine sees Linux's files.
            pytest.skip("Debian's irstlm package is not installed")
    else:
        client(reader)
        command = [sys.executable, "-c", READERS[reader]]
    Path("test.txt").write_text("\n".join(TEXT[:20]) + "\n")
    name, saving = EXPORTS[export]
    answers = []
    for lowercase in (False, True):  # the text is in lower case already, so only the mark differs
        model = quietly(tg.train, TEXT, 3, lowercase=lowercase)
        model.save(name, **saving)
        assert is_marked(Path(name).read_bytes()) == lowercase
        given = json.dumps([list(model.vocabulary), TEXT[:20]])
        answers.append(subprocess.run([*command, name], input=given, capture_output=True, text=True, check=True).stdout)
    assert answers[0] == answers[1]
    assert sum(map(str.isdigit, answers[0])) > 10


@pytest.mark.parametrize("name", ["2-export.arpa", "2-export-probing.bin", "2-export-trie.bin", "2-export-counts.txt"])
def test_a_released_pair_with_no_mark_scores_as_it_did(name):
    """The scores are those that the version which wrote the files gave them."""
    expected = json.loads((RELEASED / "2-export-scores.json").read_text())[name]
    assert not is_marked((RELEASED / name).read_bytes())
    model = quietly(tg.estimate, tg.load_counts(RELEASED / name)) if "counts" in name else tg.load(RELEASED / name)
    assert model.tokenizer == tg.Tokenizer("words", True)
    assert model.score_batch(list(expected)).tolist() == pytest.approx(list(expected.values()), rel=1e-6)


@pytest.mark.parametrize("name", ["m.arpa", "m.bin", "m.klm"])
def test_another_tools_model_of_pieces_refuses_plain_text(cli, pieces, name):
    file, split = pieces
    source = quietly(tg.train, list(map(split, SENTENCES)), 3)
    source.save(name, format="kenlm-trie" if name == "m.klm" else None)
    model, line = tg.load(name), "the cat chased a dog"
    for query in (model.score, model.score_tokens, model.predict, lambda line: model.score_batch([line])):
        with pytest.raises(tg.InputError, match=r"subword pieces.*tokenize='FILE'"):
            query(line)
    for command in (["score"], ["perplexity"], ["filter", "--percentile", 50]):
        result = cli(*command, name, "corpus.txt")
        assert (result.status, "--tokenize FILE" in result.err) == (1, True)
    with pytest.raises(tg.UsageError, match=r"subword pieces.*tokenize='words'"):
        tg.Decoder(model, ["", " ", *"abcdefghijklmnopqrstuvwxyz"])
    expected = pytest.approx(source.score(split(line)))
    assert model.score(split(line)) == expected
    assert tg.load(name, tokenize=file).score(line) == expected
    assert tallygram.kenlm.Model(name).score(line) == tg.load(name, tokenize="whitespace").score(line)


@pytest.mark.parametrize("name", ["m.arpa", "m.bin"])
def test_pieces_are_told_from_words(folder, name):
    words = [f"w{number}" for number in range(3000)]
    cases = {"": ["▁", "▁▂▃", "Ġenna"], "▁": [f"▁{word}" for word in words[:600]], "Ġ": [f"Ġ{word}" for word in words]}
    for mark, more in cases.items():
        tg.train([[*words, *more]], 1, "witten-bell", output=name)
        assert tg.load(name).vocabulary.word_start_mark == mark


@pytest.mark.parametrize(
    "command",
    [
        ["train", "corpus.txt", "--lowercase", "-o", "m.bin"],
        ["convert", "lower.tally", "-o", "m.arpa"],
        ["prune", "lower.tally", "--max-ngrams", "30", "-o", "m.arpa"],
        ["mix", "lower.tally", "lower.tally", "--weights", "0.5,0.5", "-o", "m.arpa"],
        ["count", "corpus.txt", "--lowercase", "-o", "c.txt"],
        ["build_binary", "lower.tally", "m.bin"],
    ],
    ids=lambda command: command[0],
)
def test_saving_names_the_second_file(cli, command):
    quietly(tg.train, SENTENCES, 2, lowercase=True, output="lower.tally")
    with messages():
        [line] = [line for line in cli(*command).err.splitlines() if SUFFIX in line]
    assert command[-1] + SUFFIX in line
    assert "tokenised (whitespace, lower-cased)" in line
    assert cli("convert", "lower.tally", "-o", "again.tally").err == ""
    assert cli("convert", "model.tally", "-o", "plain.arpa").err == ""


@pytest.mark.parametrize("name", ["m.arpa", "m.bin"])
def test_query_and_the_module_warn_once_that_they_ignore_a_tokeniser(cli, kenlm, name):
    quietly(tg.train, SENTENCES, 2, lowercase=True, output=name)
    for _ in ("with the settings file", "without it"):
        with messages() as found:
            assert tallygram.kenlm.Model(name).score("THE cat") == pytest.approx(kenlm.Model(name).score("THE cat"))
        assert ["tokeniser" in message for message in found] == [True]
        with messages():
            result = cli("query", name, stdin=b"THE cat\nTHE dog\n")
        assert (result.status, result.err.count("is not applied here"), "OOVs:\t2" in result.out) == (0, 1, True)
        Path(name + SUFFIX).unlink(missing_ok=True)
    quietly(tg.train, SENTENCES, 2, max_vocab=6, output=name)
    with messages() as found:
        tallygram.kenlm.Model(name)
    assert found == []


def test_build_binary_passes_the_settings_on(cli):
    model = quietly(tg.train, SENTENCES, 2, lowercase=True, max_vocab=6, output="m.arpa")
    assert cli("build_binary", "m.arpa", "m.bin").status == 0
    assert scores_of("m.bin") == scores(model)


def test_saving_through_a_link_puts_the_settings_beside_the_file(folder):
    quietly(tg.train, SENTENCES, 2, tokenize="chars", output="m.arpa")
    symlink("m.arpa", "latest.arpa")
    model = quietly(tg.train, SENTENCES, 2, lowercase=True, output="latest.arpa")
    assert scores_of("m.arpa") == scores_of("latest.arpa") == scores(model)


@contextmanager
def failing(function, call, error):
    """Make one call of a function of `os` fail, counted from 0."""
    real, calls = getattr(os, function), iter(range(100))

    def fail_once(*arguments):
        if next(calls) == call:
            raise error
        return real(*arguments)

    with mock.patch.object(os, function, fail_once):
        yield


@pytest.fixture
def old_and_new(folder):
    old = quietly(tg.train, SENTENCES, 2, lowercase=True, max_vocab=6, unk="UNK")
    return old, quietly(tg.train, SENTENCES, 3, tokenize="chars")


@pytest.mark.parametrize("has_earlier_pair", [False, True])
@pytest.mark.parametrize("function", ["fsync", "replace"])
@pytest.mark.parametrize("call", [0, 1])
@pytest.mark.parametrize("name", ["m.arpa", "m.bin"])
def test_a_full_disk_leaves_the_old_pair(old_and_new, name, function, call, has_earlier_pair):
    old, new = old_and_new
    if has_earlier_pair:
        old.save(name)
    before = files_here()
    with failing(function, call, OSError(errno.ENOSPC, "No space left")), pytest.raises(tg.OutputError, match="space"):
        new.save(name)
    assert files_here() == before


@pytest.mark.parametrize("renames_done", [0, 1, 2])
@pytest.mark.parametrize("name", ["m.arpa", "m.bin"])
def test_a_run_that_stops_between_the_files_leaves_a_pair_that_fits(old_and_new, name, renames_done):
    old, new = old_and_new
    old.save(name)
    with failing("replace", renames_done, KeyboardInterrupt()), pytest.raises(KeyboardInterrupt):
        new.save(name)
    survivor = new if renames_done == 2 else old
    assert scores_of(name) == scores(survivor)
    with failing("replace", 1, KeyboardInterrupt()), pytest.raises(KeyboardInterrupt):  # and the next run stops too
        quietly(tg.train, SENTENCES, 1, lowercase=True, output=name)
    assert scores_of(name) == scores(survivor)
    new.save(name)
    assert (scores_of(name), "newer" in Path(name + SUFFIX).read_text()) == (scores(new), False)


@pytest.fixture
def web(folder, monkeypatch):
    """Serves the working folder. A name in `answers` gets that status and a page instead."""
    answers = {}

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            path = folder / self.path[1:]
            is_served = path.name not in answers and path.exists()
            body = path.read_bytes() if is_served else b"<!DOCTYPE html><html><body>Hello</body></html>"
            self.send_response(200 if is_served else answers.get(path.name, 404))
            self.send_header("Content-Type", "application/octet-stream" if is_served else "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    for name in [name for name in os.environ if "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("TALLYGRAM_CACHE", str(folder / "cache"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", answers
        server.shutdown()


@pytest.mark.parametrize("status", [503, 429])
def test_a_server_that_fails_for_the_settings_is_an_error(web, status):
    address, answers = web
    for name in ("2-export.arpa", "2-export.arpa" + SUFFIX):  # with no mark, so only the status can tell
        shutil.copy(RELEASED / name, name)
    assert scores_of(f"{address}/2-export.arpa") == scores_of("2-export.arpa")
    answers["2-export.arpa" + SUFFIX] = status
    with pytest.raises(tg.InputError, match=rf"2-export.arpa{SUFFIX}.*{status}"):
        tg.load(f"{address}/2-export.arpa")


@pytest.mark.parametrize("status", [200, 403, 404])
def test_a_page_in_place_of_the_settings_means_that_there_are_none(web, model, status):
    address, answers = web
    model.save("plain.arpa")
    quietly(tg.train, SENTENCES, 2, lowercase=True, output="marked.bin")
    answers |= {"plain.arpa" + SUFFIX: status, "marked.bin" + SUFFIX: status}
    assert scores_of(f"{address}/plain.arpa") == scores(model)
    with pytest.raises(tg.InputError, match=rf"marked.bin{SUFFIX}, which is missing"):
        tg.load(f"{address}/marked.bin")


def test_a_quantised_trie_with_settings_passes_its_check(cli):
    Path("big.txt").write_text("\n".join(zipf_sentences(3000, words=2000)))
    assert cli("train", "big.txt", "-n", 3, "--lowercase", "--compact", "-o", "q.bin").status == 0
    result = cli("info", "q.bin", "--check", "--json")
    check = json.loads(result.out)["check"]
    assert (result.status, check["ok"]) == (0, True)
    assert abs(check["worst_sum"] - 1) > 1e-3  # the tolerance of values that are not quantised


@pytest.mark.parametrize("kind", ["probing", "trie"])
def test_the_encoding_of_a_kenlm_binary_is_honoured(cli, kind):
    lines = ["le café est fermé", "où est le thé", "le thé est très bon"]
    model = quietly(tg.train, lines, 3, output="utf8.arpa")
    Path("latin.arpa").write_bytes(Path("utf8.arpa").read_text("utf-8").encode("latin-1"))
    assert cli("build_binary", kind, "latin.arpa", "m.bin").status == 0
    decoded = tg.load("m.bin", encoding="latin-1")
    for each in (decoded, pickle.loads(pickle.dumps(decoded))):
        assert each.score_batch(lines) == pytest.approx(model.score_batch(lines))
    assert cli("convert", "m.bin", "--encoding", "latin-1", "-o", "back.arpa").status == 0
    assert Path("back.arpa").read_bytes() == Path("utf8.arpa").read_bytes()
    for encoding in ("ascii", "utf-16"):
        with pytest.raises(tg.InputError, match=f"not valid {encoding}"):
            tg.load("m.bin", encoding=encoding)
    assert "caf\ufffd" in tg.load("m.bin", encoding_errors="replace").vocabulary
    assert cli("build_binary", "-v", kind, "latin.arpa", "hashes.bin").status == 0
    with pytest.raises(tg.UsageError, match="without its words"):
        tg.load("hashes.bin", encoding="latin-1")


def test_two_arpa_models_in_one_file_are_refused(folder, model):
    model.save("m.arpa")
    arpa = Path("m.arpa").read_bytes()
    Path("m.arpa").write_bytes(arpa + b"Made on a Monday.\n")
    assert scores_of("m.arpa") == scores(model)
    Path("m.arpa").write_bytes(arpa + arpa)
    with pytest.raises(tg.InputError, match="a second model"):
        tg.load("m.arpa")


def test_the_mark_survives_other_line_ends(folder):
    quietly(tg.train, SENTENCES, 2, lowercase=True, output="m.arpa")
    assert Path("m.arpa").read_bytes().startswith(ARPA_MARK)
    Path("copy.arpa").write_bytes(b"\xef\xbb\xbf" + Path("m.arpa").read_bytes().replace(b"\n", b"\r\n"))
    with pytest.raises(tg.InputError, match="which is missing"):
        tg.load("copy.arpa")
