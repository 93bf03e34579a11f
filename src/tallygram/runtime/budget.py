"""The memory budget, and what the interpreter, its threads and a vocabulary take of it."""

import math
import re
import sys
from dataclasses import dataclass, replace
from typing import TypeAlias

from tallygram.runtime.errors import InputError, UsageError, option
from tallygram.runtime.limits import usable_memory
from tallygram.runtime.memory_costs import (
    INTERPRETER_BYTES,
    LINE_BYTES_PER_CHARACTER,
    THREAD_BYTES,
    WORD_BYTES,
    spelling_bytes,
)

SMALLEST_BUDGET = 100 * 10**6
_DEFAULT_SHARE = 0.6
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}

LEAST_ROOM = 12 * 10**6  # The least that is left for n-grams. With less, there would be too many shards.

_THREADS_PART = 6  # threads may take one part in so many of the budget
# A refusal names more than is needed now. A larger budget starts more threads, which take 1/5 as much again as the
# rest, and the size of a vocabulary that did not fit is an estimate, with a standard error under 1%.
_ADVICE_MARGIN = 1.3


@dataclass(frozen=True)
class Budget:
    total: int
    is_given: bool = True
    held: int = 0  # bytes that are taken already, such as by a held-out text
    held_by: str = ""  # what takes them, if a refusal should say so
    needed_later: int = 0  # the most that a later stage may need, which the advice in a refusal allows for
    is_share: bool = False  # whether it is that of one process of a cluster
    has_remote_client: bool = False  # whether `held` counts the libraries that reach remote files

    @classmethod
    def of(cls, memory: "Memory") -> "Budget":
        """From bytes, a size such as "512M" or "50%", or None for a safe share of what the process may use."""
        if isinstance(memory, Budget):
            return memory
        if memory is None:
            return cls(max(SMALLEST_BUDGET, int(_DEFAULT_SHARE * usable_memory())), is_given=False)
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:(%)|([kmgt]?)(i?)b?)", str(memory).lower())
        if not match:
            raise UsageError(f"the memory budget must be a size such as 512M, 4G or 50%, not {memory!r}")
        number, percent, unit, binary = match.groups()
        scale = usable_memory() / 100 if percent else 1024 ** list(_UNITS).index(unit) if binary else _UNITS[unit]
        if float(number) * scale < SMALLEST_BUDGET:
            raise UsageError(f"the memory budget must be at least {size_text(SMALLEST_BUDGET)}, not {memory}")
        return cls(int(min(float(number) * scale, sys.maxsize)))  # no process can address more

    @property
    def longest_line(self) -> int:
        """In characters."""
        return (self.total - INTERPRETER_BYTES) // LINE_BYTES_PER_CHARACTER

    def threads(self, wanted: int) -> int:
        """No more than leave most of the budget for their work."""
        return max(1, min(wanted, (self.total - INTERPRETER_BYTES) // (_THREADS_PART * THREAD_BYTES)))

    def reserving(self, size: int) -> "Budget":
        """The same budget, with so many more bytes taken."""
        return replace(self, held=self.held + size)

    def reserving_spellings(self, text_bytes: int) -> "Budget":
        """Beside those of a vocabulary, which a refusal names if they take much of it."""
        size = spelling_bytes(text_bytes)
        named = f"{size_text(text_bytes)} of spellings" if size > self.total // 10 else ""
        return replace(self.reserving(size), held_by=" and ".join(filter(None, [self.held_by, named])))

    def free(self, threads: int) -> int:
        """The bytes left beside the interpreter, its threads and what is held. May be negative."""
        return self.total - INTERPRETER_BYTES - threads * THREAD_BYTES - self.held

    def fits(self, size: int, threads: int) -> bool:
        """Whether so many more bytes leave enough to work on n-grams."""
        return size + LEAST_ROOM <= self.free(threads)

    def room(self, words: int, threads: int, needed: int = 0, purpose: str = "") -> int:
        """What is left for n-grams beside a vocabulary. An error if that is next to nothing, or below `needed`.

        The words' spellings are not counted, since a cluster's tasks lack them. `reserving_spellings` adds them.
        """
        room = self.free(threads) - words * WORD_BYTES
        if room < max(needed, LEAST_ROOM):
            raise self.refusal(purpose or f"{words:,} distinct words", words * WORD_BYTES, needed)
        return room

    def refusal(self, purpose: str, size: int, needed: int = 0) -> InputError:
        """The error that names a budget with room for `size` bytes throughout, and `needed` more in one stage."""
        work = self.held + size + max(needed, self.needed_later, LEAST_ROOM)
        enough = max(INTERPRETER_BYTES + THREAD_BYTES + _ADVICE_MARGIN * work, _ADVICE_MARGIN * self.total)
        remedy = (
            f"each process of the cluster needs {size_text(enough - self.total)} more. "
            f"Raise {option('memory')}, which they share, or the workers' own memory limit"
            if self.is_share
            else f"give {option('memory', f'{math.ceil(enough / 10**6)}M')} or more"
        )
        purpose += f", beside {self.held_by}" if self.held_by else ""
        return InputError(f"a memory budget of {size_text(self.total)} is too small for {purpose}: {remedy}")


Memory: TypeAlias = int | str | Budget | None  # one step of a verb may hand the next what is left of its budget


def size_text(size: float) -> str:
    return f"{size / 10**9:.1f} GB" if size >= 10**9 else f"{max(1, size / 10**6):.0f} MB"
