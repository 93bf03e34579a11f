"""Where an output goes, when it is refused, and what a killed run leaves."""

import errno
import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest

import tallygram as tg
from tallygram.io.output import is_stream, open_output, scratch_parent
from tests.helpers import COMMAND, messages, saved
from tests.systems import not_on_windows, on_unix, symlink


def write(path, data=b"new\n"):
    with open_output(path) as out:
        out.write(data)


@not_on_windows("/dev")
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_standard_stream_by_name_appends_to_the_file_behind_it(folder, model, stream):
    Path("all.txt").write_bytes(b"earlier\n")
    with open("all.txt", "ab") as file:
        arguments = ["convert", "model.tally", "--format", "arpa", "-o", f"/dev/{stream}"]
        subprocess.run([*COMMAND, *arguments], check=True, **{stream: file})
    assert Path("all.txt").read_bytes() == b"earlier\n" + saved(model, "m.arpa")


@not_on_windows("/dev")
@pytest.mark.parametrize("pattern", ["/dev/fd/{}", "/proc/self/fd/{}", "/proc/thread-self/fd/{}", "link"])
def test_a_descriptor_by_name_is_written_where_it_stands(folder, monkeypatch, pattern):
    if pattern.startswith("/proc") and not os.path.isdir("/proc"):
        pytest.skip("this system has no /proc")
    monkeypatch.setenv("TMPDIR", "elsewhere")
    with open("all.txt", "wb", buffering=0) as file:
        symlink(f"/dev/fd/{file.fileno()}", "link")
        file.write(b"before\n")
        write(name := pattern.format(file.fileno()))
        file.write(b"after\n")
        assert (is_stream(name), scratch_parent(None, name)) == (True, Path("elsewhere"))
    assert Path("all.txt").read_bytes() == b"before\nnew\nafter\n"


@not_on_windows("/dev or mkfifo")
def test_what_is_a_stream(folder):
    os.mkfifo("pipe")
    symlink("corpus.txt", "link")
    assert all(map(is_stream, ["-", "/dev/null", "/dev/stdout", Path("pipe")]))
    assert not any(map(is_stream, ["corpus.txt", "link", "new.txt", "."]))


@not_on_windows("/dev")
def test_a_descriptor_that_cannot_be_written_is_refused(folder):
    with open("corpus.txt") as file, pytest.raises(tg.OutputError, match="open only for reading"):
        write(f"/dev/fd/{file.fileno()}")
    with pytest.raises(tg.OutputError, match="it is closed"):
        write("/dev/fd/999")


@pytest.mark.parametrize("name", ["-", *on_unix("/dev", "/dev/stdout")])
def test_a_closed_standard_output_is_refused(model, name):
    attribute = "stdout" if name == "-" else "__stdout__"
    with mock.patch.object(sys, attribute, None), pytest.raises(tg.OutputError, match="it is closed"):
        model.save(name)


def test_a_read_only_file_is_refused_even_to_root(cli):
    Path("kept").write_bytes(b"earlier")
    os.chmod("kept", 0o444)
    for command in (["train", "corpus.txt"], ["filter", "model.tally", "corpus.txt"]):
        result = cli(*command, "-o", "kept")
        assert (result.status, "kept: it is read-only" in result.err) == (1, True)
    os.chmod("kept", 0o644)
    with mock.patch("os.access", lambda path, _: path != "kept"), pytest.raises(tg.OutputError, match="read-only"):
        write("kept")  # as if it were another user's
    assert Path("kept").read_bytes() == b"earlier"


@pytest.mark.parametrize("output", ["loop", "loop/inside"])
@pytest.mark.parametrize("command", [["train"], ["filter", "model.tally"]])
def test_a_loop_of_links_is_one_clear_error(cli, command, output):
    symlink("loop", "loop")
    result = cli(*command, "corpus.txt", "-o", output)
    assert (result.status, result.err.count("\n"), "links form a loop" in result.err) == (1, 1, True)


def test_windows_cannot_replace_a_mapped_model(folder, model):
    refusal, before = PermissionError(errno.EACCES, "Access is denied"), set(os.listdir())
    refusal.winerror = 5
    with mock.patch("os.replace", side_effect=refusal), pytest.raises(tg.OutputError, match=r"in use.*loaded model"):
        model.save("model.tally")
    assert set(os.listdir()) == before


def start_writing(path):
    code = (
        "import sys; from tallygram.io.output import open_output\n"
        "with open_output(sys.argv[1]) as out: out.write(b'whole'); print(flush=True); sys.stdin.read()"
    )
    process = subprocess.Popen([sys.executable, "-c", code, path], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    process.stdout.readline()
    return process


def test_a_later_run_removes_the_partial_file_of_a_killed_run_and_not_of_a_live_one(tmp_path):
    with start_writing(tmp_path / "live"):
        of_live_run = set(tmp_path.iterdir())  # On Windows there is a marker too.
        (live,) = tmp_path.glob("*.partial")
        os.utime(live, (0, 0))
        with start_writing(tmp_path / "killed") as killed:
            killed.kill()
        assert len(set(tmp_path.iterdir()) - of_live_run) == 1
        write(tmp_path / "later")
        assert set(tmp_path.iterdir()) == {*of_live_run, tmp_path / "later"}
    assert (tmp_path / "live").read_bytes() == b"whole"


@pytest.mark.parametrize("has_locks", [True, *on_unix("flock", False)])
def test_an_old_partial_file_from_another_host_is_named_and_kept(tmp_path, monkeypatch, has_locks):
    old, recent = tmp_path / ".tallygram-old.partial", tmp_path / ".tallygram-recent.partial"
    old.touch()
    recent.touch()
    os.utime(old, (0, 0))
    if not has_locks:
        monkeypatch.setattr("fcntl.flock", mock.Mock(side_effect=OSError(errno.ENOLCK, "No locks available")))
    with messages() as found:
        write(tmp_path / "later")
    assert [str(old) in message for message in found] == [True]
    assert set(tmp_path.iterdir()) == {old, recent, tmp_path / "later"}
