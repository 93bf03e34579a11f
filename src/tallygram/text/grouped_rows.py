"""Tables that give a sentence in several rows, with one word or one region of it in each."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from tallygram.runtime.errors import InputError, UsageError, option, quoted
from tallygram.text.blocks import Block, plain_value
from tallygram.text.record_corpus import RecordBlock, RecordCorpus
from tallygram.text.sources.documents import list_fields, matching_places, value_at
from tallygram.text.sources.json_records import JsonText
from tallygram.text.spans import Places, split_block
from tallygram.text.tokenizing.sentences import SentenceSplitter
from tallygram.text.tokenizing.tokenizer import Tokenizer

Cells: TypeAlias = list[tuple[str, Any]]  # the names and values of a record's fields, without its text


class _Row(NamedTuple):
    words: list[bytes]
    cells: Cells


_Run: TypeAlias = list[_Row]  # neighbouring rows that agree in the columns to group by


@dataclass(frozen=True, kw_only=True)
class GroupBlock(Block):
    """A block in which each document is the text of one run of rows."""

    runs: Sequence[_Run]

    def other_cells(self) -> list[Cells]:
        return [row.cells for run in self.runs for row in run]

    def record_of_word(self) -> Places:
        """For each word that `split_block` finds, the index of its row. A `</s>` belongs to the word before it.

        Words are located by their offsets in the text without spaces, since finding sentences may cut a word in two.
        """
        assert self.document_starts is not None
        words, line_edges = split_block(self)
        end_markers = line_edges[1:] - 1
        lengths = words.stops - words.starts
        lengths[end_markers] = 0
        offsets = np.cumsum(lengths) - lengths
        offsets[end_markers] -= 1
        row_ends = np.cumsum([sum(map(len, row.words)) for run in self.runs for row in run])
        # The </s> of a run with no word has no word before it, and takes the first row of that run.
        first_rows = np.cumsum([0, *map(len, self.runs[:-1])])
        words_per_run = np.diff(line_edges[self.document_starts], append=len(lengths))
        rows: Places = np.maximum(row_ends.searchsorted(offsets, "right"), np.repeat(first_rows, words_per_run))
        return rows


@dataclass(frozen=True)
class GroupedCorpus(RecordCorpus):
    """Records whose texts are joined with spaces for as long as the columns `group_by` keep their values."""

    group_by: Sequence[str] = ()

    def blocks(self, tokenizer: Tokenizer, line_by_line: bool = False) -> Iterator[Block]:
        if not self.decoding.field:
            raise UsageError(
                f"{option('group_by')} joins the rows of a table, so name its column of words with {option('field')}"
            )
        splitter = SentenceSplitter(self.decoding.language) if self.decoding.language else None
        unsplit = replace(self, decoding=replace(self.decoding, split_sentences=False))
        sources = cast(Iterable[RecordCorpus], unsplit.each_file()) if self.paths else [unsplit]
        for source in sources:  # a run ends where its file ends
            for runs in self._finished_runs(RecordCorpus.blocks(source, tokenizer, line_by_line)):
                texts = [b" ".join(chain.from_iterable(row.words for row in run)).decode() for run in runs]
                block = Block.of_documents(list(map(splitter.document, texts)) if splitter else texts)
                yield GroupBlock(**vars(block), runs=runs)

    def _finished_runs(self, blocks: Iterable[Block]) -> Iterator[list[_Run]]:
        """The runs that each block of one source completes. A run may go on through any number of blocks."""
        runs: list[_Run] = []
        last_key, number = None, 0
        for block in blocks:
            if not isinstance(block, RecordBlock):
                raise UsageError(f"{option('group_by')} joins the rows of a table, but some of the text has no columns")
            for text, cells in zip(block.documents.texts, block.other_cells(), strict=True):
                number += 1
                if not text.strip() and not any(str(plain_value(value)).strip() for _, value in cells):
                    continue  # a blank row, as a spreadsheet may have between sentences
                try:
                    key = [_group_value(cells, name) for name in self.group_by]
                except ValueError as error:
                    raise InputError(f"{block.documents.name}, record {number}: {error}") from None
                if key != last_key:
                    runs.append([])
                    last_key = key
                runs[-1].append(_Row(text.encode().split(), cells))
            if len(runs) > 1:
                yield runs[:-1]
                runs = runs[-1:]
        if runs:
            yield runs


def _group_value(cells: Cells, name: str) -> str:
    """A record's value in one column, as text. A ValueError says why it has none."""
    names = [each for each, _ in cells]
    places = matching_places(names, name)
    if len(places) > 1:
        raise ValueError(f"it has {len(places)} columns named {quoted(name)} to group by; rename all but one")
    try:
        value = cells[places[0]][1] if places else value_at({key: JsonText.parsed(each) for key, each in cells}, name)
    except ValueError:
        raise ValueError(
            f"it has no column {quoted(name)} for {option('group_by')}. "
            f"Beside its text it has {list_fields(names) or 'none'}"
        ) from None
    if not (text := str(plain_value(value)).strip()):
        raise ValueError(
            f"its column {quoted(name)} is empty, so {option('group_by')} cannot tell which sentence it is in. "
            "Fill that column in every row; merged cells fill only their first"
        )
    return text
