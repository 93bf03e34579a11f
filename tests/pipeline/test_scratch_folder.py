"""Scratch folders: on unusual file systems, beside other runs, and after a run has stopped."""

import errno
import os
import subprocess
import sys
from contextlib import nullcontext, suppress
from pathlib import Path

import pytest

import tallygram as tg
from tallygram.pipeline import scratch_folder
from tallygram.pipeline.scratch_folder import open_scratch, warn_of_leftovers
from tests.helpers import messages, saved, sharded, trained, zipf_sentences
from tests.systems import ON_WINDOWS, on_unix, symlink

TEXT = zipf_sentences(1500, words=3000)


@pytest.fixture(
    params=[
        "ordinary",
        *on_unix("modes or user ids", "no modes", "another owner"),
        *on_unix("flock", "ENOSYS", "ENOLCK", "EOPNOTSUPP"),
    ]
)
def parent(request, tmp_path, monkeypatch):
    """A folder on a file system that may not keep modes or owners, or that refuses locks with some error."""
    if request.param == "no modes":
        mkdir = os.mkdir
        monkeypatch.setattr(os, "mkdir", lambda path, *_: (mkdir(path), os.chmod(path, 0o777)))
    elif request.param == "another owner":
        monkeypatch.setattr(os, "getuid", lambda: tmp_path.stat().st_uid + 1)
    elif request.param != "ordinary":

        def refuse(*_):
            raise OSError(getattr(errno, request.param), "no locks here")

        monkeypatch.setattr("fcntl.flock", refuse)
    return tmp_path


def stopped_run(parent, identity, stop=KeyboardInterrupt):
    with messages() as said, suppress(KeyboardInterrupt, SystemExit), open_scratch(parent, identity) as scratch:
        (scratch.folder / "shard").write_bytes(bytes(3_000_000))
        scratch.is_resumable = True
        raise stop
    assert f"kept in {scratch.folder}" in said[-1]
    return scratch.folder


def leftovers(parent):
    with messages() as said:
        warn_of_leftovers(parent)
    return said


def test_training_works_and_leaves_nothing(parent):
    with sharded(2000):
        content = trained(TEXT, temp_dir=parent)
    assert (content, list(parent.iterdir())) == (trained(TEXT), [])


def test_a_stopped_run_is_named_and_resumes(parent):
    folder = stopped_run(parent, "a")
    [message] = leftovers(parent)
    assert f"a stopped run left 3 MB in {folder}" in message
    with messages(), open_scratch(parent, "b") as other:
        assert other.folder != folder
    with open_scratch(parent, "a") as again:
        assert (again.folder / "shard").exists()
    assert not list(parent.iterdir())


def test_a_run_that_is_going_keeps_its_folder(parent):
    with messages() as said, open_scratch(parent, "a") as first:
        with open_scratch(parent, "a") as second:  # before the first has written anything
            assert second.folder != first.folder
        (first.folder / "shard").touch()
        with open_scratch(parent, "a") as third:
            assert third.folder != first.folder
        warn_of_leftovers(parent)
        assert (first.folder / "shard").exists()
        assert bool(said) == (first.folder / "lock-marker").exists()
    assert all("no telling whether it is still going" in message for message in said)


def test_the_second_of_two_runs_resumes_too(tmp_path):
    with open_scratch(tmp_path, "a"):
        folder = stopped_run(tmp_path, "a")
    with open_scratch(tmp_path, "a") as again:
        assert again.folder == folder


def test_a_killed_run_is_named(tmp_path):
    code = (
        "import os, pathlib; from tallygram.pipeline.scratch_folder import open_scratch\n"
        "with open_scratch(pathlib.Path(), 'a') as s: (s.folder / 'shard').touch(); os.kill(os.getpid(), 9)"
    )
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path)
    [folder], [message] = tmp_path.iterdir(), leftovers(tmp_path)
    assert f"a stopped run left 1 MB in {folder}" in message


