"""Checks of arguments that many options share."""

from numbers import Integral
from typing import TypeGuard

from tallygram.runtime.errors import UsageError


def is_whole_number(value: object) -> TypeGuard[int]:
    """Say whether a value is a Python or NumPy integer. True and False do not count as integers."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def whole_number(value: object, what: str, least: int = 1, most: int | None = None) -> int:
    """Return the value as an `int`, after checking that it is a whole number from `least` to `most`.

    Any other value raises a UsageError. Its message starts with `what`, which names the value, such as an option's
    name.
    """
    if is_whole_number(value) and least <= value and (most is None or value <= most):
        return int(value)
    limits = f"from {least:,}" if most is None else f"from {least:,} to {most:,}"
    raise UsageError(f"{what} must be a whole number {limits}, not {value!r:.60}")
