"""Workbooks that follow the standard, but not Excel's habits."""

import io
import zipfile

import pytest

import tallygram as tg
from tests.helpers import SENTENCES, client, trained


def write_workbook(old, new):
    """Write the sentences as book.xlsx, with some text replaced in the name and content of each of its parts."""
    book = client("openpyxl").Workbook()
    for line in ["text", *SENTENCES]:
        book.active.append([line])
    book.save(usual := io.BytesIO())
    with zipfile.ZipFile(usual) as source, zipfile.ZipFile("book.xlsx", "w") as target:
        for name in source.namelist():
            target.writestr(name.replace(old, new), source.read(name).decode().replace(old, new))
    return "book.xlsx"


@pytest.mark.parametrize("place", ["book/", ""])
def test_the_parts_may_be_in_any_folder(folder, place):
    assert trained(write_workbook("xl/", place), field="text") == trained(SENTENCES)


def test_a_strict_workbook_is_named_as_such(folder):
    name = write_workbook(
        "schemas.openxmlformats.org/spreadsheetml/2006/main", "purl.oclc.org/ooxml/spreadsheetml/main"
    )
    with pytest.raises(tg.InputError, match="Strict Open XML"):
        tg.count(name, field="text")
