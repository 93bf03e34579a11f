"""Progress bars for long work. Every stage reports its progress, but a bar is drawn only inside `show_progress`."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from rich.progress import Progress

Advance: TypeAlias = Callable[[int], None]  # A function that is told the amount of work just done.

_QUIET_SECONDS = 0.5  # Shorter work gets no bar, and so does not wait for Rich to be imported.
_show_from: ContextVar[float] = ContextVar("show_from", default=float("inf"))


@contextmanager
def show_progress(enabled: bool = True) -> Iterator[None]:
    """Show a progress bar on standard error, if that is a terminal, for long work inside this `with` block.

    Args:
        enabled: False hides the bar inside this block, even if an outer block shows it.

    Example:
        >>> import tallygram as tg
        >>> with tg.show_progress():
        ...     model = tg.train(["the cat sat", "a dog sat"], order=2, method="witten-bell")
    """
    token = _show_from.set(time.monotonic() + _QUIET_SECONDS if enabled and sys.stderr.isatty() else float("inf"))
    try:
        yield
    finally:
        _show_from.reset(token)


@contextmanager
def stage(description: str, total: int | None) -> Iterator[Advance]:
    """Report the progress of one stage. Yield a function to call with each amount of work that is done.

    `total` is what those amounts will add up to, or None if that is unknown. `description` labels the bar.
    """
    show_from = _show_from.get()
    bar: Progress | None = None
    done = 0

    def advance(amount: int) -> None:
        nonlocal bar, done
        done += amount
        if bar:
            bar.update(bar.task_ids[0], completed=done)
        elif time.monotonic() >= show_from:
            bar = _new_bar()
            bar.add_task(description, total=total, completed=done)
            bar.start()

    try:
        yield advance
    finally:
        if bar:
            bar.stop()


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import Progress

    return Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
