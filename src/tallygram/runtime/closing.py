"""The `close` method and the `with` support that are shared by objects that can hold a mapped file.

Closing never unmaps a file by force, because compiled code may still hold pointers into it. The object only drops its
own references, and the file is unmapped as soon as nothing else refers to it.
"""

from typing import Any, NoReturn, Self

from tallygram.runtime.errors import UsageError


class Closable:
    """A base class that closes the object at the end of a `with` block."""

    __slots__ = ()

    def close(self) -> None:
        """Release what the object holds. Each subclass supplies this."""
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Closed:
    """What a closed object holds in place of its contents. Any use of it raises a UsageError."""

    def __init__(self, owner: object) -> None:
        self._kind = type(owner).__name__

    def refuse(self, *_: object) -> NoReturn:
        raise UsageError(f"this {self._kind} object is closed; use it before close(), or inside its `with` block")

    def __reduce__(self) -> NoReturn:
        self.refuse()

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("__"):  # Python itself asks for such names, and expects them to be missing.
            raise AttributeError(name)
        self.refuse()


def closed(owner: object) -> Any:
    """Return a `Closed` for this object, typed so that it can stand in for any of the object's attributes."""
    return Closed(owner)
