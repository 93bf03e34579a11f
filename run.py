#!/usr/bin/env python3
"""Set up a virtual environment in this folder and run a task in it. Needs Python 3.11+ and a C compiler.

python3 run.py demo                   install into .venv, and run the demo
python3 run.py test [PYTEST OPTIONS]  install into .venv-dev, and run the tests
python3 run.py lint                   ruff, cython-lint, mypy and import-linter
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
OLDER_TOKENIZERS = ROOT / "build" / "older-tokenizers"


class Environment:
    def __init__(self, name: str) -> None:
        self.programs = ROOT / name / ("Scripts" if os.name == "nt" else "bin")
        if not any(self.programs.glob("pip*")):
            venv.create(ROOT / name, with_pip=True)

    def python(self, *arguments: str, check: bool = True) -> bool:
        return self.run("python", *arguments, check=check)

    def run(self, program: str, *arguments: str, check: bool = True, **more_settings: str) -> bool:
        path = f"{self.programs}{os.pathsep}{os.environ.get('PATH', '')}"
        # The tests run side by side, where idle BLAS threads only take their cores.
        settings = {"PATH": path, "OPENBLAS_NUM_THREADS": "1", **more_settings}
        command = [self.programs / program, *arguments]
        status = subprocess.run(command, cwd=ROOT, env=os.environ | settings).returncode
        if status and check:
            sys.exit(status)
        return not status

    def install(self, *arguments: str, check: bool = True) -> bool:
        return self.python(
            "-m",
            "pip",
            "install",
            "--quiet",
            "--disable-pip-version-check",
            "--no-warn-conflicts",
            *arguments,
            check=check,
        )


def requirements(*groups: str) -> list[str]:
    import tomllib

    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    listed = project["dependency-groups"] | {"runtime": project["project"]["dependencies"]}
    extras = project["project"]["optional-dependencies"]
    listed["extras"] = [each for extra in extras.values() for each in extra]
    return [requirement for group in groups for requirement in listed[group]]


def demo() -> None:
    print("Building tallygram in .venv (a minute or two)...", flush=True)
    environment = Environment(".venv")
    environment.install(".")
    environment.python("-m", "tallygram", "demo")
    print(f"\nThe command is {environment.programs / 'tallygram'}")


def test(*options: str) -> None:
    print("Building tallygram in .venv-dev (a few minutes, the first time)...", flush=True)
    environment = Environment(".venv-dev")
    environment.install(*requirements("build", "test", "sources", "extras"))
    environment.install("--no-deps", *requirements("decoder"))
    if not OLDER_TOKENIZERS.exists():
        environment.install("--no-deps", "--target", str(OLDER_TOKENIZERS), *requirements("older-tokenizers"))
    if not environment.install(*requirements("peers"), check="CI" in os.environ):
        print("The peers did not install (they need a C++ compiler), so the tests that use them will skip.")
    editable = ["--no-build-isolation", "--editable", "."]
    if not options:
        environment.install(
            *editable, "-Cbuild-dir=build/checked", "-Csetup-args=-Dbounds_checks=true", "-Csetup-args=-Doptimization=0"
        )
        environment.python("-m", "pytest", "-q", "-n", "auto", "-m", "kernels", "--expect-bounds-checks")
    environment.install(*editable, "-Cbuild-dir=build/fast")
    environment.python("-m", "pytest", "-q", *(options or ["-n", "auto"]))


def lint() -> None:
    environment = Environment(".venv-dev")
    environment.install(*requirements("runtime", "extras", "lint"))
    kernels = [str(path) for path in sorted(ROOT.glob("src/**/*.p[yx][xd]"))]
    environment.python("-m", "ruff", "check", ".")
    environment.python("-m", "ruff", "format", "--check", ".")
    environment.python("-m", "cython_lint.cython_lint", *kernels)
    environment.python("-m", "mypy")
    # An editable install hides the source's folders from import-linter, so meson-python is told to stand aside.
    builds = os.pathsep.join(str(ROOT / "build" / name) for name in ("fast", "checked"))
    environment.run("lint-imports", PYTHONPATH=str(ROOT / "src"), MESONPY_EDITABLE_SKIP=builds)


if __name__ == "__main__":
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("tallygram needs Python 3.11 or newer")
    match sys.argv[1:]:
        case ["demo"]:
            demo()
        case ["test", *options]:
            test(*options)
        case ["lint"]:
            lint()
        case _:
            sys.exit(__doc__)
