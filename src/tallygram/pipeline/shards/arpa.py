"""Reading an ARPA file that does not fit into memory, by an external sort of each order.

Beside an order's listed rows go marks for the prefixes and suffixes of the order above. A mark with no row
becomes a row. A prefix's mark also says how many followers it has.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tallygram.formats.arpa_rows import ArpaRows
from tallygram.formats.arpa_syntax import Rows
from tallygram.ngrams.layout import ModelColumns
from tallygram.ngrams.segments import gather
from tallygram.ngrams.sort import sorting_passes
from tallygram.pipeline.shards.array_file import ArrayFile, writing
from tallygram.pipeline.shards.column_files import RowBlock, indexed, write_records
from tallygram.pipeline.shards.keys import KeyCode, Keys, is_last_of_its_kind, rows_between, splitters
from tallygram.pipeline.shards.scratch import Scratch
from tallygram.runtime import parallel, progress
from tallygram.runtime.arrays import Integers, Logs, WordIds
from tallygram.runtime.budget import Budget, spelling_bytes
from tallygram.runtime.parallel import blocks

RUN_ROWS = 4_000_000  # at most, so that no step holds up Ctrl-C
_DEFAULTS = {"log_prob": np.float32(np.nan), "log_backoff": np.float32(0), "sizes": np.int32(0), "listed": np.int32(0)}


@dataclass
class _Order:
    rows: list[Path] = field(default_factory=list)  # sorted runs, in the order of the file
    marks: list[Path] = field(default_factory=list)
    parts: list[ArrayFile] = field(default_factory=list)  # consecutive ranges of the result

    @property
    def size(self) -> int:
        return sum(part.length("keys") for part in self.parts)


class ExternalArpa:
    def __init__(self, arpa: ArpaRows, scratch: Scratch, budget: Budget) -> None:
        self._arpa, self._scratch = arpa, scratch
        self._code, self._top = KeyCode(len(arpa.vocabulary)), len(arpa.sizes)
        vocabulary = arpa.vocabulary
        self._room = budget.beside(spelling_bytes(len(vocabulary.text))).room(len(vocabulary), parallel.thread_count())
        key = self._top * self._code.width
        self._run_rows = max(1, min(RUN_ROWS, self._room // (16 * self._top + 4 * key + 50)))
        self._range_rows = max(1, min(RUN_ROWS // 4, self._room // (parallel.thread_count() * 2 * (3 * key + 70))))
        self._step = max(1, self._range_rows * self._run_rows // (8 * max(*arpa.sizes, self._run_rows)))
        self._orders = {order: _Order() for order in range(1, self._top + 1)}
        scratch.needed = sum(size * (4 * order * self._code.width + 50) for order, size in enumerate(arpa.sizes, 1))

    def read(self) -> ModelColumns:
        arpa, orders = self._arpa, range(2, self._top + 1)
        for order in orders:
            self._spill_section(order)
        arpa.read_end()
        with writing(path := self._scratch.folder / "rows-1") as out:
            out["keys"] = keys = self._code.pack([np.arange(len(arpa.vocabulary))])
            out["log_prob"], out["log_backoff"] = arpa.unigram_log_probs, arpa.unigram_log_backoffs
            out["samples"] = keys[:: self._step]
        self._orders[1].rows.append(path)

        with progress.stage("Sorting", sum(arpa.sizes)) as advance:
            repairs = [self._merge_order(order, advance) for order in range(self._top, 0, -1)]
        arpa.report(*np.sum(repairs, axis=0).tolist())
        for order in orders:
            self._fill_added_rows(order)
        records = [
            write_records(
                self._scratch.folder,
                order,
                self._blocks(order),
                self._orders[order + 1].size if order < self._top else None,
            )
            for order in self._orders
        ]
        return indexed(
            self._scratch.folder, arpa.vocabulary, records, self._room // 2, parallel.thread_count(), unk=arpa.unk
        )

    def _spill_section(self, order: int) -> None:
        waiting: list[Rows] = []
        for part in self._arpa.section(order):
            waiting.append(part)
            if sum(len(each.log_probs) for each in waiting) >= self._run_rows:
                self._spill(order, waiting)
        if waiting:
            self._spill(order, waiting)

    def _spill(self, order: int, waiting: list[Rows]) -> None:
        """Sorting goes from the last word to the first, so one pass before the end it has sorted the suffixes."""
        ngrams = np.concatenate([part.words for part in waiting])
        values = {
            name: np.concatenate([getattr(part, f"{name}s") for part in waiting])
            for name in ("log_prob", "log_backoff")
        }
        waiting.clear()
        name, sources = f"{order}-{len(self._orders[order].rows)}", np.arange(len(ngrams), dtype=np.int32)
        for place, items in sorting_passes(ngrams, sources, self._code.vocabulary_size):
            if place == 1:
                suffixes = self._keys(items.words[:, 1:])
                self._orders[order - 1].marks.append(
                    self._run(f"suffixes-{name}", suffixes[is_last_of_its_kind(suffixes)])
                )
                del suffixes
        del ngrams, sources
        sorted_values = {name: gather(column, items.values) for name, column in values.items()}
        self._orders[order].rows.append(self._run(f"rows-{name}", self._keys(items.words), **sorted_values))

    def _keys(self, ngrams: WordIds) -> Keys:
        parts = [ngrams[rows].T for rows in [slice(0), *blocks(len(ngrams), divisor=8)]]
        return np.concatenate(parallel.run(self._code.pack, parts))

    def _run(self, name: str, keys: Keys, **columns: Logs | Integers) -> Path:
        with writing(path := self._scratch.folder / name) as out:
            for column, array in {"keys": keys, "samples": keys[:: self._step], **columns}.items():
                out[column] = array
        return path

    def _merge_order(self, order: int, advance: progress.Advance) -> tuple[int, int]:
        """Returns the number of repeated rows, and of rows above whose prefix is missing."""
        this, repeated, orphans = self._orders[order], 0, 0
        runs = [ArrayFile(path) for path in this.marks + this.rows]
        samples = [run["samples"] for run in runs]
        if order > 1:  # a history's followers stay together
            samples = [self._code.prefixes(each) for each in samples]
        tasks = list(enumerate(splitters(samples, max(1, self._range_rows // self._step))))
        for part, marks in parallel.stream(lambda task: self._merge(order, runs, task[0], *task[1]), tasks):
            this.parts.append(part)
            if order > 1:
                self._orders[order - 1].marks += marks
            repeated, orphans = repeated + part.notes["repeated"], orphans + part.notes["orphans"]
            advance(part.length("keys"))
        for run in runs:
            run.path.unlink()
        return repeated, orphans

    def _merge(
        self, order: int, runs: list[ArrayFile], number: int, low: Keys | None, high: Keys | None
    ) -> tuple[ArrayFile, list[Path]]:
        slices = [(run, rows_between(run.mapped("keys"), low, high)) for run in runs]
        keys = np.concatenate(
            [np.empty(0, f"S{order * self._code.width}"), *(run.read("keys", rows) for run, rows in slices)]
        )
        ranking = np.argsort(keys, kind="stable")
        keys = keys.take(ranking)
        is_last = is_last_of_its_kind(keys)
        keys = keys[is_last]

        def column(name: str) -> np.ndarray:
            default = _DEFAULTS[name]
            parts = (
                run.read(name, rows) if name in run else np.full(rows.stop - rows.start, default)
                for run, rows in slices
            )
            return gather(np.concatenate([np.full(0, default), *parts]), ranking)

        def summed(values: Integers, ends: np.ndarray) -> Integers:
            sums: Integers = np.diff(np.cumsum(values, dtype=np.int32)[ends], prepend=np.int32(0))
            return sums

        all_log_probs = column("log_prob")
        log_prob = all_log_probs[is_last]
        is_added = np.isnan(log_prob)
        with writing(path := self._scratch.folder / f"part-{order}-{number}") as out:
            out["keys"], out["log_prob"], out["added"] = keys, log_prob, np.flatnonzero(is_added)
            out.notes["repeated"] = int(np.count_nonzero(~np.isnan(all_log_probs[~is_last])))
            out.notes["orphans"] = int(summed(column("listed"), is_last)[is_added].sum()) if is_added.any() else 0
            if order < self._top:
                out["log_backoff"], out["sizes"] = column("log_backoff")[is_last], summed(column("sizes"), is_last)
        if order == 1:
            return ArrayFile(path), []
        prefixes = self._code.prefixes(keys)
        ends = is_last_of_its_kind(prefixes)
        sizes, listed = summed(np.ones(len(keys), np.int32), ends), summed(~is_added, ends)
        marks = [self._run(f"prefixes-{order}-{number}", prefixes[ends], sizes=sizes, listed=listed)]
        if is_added.any():
            marks.append(self._run(f"added-{order}-{number}", np.unique(self._code.suffixes(keys[is_added]))))
        return ArrayFile(path), marks

    def _fill_added_rows(self, order: int) -> None:
        """Give them the probability of backing off, a batch at a time, with one pass over the order below."""
        parts = [part for part in self._orders[order].parts if part.length("added")]
        while parts:
            batch = [parts.pop(0)]
            while parts and sum(part.length("added") for part in [*batch, parts[0]]) <= self._range_rows:
                batch.append(parts.pop(0))
            keys = np.concatenate([part["keys"][part["added"]] for part in batch])
            values = self._look_up(order - 1, self._code.prefixes(keys), "log_backoff")
            values += self._look_up(order - 1, self._code.suffixes(keys), "log_prob")
            for part in batch:
                part.mapped("log_prob", "r+")[part["added"]], values = np.split(values, [part.length("added")])

    def _look_up(self, order: int, keys: Keys, name: str) -> Logs:
        ranking = np.argsort(keys, kind="stable")
        keys, values = keys[ranking], np.empty(len(keys), np.float32)
        for part in (part for part in self._orders[order].parts if part.length("keys")):
            first, last = part.read("keys", slice(0, 1)), part.read("keys", slice(-1, None))
            here = slice(int(keys.searchsorted(first)[0]), int(keys.searchsorted(last, "right")[0]))
            if here.start < here.stop:
                values[ranking[here]] = part[name][part["keys"].searchsorted(keys[here])]
        return values

    def _blocks(self, order: int) -> Iterator[RowBlock]:
        for part in self._orders[order].parts:
            for rows in blocks(part.length("keys")):
                word, log_prob = self._code.words_at(part.read("keys", rows), order - 1), part.read("log_prob", rows)
                if order == self._top:
                    yield word, log_prob, None, None
                else:
                    yield word, log_prob, part.read("log_backoff", rows), part.read("sizes", rows)
            part.path.unlink()
