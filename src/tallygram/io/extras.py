"""Importing an optional library at the moment when it is needed."""

import importlib
from typing import Any

from tallygram.runtime.errors import UsageError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """`extra` is the one that installs the module, and `purpose` says what needs it."""
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise UsageError(f"{purpose} needs the {package} package: pip install 'tallygram[{extra}]'") from None
