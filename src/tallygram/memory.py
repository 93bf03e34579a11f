"""The memory budget, and keeping mapped files out of it."""

import ctypes
import mmap
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tallygram.errors import InputError, UsageError

SMALLEST_BUDGET = 100 * 10**6
_DEFAULT_SHARE = 0.6
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}

# Measured costs in bytes, rounded up.
_INTERPRETER = 55 * 10**6
_THREAD = 14 * 10**6  # the blocks that it has in flight
_WORD = 200  # the tables and columns that have a place for every word
_LEAST_ROOM = 12 * 10**6


@dataclass(frozen=True)
class Budget:
    total: int
    is_given: bool = True

    @classmethod
    def of(cls, memory: int | str | None) -> "Budget":
        """From bytes, a size such as "512M" or "50%", or None for a safe share of what the process may use."""
        if memory is None:
            return cls(max(SMALLEST_BUDGET, int(_DEFAULT_SHARE * usable_memory())), is_given=False)
        match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:(%)|([kmgt]?)(i?)b?)", str(memory).lower())
        if not match:
            raise UsageError(f"the memory budget must be a size such as 512M, 4G or 50%, not {memory!r}")
        number, percent, unit, binary = match.groups()
        scale = usable_memory() / 100 if percent else 1024 ** list(_UNITS).index(unit) if binary else _UNITS[unit]
        if float(number) * scale < SMALLEST_BUDGET:
            raise UsageError(f"the memory budget must be at least {size_text(SMALLEST_BUDGET)}, not {memory}")
        return cls(int(float(number) * scale))

    @property
    def longest_line(self) -> int:
        """In characters. A line is held whole, in several forms."""
        return (self.total - _INTERPRETER) // 16

    def threads(self, wanted: int) -> int:
        """No more than leave most of the budget for their work."""
        return max(1, min(wanted, (self.total - _INTERPRETER) // (6 * _THREAD)))

    def room(self, words: int, threads: int, needed: int = 0, purpose: str = "") -> int:
        """What is left for n-grams beside a vocabulary. An error if that is next to nothing, or below `needed`."""
        fixed = _INTERPRETER + threads * _THREAD + words * _WORD
        if self.total < (least := fixed + max(needed, _LEAST_ROOM)):
            purpose = purpose or f"{words:,} distinct words"
            raise InputError(
                f"a memory budget of {size_text(self.total)} is too small for {purpose}: "
                f"give --memory {2 * least // 10**6}M or more"
            )
        return self.total - fixed


def size_text(size: float) -> str:
    return f"{size / 10**9:.1f} GB" if size >= 10**9 else f"{max(1, size / 10**6):.0f} MB"


def usable_memory(root: Path = Path("/")) -> int:
    """The machine's memory, or the lowest limit of this process's control groups."""
    limits = []
    with suppress(AttributeError, ValueError, OSError):
        limits.append(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers in ("", "memory"):
                name = "memory.limit_in_bytes" if controllers else "memory.max"
                for folder in (Path(group), *Path(group).parents):
                    with suppress(OSError, ValueError):  # "max" is no limit
                        limits.append(
                            int((root / "sys/fs/cgroup" / controllers / folder.relative_to("/") / name).read_text())
                        )
    return min(limits, default=4 * 10**9)


def release_freed_memory() -> None:
    """Have glibc, which keeps freed blocks of up to 32 MB for itself, give them back before a step that needs more."""
    with suppress(AttributeError, OSError, TypeError):  # another C library
        ctypes.CDLL(None).malloc_trim(0)


def map_file(file: Any) -> mmap.mmap:
    memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    with suppress(AttributeError, OSError):  # a hint, which only some systems take
        memory.madvise(mmap.MADV_HUGEPAGE)
    return memory


def release_pages(array: Any) -> None:
    """If the array is a mapped file, stop counting the pages read so far as ours. They stay in the system's cache."""
    while array is not None and not isinstance(array, mmap.mmap):
        array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
    if array is not None and hasattr(mmap, "MADV_DONTNEED"):
        array.madvise(mmap.MADV_DONTNEED)
