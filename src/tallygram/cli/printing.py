"""Printing results. Users' text never reaches a terminal as control codes."""

import json
import math
import sys
from collections.abc import Iterable
from typing import Any

from tallygram.runtime.display import CONTROLS, printable


def shown(text: str) -> str:
    """Escaped for a terminal, and as it is for a file or a pipe."""
    return text if text.isprintable() or not sys.stdout.isatty() else printable(text)


def to_json(value: Any) -> str:
    """One line of JSON, with null for infinity."""
    return _without_controls(json.dumps(_finite(value), ensure_ascii=False))


def json_string(text: str) -> str:
    """`to_json` for a string, several times quicker."""
    return _without_controls(json.encoder.encode_basestring(text))


def _without_controls(encoded: str) -> str:
    return encoded if encoded.isprintable() else CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", encoded)


def print_fields(fields: Iterable[tuple[str, object]]) -> None:
    fields = list(fields)
    width = max(len(name) for name, _ in fields)
    for name, value in fields:
        print(printable(f"{name:<{width}}  {value}"))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
