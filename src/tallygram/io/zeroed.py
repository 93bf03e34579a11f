"""Noticing cheaply that a stretch of a file is all zeros, as a download that reserved its space and stopped leaves it.

A sound file can have such a stretch too. So a find is only the reason to check the whole file, and never an error.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from tallygram.io.mapping import MappedFile

ZEROED = "a stretch of it is all zeros, as after a download that stopped"

_WINDOWS = 32
_WINDOW_BYTES = 4096


def sampled_windows(content: Any, most_bytes: int) -> Iterator[bytes]:
    """Evenly spaced slices of a `MappedFile` or a buffer, of up to `most_bytes` each. They tile a small one."""
    is_mapped = isinstance(content, MappedFile)
    size = len(content.memory if is_mapped else content)
    bounds = [size * number // _WINDOWS for number in range(_WINDOWS + 1)]
    for start, stop in pairwise(bounds):
        start = max(start, stop - most_bytes)  # so the last window ends the file, where a download most often stops
        if start < stop:
            yield content.read(start, stop - start) if is_mapped else bytes(content[start:stop])


def may_be_zeroed(content: Any) -> bool:
    """Always true if a run of zeros takes a fifteenth of the file or more."""
    return any(window == bytes(len(window)) for window in sampled_windows(content, _WINDOW_BYTES))
