#!/usr/bin/env python3
"""Print what meson.build needs to know about the source: `describe.py version` or `describe.py kernels`."""

import re
import sys
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1] / "src" / "tallygram"


def version() -> str:
    """Return `tallygram.__version__`. It is read as text, because the package cannot be imported before it is built."""
    [found] = re.findall(r'(?m)^__version__ = "(.+)"$', (PACKAGE / "__init__.py").read_text(encoding="utf-8"))
    return str(found)


def kernels() -> str:
    """Return a line for each .pyx file, with its path inside the package and no suffix."""
    return "\n".join(sorted(path.relative_to(PACKAGE).with_suffix("").as_posix() for path in PACKAGE.rglob("*.pyx")))


if __name__ == "__main__":
    print({"version": version, "kernels": kernels}[sys.argv[1]]())
