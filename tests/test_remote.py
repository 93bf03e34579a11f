"""URLs, against an S3 server and a web server on this machine."""

import gzip
import io
import json
import logging
import os
import pickle
import threading
from pathlib import Path

import fsspec
import pyarrow
import pyarrow.parquet
import pytest
from helpers import SENTENCES, quietly, run_process, saved, trained, zipf_sentences
from werkzeug.serving import make_server
from werkzeug.wrappers import Request, Response

import tallygram as tg
from tallygram.io.output import open_output

pytestmark = pytest.mark.xdist_group("remote")

TEXT = "\n".join(SENTENCES).encode()


class Server:
    """moto's S3, with plain files under /web/. It drops the connection of each request that `cuts` picks."""

    def __init__(self):
        from moto.server import create_backend_app

        self.s3, self.files, self.cuts = create_backend_app("s3"), {}, lambda request: False

    def __call__(self, environment, start):
        request = Request(environment)
        application = self.s3
        if request.path.startswith("/web/"):
            content = self.files.get(request.path.removeprefix("/web/"))
            headers = {"ETag": f'"{hash(content)}"', "X-Repo-Commit": "0" * 40}
            application = Response(content, headers=headers) if content else Response(status=404)
        if not self.cuts(request):
            yield from application(environment, start)
            return
        if request.method == "GET":
            content = b"".join(application(environment, start))
            yield content[: len(content) // 2]
        request.get_data()  # a client that is still sending would wait for its own time limit
        environment["werkzeug.socket"].shutdown(2)
        raise ConnectionError


@pytest.fixture(scope="module")
def running():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server()
    listener = make_server("127.0.0.1", 0, server, threaded=True)
    server.address = f"127.0.0.1:{listener.port}"
    threading.Thread(target=listener.serve_forever, args=[0.05], daemon=True).start()
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "HF_")) or "proxy" in name.lower()]:
            patch.delenv(name)
        settings = {"ENDPOINT_URL": f"http://{server.address}", "EC2_METADATA_DISABLED": "true", "MAX_ATTEMPTS": "1"}
        settings |= {"ACCESS_KEY_ID": "test", "SECRET_ACCESS_KEY": "test", "DEFAULT_REGION": "us-east-1"}
        for name, value in (settings | {"CONFIG_FILE": os.devnull, "SHARED_CREDENTIALS_FILE": os.devnull}).items():
            patch.setenv(f"AWS_{name}", value)
        patch.setattr("s3fs.S3FileSystem.retries", 1)
        server.store = fsspec.filesystem("s3", use_listings_cache=False)
        server.store.mkdir("bucket")
        yield server
    listener.shutdown()
    listener.server_close()


@pytest.fixture
def server(running, folder, monkeypatch):
    monkeypatch.setenv("TALLYGRAM_CACHE", str(folder / "cache"))
    running.cuts = lambda request: False
    return running


def test_a_remote_corpus_gives_the_same_model(server):
    pyarrow.parquet.write_table(pyarrow.table({"text": SENTENCES}), table := io.BytesIO())
    shards = {"a.txt": "\n".join(SENTENCES[:2]).encode(), "b/c.gz": gzip.compress("\n".join(SENTENCES[2:]).encode())}
    for name, content in (shards | {"README.md": b"not data", "../table": table.getvalue()}).items():
        server.store.pipe(os.path.normpath(f"bucket/texts/{name}"), content)
    server.files |= {"a.txt": TEXT, "table": table.getvalue()}
    web = f"http://{server.address}/web"
    sources = ["s3://bucket/texts", "s3://bucket/te*/**", [Path(f"s3://bucket/texts/{name}") for name in shards]]
    assert {trained(source) for source in [*sources, f"{web}/a.txt?token=x"]} == {trained(SENTENCES)}
    assert trained("s3://bucket/table", field="text") == trained(f"{web}/table", field="text") == trained(SENTENCES)
    for url in ("s3://bucket/missing", "s3://bucket/*.missing", f"{web}/missing"):
        with pytest.raises(tg.InputError, match="no such file"):
            tg.train(url)


def test_a_remote_model_is_fetched_once_and_mapped(server, cli, model):
    assert cli("train", "corpus.txt", "-n", 3, "-o", "s3://bucket/m.tally").status == 0
    assert server.store.cat("bucket/m.tally") == saved(model)
    loaded = tg.load("s3://bucket/m.tally")
    [copy] = Path("cache").iterdir()
    fetched = copy.stat()
    assert loaded.layout.file.mapped.path == str(copy.resolve())
    assert pickle.loads(pickle.dumps(loaded)).score("the cat") == model.score("the cat")
    assert cli("perplexity", "s3://bucket/m.tally", "corpus.txt") == cli("perplexity", "model.tally", "corpus.txt")
    assert os.path.samestat(copy.stat(), fetched)
    quietly(tg.train, SENTENCES, 2, output="s3://bucket/m.tally")
    assert (tg.load("s3://bucket/m.tally").order, len(list(Path("cache").iterdir()))) == (2, 1)


