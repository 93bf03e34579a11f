"""Importing an optional library at the moment when it is needed."""

import importlib
from typing import Any

from tallygram.runtime.errors import UsageError


def import_extra(module: str, extra: str, purpose: str) -> Any:
    """Import and return an optional module, or raise a UsageError that says how to install it.

    `extra` is the name in `pip install 'tallygram[extra]'`. `purpose` names what needs the module, and starts the
    message.
    """
    try:
        return importlib.import_module(module)
    except ImportError:
        package = module.partition(".")[0]
        raise UsageError(f"{purpose} needs the {package} package: pip install 'tallygram[{extra}]'") from None
