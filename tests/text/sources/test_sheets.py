"""Workbooks with several sheets: none is dropped in silence, and their columns are matched by name."""

from pathlib import Path

import openpyxl
import pytest

import tallygram as tg


def write_sheets(hidden=(), **rows_by_title):
    book = openpyxl.Workbook()  # Its first sheet stays empty.
    for title, rows in rows_by_title.items():
        sheet = book.create_sheet(title)
        sheet.sheet_state = "hidden" if title in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save("a.xlsx")
    return "a.xlsx"


@pytest.mark.parametrize("fields", [["title", "text"], ["text", "title"]])
def test_a_sheet_with_only_some_of_the_fields_is_an_error(folder, fields):
    name = write_sheets(Full=[["title", "text"], ["a", "b"]], Half=[["id", "text"], ["1", "c"]])
    with pytest.raises(tg.InputError, match="the sheet 'Half' has the column 'text', but not 'title'"):
        tg.count(name, 1, field=fields)


def test_a_visible_sheet_with_data_but_no_text_column_gets_a_warning(folder):
    other = [["id", "texts"], ["2", "dog"]]
    name = write_sheets(hidden=["Hidden"], Typo=other, Good=[["id", "text"], ["1", "cat"]], Hidden=other)
    with pytest.warns(tg.TallygramWarning, match=r"sheet 'Typo' has no column 'text' \(it has 'id', 'texts'\)") as seen:
        counts = tg.count(name, 1, field="text")
    assert (len(seen), counts["cat"], "dog" in counts.vocabulary) == (1, 1, False)


@pytest.mark.parametrize("second", [[["text", "id"], ["a dog", "2"]], [["id ", "Text"], ["2", "a dog"]]])
def test_filter_matches_the_columns_of_sheets_by_name(cli, second):
    name = write_sheets(One=[["id", "text"], ["1", "the cat"]], Two=second)
    assert cli("filter", "model.tally", name, "--no-scores", "-o", "kept.csv").status == 0
    assert Path("kept.csv").read_text() == "id,text\n1,the cat\n2,a dog\n"


def test_filter_matches_the_columns_of_files_by_name(cli):
    Path("a.csv").write_text("id,text\n1,the cat\n")
    Path("b.csv").write_text("text,id\na dog,2\n")
    assert cli("filter", "model.tally", "a.csv", "b.csv", "--no-scores").out == "id,text\n1,the cat\n2,a dog\n"


@pytest.mark.parametrize("header", [["text", "n"], ["text", "id", "n"], ["id", "id", "text"], ["text"]])
def test_filter_names_the_sheets_whose_columns_differ(cli, header):
    name = write_sheets(One=[["id", "text"], ["1", "the cat"]], Two=[header, ["a dog"] * len(header)])
    result = cli("filter", "model.tally", name, "-o", "kept.csv")
    assert (result.status, Path("kept.csv").exists()) == (2, False)
    assert "the sheet 'One' of a.xlsx has the columns 'id', 'text', but the sheet 'Two' of a.xlsx has" in result.err
