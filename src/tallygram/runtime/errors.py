"""The errors and the warning that users see."""

import contextlib
import os
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

_NOT_THE_USERS = (os.path.dirname(__file__) + os.sep, contextlib.__file__)  # contextlib runs our `with` blocks
_held_warnings: ContextVar[set[str] | None] = ContextVar("held_warnings", default=None)


class TallygramError(Exception):
    """The base of every error that tallygram raises on purpose."""


class UsageError(TallygramError, ValueError):
    """An argument or option that cannot be right, whatever the data."""


class InputError(TallygramError):
    """A text or model that is missing, damaged or of the wrong kind."""


class DecodingError(InputError):
    """Bytes that are not valid in their encoding."""


class OutputError(TallygramError):
    """A result that cannot be written. Any earlier file of that name is still whole."""


class WorkersLostError(TallygramError):
    """A cluster that cannot be reached, or that gave up on a task."""


class TallygramWarning(UserWarning):
    """Input that is legal but was repaired, or is probably a mistake."""


def warn(message: str) -> None:
    """Warn, pointing at the user's line rather than at one inside the package."""
    if (held := _held_warnings.get()) is not None:
        held.add(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TallygramWarning, stacklevel=level)


@contextlib.contextmanager
def holding_warnings(held: set[str]) -> Iterator[None]:
    """This thread's warnings go into `held` instead, for work that is repeated but should warn once."""
    token = _held_warnings.set(held)
    try:
        yield
    finally:
        _held_warnings.reset(token)


def quoted(text: str | bytes, limit: int = 60) -> str:
    """A piece of the user's text for a message: short, and with control characters escaped."""
    if isinstance(text, bytes):
        text = text[: 4 * limit + 4].decode(errors="replace")
    return repr(text[:limit]) + ("..." if len(text) > limit else "")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
