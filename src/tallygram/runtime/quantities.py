"""Numbers of words or n-grams, which users may write as "10k" or "2M"."""

import re

from tallygram.runtime.checks import whole_number
from tallygram.runtime.errors import UsageError

_MULTIPLIERS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9}


def quantity(value: object, what: str, least: int = 1) -> int:
    """Return a whole number that was given as an integer, or as text such as "500k", "1.5M", "1e6" or "20,000".

    Any other value, or a number below `least`, raises a UsageError that starts with `what`, such as an option's name.
    """
    if not isinstance(value, str):
        return whole_number(value, what, least)
    from fractions import Fraction  # It is slow to import, and most callers give an integer.

    without_separators = re.sub(r"(?<=\d)[,_](?=\d{3})", "", value.strip().lower())
    match = re.fullmatch(r"(-?\d{1,30}(?:\.\d{1,30})?(?:e\d)?)([kmg]?)", without_separators)
    number = Fraction(match[1]) * _MULTIPLIERS[match[2]] if match else None
    if number is None or number.denominator != 1:
        raise UsageError(f"{what} must be a whole number such as 500000, 500k or 2M, not {value!r:.60}")
    return whole_number(number.numerator, what, least)
