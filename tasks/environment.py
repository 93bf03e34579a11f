"""Virtual environments inside the clone, and the lists of requirements that go into them."""

import os
import subprocess
import sys
import tomllib
import venv
from collections.abc import Mapping, Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"

PYTHON_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",  # The tests run side by side, where idle BLAS threads only take their cores.
    "PYTHONDONTWRITEBYTECODE": "",  # The tests start hundreds of processes, and each would compile every module again.
}

Command = Sequence[str | Path]


def say(message: str) -> None:
    """Print a line at once, so that it comes before the output of the next program."""
    print(message, flush=True)


def run(command: Command, settings: Mapping[str, str] | None = None, *, check: bool = True) -> bool:
    """Run a program in the clone, with `settings` added to its environment variables, and return whether it passed.

    If it fails and `check` is true, this process exits with the same status.
    """
    status = subprocess.run(command, cwd=ROOT, env=os.environ | dict(settings or {})).returncode
    if status and check:
        sys.exit(status)
    return status == 0


def requirements(*groups: str) -> list[str]:
    """Return the requirements in these dependency groups of pyproject.toml.

    Two more names are understood: "runtime" for the package's own dependencies, and "extras" for all of its extras
    but PyTorch, which is large enough to be installed only on request.
    """
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    extras = project["project"]["optional-dependencies"]
    listed = project["dependency-groups"] | {
        "runtime": project["project"]["dependencies"],
        "extras": [requirement for name, extra in extras.items() if name != "torch" for requirement in extra],
    }
    return [requirement for group in groups for requirement in listed[group]]


class Environment:
    """A virtual environment in a folder of the clone. It is created if it does not exist yet."""

    def __init__(self, name: str) -> None:
        self.programs = ROOT / name / ("Scripts" if os.name == "nt" else "bin")
        self.python = self.programs / "python"
        self.settings = PYTHON_SETTINGS | {
            "PATH": f"{self.programs}{os.pathsep}{os.environ.get('PATH', '')}",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }
        if not any(self.programs.glob("pip*")):
            say(f"Creating {name}")
            venv.create(ROOT / name, with_pip=True)

    def module(self, *arguments: str | Path, check: bool = True) -> bool:
        """Run `python -m` with these arguments, and return whether it passed."""
        return run([self.python, "-m", *arguments], self.settings, check=check)

    def install(self, *arguments: str | Path, check: bool = True) -> bool:
        """Run `pip install` with these arguments, and return whether it passed."""
        return self.module("pip", "install", "--quiet", "--no-warn-conflicts", *arguments, check=check)
