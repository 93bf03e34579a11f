"""Types for _candidates.pyx, which holds the loops that visit each of a user's candidates."""

from collections.abc import Callable
from typing import Any

from tallygram.runtime.arrays import Floats

def flatten_places(places: list[Any], name_of: Callable[[int], str]) -> tuple[list[Any], list[Any], list[int]]: ...
def are_valid_texts(texts: list[Any]) -> bool: ...
def copy_scores(scores: list[Any], out: Floats, limit: float) -> bool: ...
