"""The name that a worker gets for a file leads to that file from any process."""

import os
import sys
from pathlib import Path

import pytest

from tallygram.pipeline.worker_paths import worker_paths

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs symbolic links and /dev/fd")


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data/2026").mkdir(parents=True)
    Path("data/blob").write_text("some text")
    Path("latest").symlink_to("data/2026")
    return tmp_path.resolve()


def test_folders_are_resolved_as_the_system_resolves_them(root):
    names = worker_paths(["a.txt", "latest/a.txt", "latest/../blob", "latest/"])
    assert names == [f"{root}/a.txt", f"{root}/data/2026/a.txt", f"{root}/data/blob", f"{root}/data/2026/"]


def test_a_link_to_a_file_keeps_its_name(root):
    Path("table.csv").symlink_to("data/blob")
    assert worker_paths(["table.csv"]) == [f"{root}/table.csv"]


def test_an_open_file_gets_the_name_of_the_file_behind_it(root):
    with open("data/blob") as file:
        os.symlink(f"/dev/fd/{file.fileno()}", "input")
        assert worker_paths([f"/dev/fd/{file.fileno()}", "input"]) == [f"{root}/data/blob"] * 2


def test_a_url_is_unchanged():
    assert worker_paths(["s3://bucket/a.txt"]) == ["s3://bucket/a.txt"]
