"""Surprisal for each word of some stimuli, as a table for pandas, Arrow or a notebook."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from itertools import pairwise
from typing import Any

from tallygram.io.decoding import Decoding
from tallygram.io.extras import import_extra
from tallygram.runtime import parallel
from tallygram.runtime.display import Report, Table, shaded_html
from tallygram.runtime.errors import UsageError
from tallygram.scoring.model import Model
from tallygram.scoring.scored import DARKEST_BITS
from tallygram.scoring.surprisal import SurprisalRows, Tabulator
from tallygram.text.corpus import Corpus, CorpusLike
from tallygram.text.record_corpus import RecordCorpus
from tallygram.text.sources.json_records import JsonText
from tallygram.text.spans import Spans

_SHOWN_SENTENCES = 50  # in a notebook, which keeps all that it shows


@dataclass(frozen=True, repr=False)
class Surprisals(Report):
    """The table that `score --words` prints. `columns` has a list for each of its columns."""

    columns: dict[str, list[Any]]

    @classmethod
    def of(cls, blocks: Iterable[SurprisalRows], tabulator: Tabulator) -> "Surprisals":
        own: dict[str, list[Any]] = {name: [] for name in tabulator.names}
        records: list[dict[str, Any]] = []
        for rows in blocks:
            for name, column in rows.columns.items():
                own[name] += map(bytes.decode, column.texts()) if isinstance(column, Spans) else column.tolist()
            fields = [{name: JsonText.parsed(value) for name, value in each.items()} for each in rows.records]
            records += [fields[place] if fields else {} for place in rows.record_of_row.tolist()]
        names = dict.fromkeys(name for record in records for name in record)
        own = {name: own[name] for name in tabulator.names_beside(bool(names))}
        return cls({name: [record.get(name) for record in records] for name in names} | own)

    def __len__(self) -> int:
        return len(self.columns["position"])

    def __getitem__(self, name: str) -> list[Any]:
        return self.columns[name]

    def to_pandas(self) -> Any:
        try:
            pandas = import_module("pandas")
        except ImportError:
            raise UsageError("to_pandas needs the pandas package: pip install pandas") from None
        return pandas.DataFrame(self.columns)

    def to_arrow(self) -> Any:
        pyarrow = import_extra("pyarrow", "parquet", "to_arrow")
        return pyarrow.table({name: pyarrow.array(values, from_pandas=True) for name, values in self.columns.items()})

    def tables(self) -> list[Table]:
        decimals = {place: 2 for place, name in enumerate(self.columns) if name in ("surprisal", "entropy")}
        return [Table("", list(self.columns), list(zip(*self.columns.values(), strict=True)), decimals=decimals)]

    def _repr_html_(self) -> str:
        texts = self["token" if "log_prob" in self.columns and "token" in self.columns else "word"]
        edges = [*(row for row, position in enumerate(self["position"]) if position == 1), len(self)]
        shown = pairwise(edges[: _SHOWN_SENTENCES + 1])
        lines = [shaded_html(texts[start:stop], self["surprisal"][start:stop], DARKEST_BITS) for start, stop in shown]
        more = len(edges) - 1 - len(lines)
        return "".join(lines) + f"<p>and {more:,} more</p>" * bool(more)

    def __repr__(self) -> str:
        return f"<Surprisals of {len(self):,} rows: {', '.join(self.columns)}>"


def surprisal(
    model: Model,
    text: CorpusLike,
    *,
    field: str | None = None,
    entropy: bool = False,
    tokens: bool = False,
    bos: bool = True,
    eos: bool = True,
    split_sentences: bool | str = False,
    ids: str | None = None,
    eos_id: int | None = None,
    encoding: str = "utf-8",
    encoding_errors: str = "strict",
    threads: int | None = None,
) -> Surprisals:
    """The surprisal in bits of each word as it was typed, beside the other columns of its record.

    The options that are not listed here are as `count` takes them.

    Args:
        model: From `train` or `load`.
        text: A list of sentences, a path, or a table or a list of records.
        field: The column of the records that holds the text.
        entropy: Whether to add the entropy of what comes next, after each word.
        tokens: Whether to give a row to each of the model's tokens, and not to each word.
        bos: Whether to start each sentence with `<s>`.
        eos: Whether to end each with `</s>`, which gets a row of its own.
    """
    if not isinstance(model, Model):
        raise UsageError(f"surprisal takes a model, not {model!r:.60}; open a file with tg.load")
    tabulator = Tabulator(model, not tokens, entropy, bos)
    corpus = Corpus.of(text, Decoding(encoding, encoding_errors, field, split_sentences, ids, eos_id))
    with parallel.threads(threads):
        blocks = model.scored_blocks(RecordCorpus(**vars(corpus)), bos, eos)
        return Surprisals.of(tabulator.each_block(blocks, lambda rows: rows), tabulator)
