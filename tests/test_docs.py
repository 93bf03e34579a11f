import doctest
from pathlib import Path

import pytest
from helpers import messages

PAGES = [page for page in sorted(Path(__file__).parents[1].glob("docs/*.md")) if ">>>" in page.read_text("utf-8")]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with messages():
        result = doctest.testfile(str(page), module_relative=False, encoding="utf-8")
    assert result.attempted
    assert not result.failed
