"""Filling one of KenLM's hash tables, whole or a window at a time, with the same result.

Keys go in by the sequence of their rows, as KenLM's do. One that runs off the end of a window is carried into the next,
where it takes its turn among that window's own. The last window's are carried into the first.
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

_LEAST_WINDOWS = 12  # the last few are filled twice, and should be a small share


def whole_table(keys: Column, values: Column, size: int, kind: np.dtype[Any]) -> NDArray[np.void]:
    """A row's values are one item of 4 or 8 bytes."""
    slots = np.zeros(size, kind)
    for block in blocks(len(keys)):
        _insert(slots, home_slots(keys[block], size), keys[block], values[block], wraps=True)
        parallel.between_blocks()
    return slots


def table_windows(
    keys: Column, values: Column, size: int, kind: np.dtype[Any], store: Store
) -> Iterator[NDArray[np.void]]:
    """The `whole_table`, in parts that fit the working memory."""
    windows = even_windows(size, min(store.working_bytes // 2 // kind.itemsize, size // _LEAST_WINDOWS))
    homes = computed(lambda keys: home_slots(keys, size).astype(integer_type(size)), keys)
    piles = Piles(windows, [homes, keys, values, row_numbers(len(keys))], store)
    carried: list[Arrays] = []
    for number in range(_first_to_rehearse(piles), len(windows)):
        carried = _filled(piles, number, carried, kind)[1]
    for number in range(len(windows)):
        slots, carried = _filled(piles, number, carried, kind)
        yield slots


def _first_to_rehearse(piles: Piles) -> int:
    """From which window on the table must be filled to learn what the last one carries into the first.

    No key is carried past an empty slot. If no window overflows by itself, at most the fullest window's number of keys
    is carried in. So start where the remaining windows have more spare slots than that.
    """
    spare = np.array([window.stop - window.start for window in piles.windows]) - piles.sizes
    if spare.min() < 0:
        return 0
    return max(0, len(spare) - 1 - int(np.cumsum(spare[::-1]).searchsorted(piles.sizes.max(), "right")))


def _filled(
    piles: Piles, number: int, carried: list[Arrays], kind: np.dtype[Any]
) -> tuple[NDArray[np.void], list[Arrays]]:
    """One window's slots, and the entries that it carries on. Entries are homes, keys, values and rows."""
    window, carried_on = piles.windows[number], list[Arrays]()
    slots = np.zeros(window.stop - window.start, kind)
    for entries in _merged(piles.blocks(number), carried):
        homes, keys, values, _ = entries
        if len(left_out := _insert(slots, homes, keys, values, wraps=False)):
            carried_on.append([np.zeros(len(left_out), homes.dtype), *(each[left_out] for each in entries[1:])])
    return slots, carried_on


def _merged(own: Iterator[Arrays], carried: list[Arrays]) -> Iterator[Arrays]:
    """Both kinds of entries, in the sequence of their rows."""
    waiting = [np.concatenate(column) for column in zip(*carried, strict=True)]
    for entries in own:
        if waiting and (due := waiting[-1].searchsorted(entries[-1][-1])):
            places = entries[-1].searchsorted(waiting[-1][:due])
            entries = [np.insert(column, places, more[:due]) for column, more in zip(entries, waiting, strict=True)]
            waiting = [column[due:] for column in waiting]
        yield entries
    if waiting and len(waiting[0]):
        yield waiting


def _insert(
    slots: NDArray[np.void], homes: Integers, keys: NDArray[np.uint64], values: NDArray[Any], wraps: bool
) -> Integers:
    return insert(slots, homes, keys, values.view(np.uint32).reshape(len(keys), -1), wraps)
