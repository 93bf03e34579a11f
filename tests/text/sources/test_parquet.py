"""Reading Parquet in little memory: small batches, and pages that must fit the budget."""

import io

import pyarrow
import pyarrow.parquet
import pytest

import tallygram as tg
from tallygram.io.decoding import Decoding
from tallygram.text.sources.documents import Request
from tallygram.text.sources.parquet import parquet_documents
from tallygram.text.sources.parquet_pages import largest_page


@pytest.mark.parametrize("distinct", [1, 200])
def test_long_parquet_documents_come_a_few_at_a_time(folder, distinct):
    texts = ["a"] * 3000 + [f"{number % distinct} " + "word " * 20_000 for number in range(200)]
    pyarrow.parquet.write_table(pyarrow.table({"text": texts}), "docs.parquet")
    with open("docs.parquet", "rb") as raw:
        batches = [each.texts for each in parquet_documents(raw, "docs", Request(Decoding(field="text")))]
    assert [text for batch in batches for text in batch] == texts
    assert max(sum(map(len, batch)) for batch in batches) < 4_000_000


@pytest.mark.parametrize("use_dictionary", [False, True])
def test_a_page_that_cannot_fit_the_budget_is_refused(folder, use_dictionary):
    table = pyarrow.table({"text": [f"{number} " + "word " * 2000 for number in range(100)]})

    def count_documents(**options):
        pyarrow.parquet.write_table(table, "docs.parquet", use_dictionary=use_dictionary, **options)
        with open("docs.parquet", "rb") as raw:
            return sum(
                len(each.texts)
                for each in parquet_documents(raw, "docs", Request(Decoding(field="text"), longest_line=10**6 // 8))
            )

    assert count_documents(write_batch_size=4, data_page_size=10**5, dictionary_pagesize_limit=10**5) == 100
    with pytest.raises(tg.InputError, match=r"a Parquet page of .* Raise memory="):
        count_documents()


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("has_checksums", [False, True])
def test_the_largest_page_is_found_behind_smaller_ones(version, has_checksums):
    file = io.BytesIO()
    schema = pyarrow.schema([pyarrow.field("text", pyarrow.string(), nullable=False)])
    table = pyarrow.table({"text": ["a" * 300, "b" * 500, "c" * 70_000, "d" * 200]}, schema)
    one_row_a_page = {"write_batch_size": 1, "data_page_size": 1, "use_dictionary": False}
    pyarrow.parquet.write_table(
        table, file, data_page_version=version, write_page_checksum=has_checksums, **one_row_a_page
    )
    chunk = pyarrow.parquet.read_metadata(file).row_group(0).column(0)
    assert largest_page(file, chunk) == 4 + 70_000  # A string is stored after its length.
    with pytest.raises(OSError, match="header of a page"):
        largest_page(io.BytesIO(file.getvalue()[:12]), chunk)
