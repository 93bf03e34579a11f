"""Filling one of KenLM's hash tables, either whole or one window at a time, with the same result.

A *window* is a range of slots that fits the working memory. Keys are inserted in the sequence of their rows, as KenLM
inserts them. A key that finds no free slot before the end of its window is *carried* into the next window, where it is
inserted in its turn among that window's own keys. The last window carries keys into the first.

An *entry* is a key's home slot, the key, its values and its row number. Entries are passed as those four arrays.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tallygram.formats.kenlm_binary._tables import home_slots, insert
from tallygram.ngrams.storage.columns import computed, row_numbers
from tallygram.ngrams.storage.scattered import Arrays, Piles, even_windows
from tallygram.ngrams.storage.store import Store
from tallygram.runtime import parallel
from tallygram.runtime.arrays import Column, Integers, integer_type
from tallygram.runtime.parallel import blocks

_LEAST_WINDOWS = 12  # The last few windows are filled twice, so they should be a small fraction of the table.


def whole_table(keys: Column, values: Column, size: int, kind: np.dtype[Any]) -> NDArray[np.void]:
    """Return a hash table of `size` slots of the dtype `kind`, filled with the keys and their values.

    `values` has one item of 4 or 8 bytes for each key.
    """
    slots = np.zeros(size, kind)
    for block in blocks(len(keys)):
        _insert(slots, home_slots(keys[block], size), keys[block], values[block], wraps=True)
        parallel.between_blocks()
    return slots


def table_windows(
    keys: Column, values: Column, size: int, kind: np.dtype[Any], store: Store
) -> Iterator[NDArray[np.void]]:
    """Yield the same slots as `whole_table` returns, in consecutive windows that fit the working memory."""
    windows = even_windows(size, min(store.working_bytes // 2 // kind.itemsize, size // _LEAST_WINDOWS))
    homes = computed(lambda keys: home_slots(keys, size).astype(integer_type(size)), keys)
    piles = Piles(windows, [homes, keys, values, row_numbers(len(keys))], store)
    # The last windows are filled once as a trial, only to learn which keys they carry into the first.
    carried: list[Arrays] = []
    for number in range(_start_of_trial_fill(piles), len(windows)):
        carried = _fill_window(piles, number, carried, kind)[1]
    for number in range(len(windows)):
        slots, carried = _fill_window(piles, number, carried, kind)
        yield slots


def _start_of_trial_fill(piles: Piles) -> int:
    """Return the window from which filling must start, to learn which keys the last window carries into the first.

    No key is carried past an empty slot. If no window overflows by itself, then no more keys are carried into a window
    than the fullest window holds. So it is enough to start where the remaining windows have more spare slots than that.
    """
    spare = np.array([window.stop - window.start for window in piles.windows]) - piles.sizes
    if spare.min() < 0:
        return 0
    return max(0, len(spare) - 1 - int(np.cumsum(spare[::-1]).searchsorted(piles.sizes.max(), "right")))


def _fill_window(
    piles: Piles, number: int, carried: list[Arrays], kind: np.dtype[Any]
) -> tuple[NDArray[np.void], list[Arrays]]:
    """Fill one window with its own entries and the `carried` ones. Return its slots and the entries it carries on."""
    window = piles.windows[number]
    carried_on: list[Arrays] = []
    slots = np.zeros(window.stop - window.start, kind)
    for entries in _merged(piles.blocks(number), carried):
        homes, keys, values, _ = entries
        if len(left_out := _insert(slots, homes, keys, values, wraps=False)):
            carried_on.append([np.zeros(len(left_out), homes.dtype), *(each[left_out] for each in entries[1:])])
    return slots, carried_on


def _merged(own: Iterator[Arrays], carried: list[Arrays]) -> Iterator[Arrays]:
    """Yield a window's own entries and those carried into it, in blocks, merged in the sequence of their rows."""
    waiting = [np.concatenate(column) for column in zip(*carried, strict=True)]
    for entries in own:
        if waiting and (due := waiting[-1].searchsorted(entries[-1][-1])):
            indexes = entries[-1].searchsorted(waiting[-1][:due])
            entries = [np.insert(column, indexes, more[:due]) for column, more in zip(entries, waiting, strict=True)]
            waiting = [column[due:] for column in waiting]
        yield entries
    if waiting and len(waiting[0]):
        yield waiting


def _insert(
    slots: NDArray[np.void], homes: Integers, keys: NDArray[np.uint64], values: NDArray[Any], wraps: bool
) -> Integers:
    """Insert the keys with their values, and return the indexes of any keys that ran off the end of `slots`."""
    return insert(slots, homes, keys, values.view(np.uint32).reshape(len(keys), -1), wraps)