@pytest.mark.parametrize("kind", [*on_unix("modes or user ids", "another user's", "open to others"), "a link"])
def test_a_folder_that_is_not_ours_alone_is_left_as_it_is(tmp_path, monkeypatch, kind):
    folder = stopped_run(tmp_path, "a")
    if kind == "another user's":
        monkeypatch.setattr(os, "getuid", lambda: folder.stat().st_uid + 1)
    elif kind == "open to others":
        folder.chmod(0o777)
    else:
        symlink(folder.rename(tmp_path / "elsewhere"), folder)
    with open_scratch(tmp_path, "a") as scratch:
        assert scratch.folder != folder
    assert (leftovers(tmp_path), (folder / "shard").exists()) == ([], True)


def test_a_hang_up_keeps_finished_shards_though_no_one_can_be_told(tmp_path, monkeypatch):
    def closed_terminal(_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    folder = stopped_run(tmp_path, "a", SystemExit(129))
    monkeypatch.setattr(scratch_folder, "warn", closed_terminal)
    for is_resumable in (True, False):
        with suppress(SystemExit), open_scratch(tmp_path, "a") as scratch:
            scratch.is_resumable = is_resumable
            sys.exit(129)
        assert folder.exists() == is_resumable


@pytest.fixture
def windows(monkeypatch):
    """A file that is open or mapped cannot be deleted, and a temporary file keeps its folder from being removed."""
    if ON_WINDOWS:
        return
    if not os.path.exists("/proc/self/maps"):
        pytest.skip("the mock finds the open files in /proc")

    def in_use():
        names = [line.split(maxsplit=5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
        names += [os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()]
        return [Path(name.removesuffix(" (deleted)")) for name in names]

    def refusing(remove):
        def checked(path, *, dir_fd=None):
            whole = Path(os.path.realpath(path if dir_fd is None else f"/proc/self/fd/{dir_fd}/{path}"))
            if any(whole == used.parent or (whole == used and whole.is_file()) for used in in_use()):
                raise PermissionError(errno.EACCES, "the file is being used by another process", path)
            remove(path, dir_fd=dir_fd)

        return checked

    monkeypatch.setattr(os, "unlink", refusing(os.unlink))
    monkeypatch.setattr(os, "rmdir", refusing(os.rmdir))


@pytest.mark.parametrize("job", ["train", "prune", "convert"])
def test_nothing_stays_where_mapped_files_cannot_be_deleted(tmp_path, request, job):
    tg.train(TEXT, 3).save(arpa := tmp_path / "model.arpa")
    (parent := tmp_path / "scratch").mkdir()

    def make():
        if job == "convert":
            return tg.load(arpa, temp_dir=parent)
        return tg.train(TEXT, 3, temp_dir=parent, max_ngrams=3000 if job == "prune" else None)

    expected = saved(make())
    request.getfixturevalue("windows")
    with sharded(4000):
        model = make()
    assert saved(model) == expected
    if ON_WINDOWS:  # There a temporary file keeps its name until it is unmapped.
        model.close()
    assert list(parent.iterdir()) == []


def test_nothing_stays_after_a_refusal_where_mapped_files_cannot_be_deleted(tmp_path, monkeypatch, windows):
    def refuse_while_reading(_, read_word_lists, *__):
        for _ in read_word_lists():
            raise tg.UsageError("the budget is too small")

    monkeypatch.setattr("tallygram.text.vocabulary_rules.VocabularyRules.choose", refuse_while_reading)
    with sharded(4000), pytest.raises(tg.UsageError, match="too small"):
        tg.train(TEXT, 3, temp_dir=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_files_that_cannot_be_deleted_are_named(tmp_path, windows):
    with messages() as said, open_scratch(tmp_path, "a") as scratch:
        held = (scratch.folder / "shard").open("wb")
    held.close()
    assert said == [f"could not remove 1 MB of scratch files: delete {scratch.folder}"]


@pytest.mark.parametrize("path", [nullcontext, lambda: sharded(4000)], ids=["in memory", "in shards"])
def test_training_names_what_a_run_with_other_options_left(tmp_path, path):
    folder = stopped_run(tmp_path, "other options")
    with path(), messages() as said:
        tg.train(TEXT, 3, temp_dir=tmp_path)
    assert [f"left 3 MB in {folder}" in message for message in said] == [True]
    assert (folder / "shard").exists()
