"""Filling one of KenLM's hash tables, one window at a time, with the same result as if it were filled whole.

A *window* is a range of slots, and its *pile* is the keys whose homes are in that range. Keys are inserted in the
sequence of their rows, as KenLM inserts them. A key that finds no free slot before the end of its window is *carried*
into the next window, where it is inserted in its turn among that window's own keys. The last window carries keys into
the first.

If the piles fit in memory, the windows are filled on all threads. Each thread then has to guess which keys are carried
into its window. The guess is checked once the window before is done, and a window is filled again if it was wrong.

An *entry* is a key's home slot, the key, its values and its row number. Entries are passed as those four arrays.
"""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.kenlm_binary._tables import count_by_window, deal_by_window, home_slots, insert
from tallygram.ngrams.storage.columns import computed, row_numbers
from tallygram.ngrams.storage.scattered import Arrays, Piles, even_windows
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Integers, integer_type
from tallygram.runtime.parallel import blocks

_LEAST_WINDOWS = 12  # The last few windows are filled twice, so they should be a small fraction of the table.
_MOST_WINDOWS = 256  # Windows in memory grow to keep their number near this, since dealing to more piles is slower.
_GUESSED_SLOTS = 1024  # The slots at the end of a window that are filled to guess which keys it carries on.


def table_windows(
    keys: Column, values: Column, size: int, kind: np.dtype[Any], store: Store
) -> Iterator[NDArray[np.void]]:
    """Yield a hash table of `size` slots of the dtype `kind`, filled with the keys and values, in consecutive windows.

    `values` has one item of 4 or 8 bytes for each key.
    """
    if not len(keys):
        yield np.zeros(size, kind)
        return
    piles: _AnyPiles
    pile_bytes = len(keys) * (kind.itemsize + np.dtype(integer_type(len(keys))).itemsize)
    window_bytes = min(size, (parallel.most_in_flight() + 1) << _window_bits(size)) * kind.itemsize
    if pile_bytes + window_bytes <= store.working_bytes:
        piles = _PilesInMemory(keys, values, size)
        filled_ahead = parallel.stream(partial(_fill_with_guess, piles, kind), range(1, len(piles.windows)))
    else:
        windows = even_windows(size, min(store.working_bytes // 2 // kind.itemsize, size // _LEAST_WINDOWS))
        homes = computed(lambda keys: home_slots(keys, size).astype(integer_type(size)), keys)
        piles = Piles(windows, [homes, keys, values, row_numbers(len(keys))], store)
        filled_ahead = iter([])
    del keys, values
    # The last windows are filled once as a trial, only to learn which keys they carry into the first.
    carried: list[Arrays] = []
    for number in range(_start_of_trial_fill(piles), len(piles.windows)):
        carried = _fill_window(piles, number, carried, kind).carried_on
    for number in range(len(piles.windows)):
        window = next(filled_ahead, None) if number else None
        if window is None or _rows_of(window.carried_in) != _rows_of(carried):
            window = _fill_window(piles, number, carried, kind)
        carried = window.carried_on
        yield window.slots
        del window  # Free this window before the next one is filled.


class _PilesInMemory:
    """The entries of a table, sorted in memory into one pile for each window, on all threads.

    This class can stand in for `Piles`, since it has the same `windows`, `sizes` and `blocks`. Unlike `Piles`, it may
    be read from any thread.
    """

    def __init__(self, keys: Column, values: Column, size: int) -> None:
        window_bits = _window_bits(size)
        step = 1 << window_bits
        self.windows = [slice(first, min(first + step, size)) for first in range(0, size, step)]
        self._table_size = size
        self._keys = np.empty(len(keys), np.uint64)
        self._values = np.empty(len(keys), values[:1].dtype)
        self._rows = np.empty(len(keys), integer_type(len(keys)))
        # A stripe is a run of rows that one thread deals. In each pile it has a range of its own, after the earlier
        # stripes' ranges, so the pile stays in the sequence of the rows.
        stripes = [blocks(rows.stop, rows.start) for rows in even_windows(len(keys), _stripe_rows(len(keys)))]
        counts = np.zeros((len(stripes), len(self.windows)), np.int64)
        parallel.run_lanes(lambda stripe, rows: count_by_window(keys[rows], size, window_bits, counts[stripe]), stripes)
        self.sizes: Integers = counts.sum(axis=0)
        self._starts = np.cumsum(self.sizes) - self.sizes
        cursors = self._starts + np.cumsum(counts, axis=0) - counts
        out = self._keys, _as_cells(self._values), self._rows

        def deal(stripe: int, rows: slice) -> None:
            deal_by_window(keys[rows], _as_cells(values[rows]), rows.start, size, window_bits, cursors[stripe], *out)

        parallel.run_lanes(deal, stripes)

    def blocks(self, number: int) -> Iterator[Arrays]:
        """Yield the entries of the window with this number, in blocks. Their homes count from the window's start."""
        start = int(self._starts[number])
        for block in blocks(start + int(self.sizes[number]), start):
            homes = home_slots(self._keys[block], self._table_size)
            homes -= self.windows[number].start
            yield [homes, self._keys[block], self._values[block], self._rows[block]]
            parallel.between_blocks()


_AnyPiles: TypeAlias = Piles | _PilesInMemory


def _window_bits(size: int) -> int:
    """Return the base-2 logarithm of the number of slots in a window, for a table of `size` slots.

    This window size is used when the piles are in memory.
    """
    return max(parallel.BLOCK_ROWS, size // _MOST_WINDOWS).bit_length() - 1


def _stripe_rows(rows: int) -> int:
    """Return the length of a *stripe*, the consecutive rows that one thread sorts into piles.

    The rows are divided equally among the threads, but the result is never less than one block.
    """
    return max(parallel.BLOCK_ROWS, -(-rows // parallel.thread_count()))


class _FilledWindow(NamedTuple):
    """The slots of a window, with the entries that were carried into it and the entries that it carries on."""

    slots: NDArray[np.void]
    carried_in: list[Arrays]
    carried_on: list[Arrays]


def _rows_of(carried: list[Arrays]) -> list[int]:
    """Return the row numbers of some carried entries, which identify them."""
    return [row for entries in carried for row in entries[-1].tolist()]


def _fill_with_guess(piles: _PilesInMemory, kind: np.dtype[Any], number: int) -> _FilledWindow:
    """Fill a window, using a guess at which keys the previous window carries into it.

    The guess comes from filling only the last slots of the previous window. No key is carried past an empty slot, so
    the guess is right unless all of those slots are full.
    """
    before = piles.windows[number - 1]
    length = min(_GUESSED_SLOTS, before.stop - before.start)
    first = before.stop - before.start - length
    near_end = []
    for homes, *others in piles.blocks(number - 1):
        if len(indexes := np.flatnonzero(homes >= first)):
            near_end.append([homes[indexes] - first, *(column[indexes] for column in others)])
    return _fill_window(piles, number, _insert_all(np.zeros(length, kind), near_end), kind)


def _start_of_trial_fill(piles: _AnyPiles) -> int:
    """Return the index of the window at which to start a trial fill of the table.

    A trial fill runs from that window to the table's end, to learn which keys the last window carries into the first.
    It can skip the windows that cannot affect the answer.

    If any window has more keys than slots, the trial starts at window 0. Otherwise the keys that are carried into a
    window never outnumber the largest pile. So the trial starts as late as it can while still covering more spare slots
    than the largest pile has keys. One of those slots must stay empty, and no key is carried past an empty slot, so the
    earlier windows cannot change the answer.
    """
    spare = np.array([window.stop - window.start for window in piles.windows]) - piles.sizes
    if spare.min() < 0:
        return 0
    return max(0, len(spare) - 1 - int(np.cumsum(spare[::-1]).searchsorted(piles.sizes.max(), "right")))


def _fill_window(piles: _AnyPiles, number: int, carried: list[Arrays], kind: np.dtype[Any]) -> _FilledWindow:
    """Fill one window with its own entries and the `carried` ones."""
    window = piles.windows[number]
    slots = np.zeros(window.stop - window.start, kind)
    return _FilledWindow(slots, carried, _insert_all(slots, _merged(piles.blocks(number), carried)))


def _merged(own: Iterator[Arrays], carried: list[Arrays]) -> Iterator[Arrays]:
    """Yield a window's own entries and those carried into it, in blocks, merged in the sequence of their rows."""
    waiting = [np.concatenate(column) for column in zip(*carried, strict=True)]
    for entries in own:
        start = 0
        if waiting and (due := waiting[-1].searchsorted(entries[-1][-1])):
            for index, stop in enumerate(entries[-1].searchsorted(waiting[-1][:due]).tolist()):
                if start < stop:
                    yield [column[start:stop] for column in entries]
                yield [column[index : index + 1] for column in waiting]
                start = stop
            waiting = [column[due:] for column in waiting]
        yield [column[start:] for column in entries]
    if waiting and len(waiting[0]):
        yield waiting


def _insert_all(slots: NDArray[np.void], entry_blocks: Iterable[Arrays]) -> list[Arrays]:
    """Insert blocks of entries into `slots`, and return those that found no free slot before the end.

    The returned entries have their home set to 0, which is the first slot of the next window.
    """
    carried_on: list[Arrays] = []
    for homes, keys, values, rows in entry_blocks:
        if len(left_out := insert(slots, homes, keys, _as_cells(values))):
            carried_on.append([np.zeros(len(left_out), homes.dtype), keys[left_out], values[left_out], rows[left_out]])
    return carried_on


def _as_cells(values: NDArray[Any]) -> NDArray[np.uint32]:
    """View the values as a uint32 matrix, with one row for each value and one or two columns."""
    return values.view(np.uint32).reshape(len(values), -1)
