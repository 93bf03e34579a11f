"""What importing the package loads, and which names it offers."""

import subprocess
import sys

import tallygram as tg


def test_importing_loads_numpy_alone():
    code = "import sys; from tallygram import *; print(*{'rich', 'xopen', 'zlib_ng', 'scipy'} & sys.modules.keys())"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_scoring_imports_nothing_of_training():
    code = "import sys, tallygram.cli.score; print(*(name for name in sys.modules if 'smoothing' in name))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""


def test_every_public_name_can_be_imported():
    assert {"train", "Model"} < set(tg.__all__) <= set(dir(tg))
    assert all(getattr(tg, name).__name__ == name for name in tg.__all__)