@pytest.mark.parametrize("url", ["s3://bucket/m.arpa.gz", "memory://models/m.arpa"])
def test_settings_go_with_a_remote_text_file(server, model, url):
    quietly(tg.train, SENTENCES, 2, lowercase=True, output=url)
    assert tg.load(url).tokenizer.lowercase
    model.save(url)
    assert tg.load(url).tokenizer is None


def test_outputs_that_cannot_be_written_are_refused_before_any_work(server, cli):
    server.store.pipe("bucket/in/a.txt", b"\xff is never read")
    for output, message in [
        ("s3://no-bucket/m.tally", "no such bucket"),
        (f"http://{server.address}/web/m.tally", "can only be read"),
        ("s3://bucket/in/a.txt", "also an input"),
        ("s3://bucket/in/m.tally", "inside the input folder"),
        ("s4://bucket/m.tally", "unknown scheme"),
    ]:
        assert message in cli("train", "s3://bucket/in", "-o", output).err


@pytest.mark.parametrize("scheme", ["s3", "http"])
@pytest.mark.parametrize("kind", ["text", "model"])
def test_a_read_that_is_cut_off_leaves_nothing(server, cli, scheme, kind):
    lines = zipf_sentences(6000)
    server.files["big"] = content = "\n".join(lines).encode() if kind == "text" else trained(lines)
    server.store.pipe("bucket/big", content)
    url = "s3://bucket/big" if scheme == "s3" else f"http://{server.address}/web/big"
    server.cuts = lambda request: request.method == "GET" and request.path.endswith("/big")
    result = cli("train" if kind == "text" else "convert", url, "-o", "out.tally")
    assert (result.status, f"cannot read {url}: " in result.err) == (1, True)
    assert not [*Path().glob("*out*"), *Path().glob("cache/*")]


@pytest.mark.parametrize(("size", "part"), [(100, None), (17 << 20, "2")])
def test_a_write_that_is_cut_off_leaves_the_earlier_file(server, size, part):
    server.store.pipe("bucket/out", b"earlier")
    server.cuts = lambda request: request.method == "PUT" and request.args.get("partNumber") == part
    with pytest.raises(tg.OutputError, match="cannot write s3://bucket/out: "), open_output("s3://bucket/out") as out:
        out.write(bytes(size))
    assert (server.store.cat("bucket/out"), list(Path("cache").iterdir())) == (b"earlier", [])


def test_a_run_that_fails_uploads_nothing(server, cli):
    Path("docs.jsonl").write_text('{"text": "a"}\n' * 10**5 + "cut")
    assert cli("filter", "model.tally", "docs.jsonl", "-o", "s3://bucket/kept.jsonl").status == 1
    assert not server.store.exists("bucket/kept.jsonl")


def test_credentials_reach_no_message_and_no_file(server, cli, model):
    server.files |= {"a.txt": TEXT, "bad.txt": b"\xff", "m.tally": saved(model)}

    def url(name):
        return f"http://me:hunter2@{server.address}/web/{name}?signature=hunter2"

    results = [cli("train", url("a.txt"), "-o", "m.arpa", "--lowercase"), cli("score", url("m.tally"), url("a.txt"))]
    assert [result.status for result in results] == [0, 0]
    server.cuts = lambda request: request.method == "GET" and request.path.endswith("a.txt")
    names = [url("missing"), url("bad.txt"), url("m.tally"), url("a.txt"), "s3://me:hunter2/x@bucket/a.txt"]
    results += [cli("train", name, "-o", "out.tally") for name in names]
    results += [cli("train", "corpus.txt", "-o", name) for name in (url("out"), names[-1])]
    assert all(result.status for result in results[2:])
    assert not [result for result in results if "hunter2" in result.out + result.err]
    files = [path for path in Path().rglob("*") if path.is_file()]
    assert not [path for path in files if b"hunter2" in bytes(path) + path.read_bytes()]


def test_a_tokeniser_from_a_hugging_face_repository(server):
    words = sorted({word for line in SENTENCES for word in line.split()})
    vocab = {word: number for number, word in enumerate(["[UNK]", *words])}
    model = {"type": "WordPiece", "vocab": vocab, "unk_token": "[UNK]"}
    model |= {"continuing_subword_prefix": "##", "max_input_chars_per_word": 100}
    settings = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    Path("tokenizer.json").write_text(json.dumps(settings))
    server.files["owner/name/resolve/main/tokenizer.json"] = Path("tokenizer.json").read_bytes()
    hub = {"HF_ENDPOINT": f"http://{server.address}/web", "HF_HOME": "hub", "HF_HUB_DISABLE_TELEMETRY": "1"}
    result = run_process(
        "train", "corpus.txt", "-n", 3, "--tokenize", "owner/name", "-o", "m.tally", env=os.environ | hub
    )
    assert result.returncode == 0, result.stderr
    assert Path("m.tally").read_bytes() == trained(SENTENCES, tokenize="tokenizer.json")
