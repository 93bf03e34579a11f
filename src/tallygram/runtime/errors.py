"""The errors and the warning that users see."""

import contextlib
import os
import re
import sys
import warnings
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path

_NOT_THE_USERS = (str(Path(__file__).parents[1]) + os.sep, contextlib.__file__)  # contextlib runs our `with` blocks
_held_warnings: ContextVar[set[str] | None] = ContextVar("held_warnings", default=None)


# Unicode sets these code points aside for a program's own use. In a message they enclose two spellings of one thing.
_OPEN, _OR, _CLOSE = "\ufdd0", "\ufdd1", "\ufdd2"
_TWO_SPELLINGS = re.compile(f"{_OPEN}(.*?){_OR}(.*?){_CLOSE}")


def either(command_line: str, python: str) -> str:
    """A piece of an error or warning that reads one way on the command line, and another way in Python."""
    return f"{_OPEN}{command_line}{_OR}{python}{_CLOSE}"


def option(name: str, value: object = None) -> str:
    """An option's name for an error or warning: `--max-vocab` on the command line, and `max_vocab=` in Python."""
    flag = "-n" if name == "order" else "--" + name.replace("_", "-")
    if isinstance(value, bool):
        flag = flag if value else f"--no-{flag[2:]}"
    elif value is not None:
        flag += f" {value}"
    return either(flag, f"{name}={'' if value is None else repr(value)}")


class Message(Exception):
    """What errors and warnings share. `str` gives the text for Python, and `for_command_line` the other one."""

    def __init__(self, text: str) -> None:
        super().__init__(_TWO_SPELLINGS.sub(r"\2", text))
        self.for_command_line = _TWO_SPELLINGS.sub(r"\1", text)


class TallygramError(Message):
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


class TallygramWarning(Message, UserWarning):
    """Input that is legal but was repaired, or is probably a mistake."""


def warn(message: str) -> None:
    """Warn, pointing at the user's line rather than at one inside the package."""
    if (held := _held_warnings.get()) is not None:
        held.add(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame, level = frame.f_back, level + 1
    warnings.warn(TallygramWarning(message), stacklevel=level)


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


def lone_surrogate(error: UnicodeEncodeError) -> InputError:
    nearby = quoted(error.object[max(0, error.start - 20) : error.end + 20])
    return InputError(f"the text holds a lone surrogate, in {nearby}; decode it from its real encoding")
