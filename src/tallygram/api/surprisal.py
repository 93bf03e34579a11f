"""Surprisal for each word of some stimuli, as a table for pandas, Arrow or a notebook."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from itertools import pairwise
from typing import Any, cast

from tallygram.io.decoding import Decoding
from tallygram.io.extras import import_extra
from tallygram.runtime import parallel
from tallygram.runtime.display import DisplayTable, Report, shaded_html
from tallygram.runtime.errors import UsageError, quoted
from tallygram.scoring.model import Model
from tallygram.scoring.scored import DARKEST_BITS
from tallygram.scoring.surprisal.stimuli import scored_stimuli
from tallygram.scoring.surprisal.tabulating import SurprisalRows, Tabulator
from tallygram.text.corpus import Corpus, CorpusLike
from tallygram.text.sources.json_records import JsonText
from tallygram.text.spans import Spans

_SHOWN_SENTENCES = 50  # in a notebook, which keeps all that it shows
_LARGEST_EXACT_FLOAT = 2**53
_SERIES_COLUMN = "text of the series"  # a name that no level of an index is likely to have


@dataclass(frozen=True, repr=False)
class Surprisals(Report):
    """The table that `score --words` prints. `columns` has a list for each of its columns.

    A column whose name was empty or repeated has a key such as `Unnamed: 2` or `note.1`. `headings` maps each such key
    to the name that the column had, which `to_pandas` gives back.
    """

    columns: dict[str, list[Any]]
    headings: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, blocks: Iterable[SurprisalRows], tabulator: Tabulator) -> "Surprisals":
        own: dict[str, list[Any]] = {name: [] for name in tabulator.names}
        records: list[dict[str, Any]] = []
        headings: dict[str, str] = {}
        for rows in blocks:
            for name, column in rows.columns.items():
                own[name] += map(bytes.decode, column.texts()) if isinstance(column, Spans) else column.tolist()
            fields = [{name.key: JsonText.parsed(value) for name, value in each.items()} for each in rows.records]
            headings |= {key: heading for key, heading in set().union(*rows.records) if key != heading}
            records += [fields[place] if fields else {} for place in rows.record_of_row.tolist()]
        names = dict.fromkeys(name for record in records for name in record)
        own = {name: own[name] for name in tabulator.names_beside(bool(names))}
        return cls({name: [record.get(name) for record in records] for name in names} | own, headings)

    def __len__(self) -> int:
        return len(self.columns["position"])

    def __getitem__(self, name: str) -> list[Any]:
        return self.columns[name]

    def to_pandas(self) -> Any:
        try:
            pandas = import_module("pandas")
        except ImportError:
            raise UsageError("to_pandas needs the pandas package: pip install pandas") from None
        # pandas would turn whole numbers with gaps into floats, which lose the last digits of a long id.
        with_gaps = {
            key: pandas.Series(values, dtype=object)
            for key, values in self.columns.items()
            if _has_long_ids_and_gaps(values)
        }
        return pandas.DataFrame(self.columns | with_gaps).rename(columns=self.headings)

    def to_arrow(self) -> Any:
        pyarrow = import_extra("pyarrow", "parquet", "to_arrow")
        arrays = {}
        for name, values in self.columns.items():
            try:
                arrays[name] = pyarrow.array(values, from_pandas=True)
            except (pyarrow.ArrowException, OverflowError) as error:
                raise UsageError(f"Arrow has no type for the column {quoted(name)} ({error}); use to_pandas") from None
        return pyarrow.table(arrays)

    def tables(self) -> list[DisplayTable]:
        decimals = {place: 2 for place, name in enumerate(self.columns) if name in ("surprisal", "entropy")}
        return [DisplayTable("", list(self.columns), list(zip(*self.columns.values(), strict=True)), decimals=decimals)]

    def _repr_html_(self) -> str:
        texts = self["token" if "log_prob" in self.columns and "token" in self.columns else "word"]
        edges = [*(row for row, position in enumerate(self["position"]) if position == 1), len(self)]
        shown = pairwise(edges[: _SHOWN_SENTENCES + 1])
        lines = [shaded_html(texts[start:stop], self["surprisal"][start:stop], DARKEST_BITS) for start, stop in shown]
        more = len(edges) - 1 - len(lines)
        return "".join(lines) + f"<p>and {more:,} more</p>" * bool(more)

    def __repr__(self) -> str:
        return f"<Surprisals of {len(self):,} rows: {', '.join(self.columns)}>"


def _has_long_ids_and_gaps(values: list[Any]) -> bool:
    has_gaps = any(value is None for value in values)
    return has_gaps and any(isinstance(value, int) and abs(value) > _LARGEST_EXACT_FLOAT for value in values)


def _is_text_with_named_index(text: Any) -> bool:
    """Whether it is a pandas Series of sentences whose index has a name, and so belongs in the table."""
    if not (hasattr(type(text), "to_frame") and hasattr(type(text), "iloc")):
        return False
    return any(name is not None for name in text.index.names) and all(isinstance(each, str) for each in text.dropna())


def surprisal(
    model: Model,
    text: CorpusLike,
    *,
    field: str | Sequence[str] | None = None,
    group_by: str | Sequence[str] | None = None,
    delimiter: str | None = None,
    quoting: str | None = None,
    header_line: int | None = None,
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
        group_by: For a table with a word or a region in each row, the columns that tell its sentences apart.
            Neighbouring rows that agree in them are scored as one sentence, and each keeps its own columns.
        entropy: Whether to add the entropy of what comes next, after each word.
        tokens: Whether to give a row to each of the model's tokens, and not to each word.
        bos: Whether to start each sentence with `<s>`.
        eos: Whether to end each with `</s>`, which gets a row of its own.

    Returns:
        A table with a row for each word or token.
    """
    if not isinstance(model, Model):
        raise UsageError(f"surprisal takes a model, not {model!r:.60}; open a file with tg.load")
    tabulator = Tabulator(model, not tokens, entropy, bos)
    if field is None and _is_text_with_named_index(text):
        text, field = cast(Any, text).to_frame(_SERIES_COLUMN), _SERIES_COLUMN
    layout: dict[str, Any] = {"delimiter": delimiter, "quoting": quoting, "header_line": header_line}
    corpus = Corpus.of(text, Decoding(encoding, encoding_errors, field, split_sentences, ids, eos_id, **layout))
    with parallel.threads(threads):
        blocks = scored_stimuli(model, corpus, group_by, keep_records=True, bos=bos, eos=eos)
        return Surprisals.of(tabulator.each_block(blocks, lambda rows: rows), tabulator)
