"""The surface of the `kenlm` module, over any model that `tallygram.load` reads.

Use it as `from tallygram import kenlm`, or call `install()` before importing a library that imports `kenlm`.
"""

import copyreg
import os
import sys
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

from tallygram.api.loading import load_as_kenlm
from tallygram.kenlm._calls import FullScoreReturn, ModelCalls, State
from tallygram.runtime.errors import InputError

__all__ = ["ARPALoadComplain", "Config", "FullScoreReturn", "LanguageModel", "LoadMethod", "Model", "State", "install"]


def install() -> None:
    """Make `import kenlm` give this module, in this process and in those forked from it."""
    sys.modules["kenlm"] = sys.modules[__name__]


class LoadMethod(IntEnum):
    LAZY = 0
    POPULATE_OR_LAZY = 1
    POPULATE_OR_READ = 2
    READ = 3
    PARALLEL_READ = 4


class ARPALoadComplain(IntEnum):
    ALL = 0
    EXPENSIVE = 1
    NONE = 2


@dataclass
class Config:
    """None of these affects a score. A model file is always mapped."""

    load_method: int = LoadMethod.POPULATE_OR_READ
    show_progress: bool = True
    arpa_complain: int = ARPALoadComplain.ALL


class _LoadError(InputError, OSError):
    """Clients catch OSError."""


class Model(ModelCalls):
    def __init__(self, path: str | bytes | os.PathLike[str], config: Config | None = None) -> None:
        self.path = os.path.abspath(os.fsencode(path))
        self._load()

    def _load(self) -> None:
        try:
            self._attach(load_as_kenlm(os.fsdecode(self.path)))
        except InputError as error:
            raise _LoadError(str(error)) from None

    def __reduce__(self) -> tuple[Any, ...]:
        """By path, with whatever a subclass has added."""
        return copyreg.__newobj__, (type(self),), vars(self)  # type: ignore[attr-defined]

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        vars(self).update(attributes)
        self._load()

    def __repr__(self) -> str:
        return f"<Model from {os.path.basename(self.path)!r}>"


LanguageModel = Model
