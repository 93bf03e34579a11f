#!/usr/bin/env python3
"""Print what meson.build needs to know about the source: its `version`, or the paths that match a pattern."""

import re
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "src" / "tallygram"


def version() -> str:
    """Return `tallygram.__version__`. It is read as text, because the package cannot be imported before it is built."""
    [found] = re.findall(r'(?m)^__version__ = "(.+)"$', (PACKAGE / "__init__.py").read_text(encoding="utf-8"))
    return str(found)


def matching(pattern: str) -> str:
    """Return a line for each file or folder whose name matches the pattern, with its path inside the package."""
    return "\n".join(sorted(path.relative_to(PACKAGE).as_posix() for path in PACKAGE.rglob(pattern)))


if __name__ == "__main__":
    [wanted] = sys.argv[1:]
    print(version() if wanted == "version" else matching(wanted))
