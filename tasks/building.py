"""Building the package: finding a C compiler or fetching one, and showing how far the build has got."""

import ast
import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from collections.abc import Mapping
from pathlib import Path

from tasks.environment import BUILD, ROOT, Command, Environment, requirements, say

_NINJA_STATUS = "step %f of %t: "
_NINJA_STEP = re.compile(r"\s*step (\d+) of (\d+): ")
_LINES_OF_PROGRESS = 10  # in a log, where a line cannot be redrawn


def check_python() -> None:
    """Exit with advice if this Python lacks its C headers or `venv`, which Linux distributions package apart."""
    version = sysconfig.get_python_version()
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        sys.exit(
            "Python's C headers are missing, and the build needs them. They are in the package "
            f"python{version}-dev on Debian and Ubuntu, python3-dev on Alpine, "
            f"and python{version}-devel or python3-devel on Fedora and Red Hat."
        )
    try:
        import ensurepip  # noqa: F401
    except ImportError:
        sys.exit(
            f"This Python cannot make a virtual environment. On Debian and Ubuntu, install python{version}-venv first."
        )


def has_visual_studio() -> bool:
    """Return whether Microsoft's C compiler is installed. It need not be on PATH, since Meson can activate it."""
    finder = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer", "vswhere.exe")
    if os.name != "nt" or not finder.exists():
        return False
    query = ["-products", "*", "-requires", "Microsoft.VisualStudio.Component.VC.Tools.x86.x64", "-format", "value"]
    return bool(subprocess.run([finder, *query], capture_output=True).stdout.strip())


def has_working_compiler() -> bool:
    """Return whether a C compiler on PATH can build a program.

    Finding the command is not enough. On a Mac without the developer tools `cc` is a stub, and on Linux a compiler
    can be installed without the C library's headers.
    """
    compiler = shutil.which("cc") or shutil.which("gcc") or shutil.which("clang")
    if not compiler:
        return False
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.c").write_text("#include <stdio.h>\nint main(void) { return 0; }\n", encoding="ascii")
        return subprocess.run([compiler, "probe.c"], cwd=folder, capture_output=True).returncode == 0


def zig_binaries(environment: Environment, *options: str) -> dict[str, list[str]]:
    """Install Zig's C compiler from PyPI, and return the commands that Meson runs it by, with these options."""
    environment.install("--no-compile", *requirements("compiler"))
    where: Command = [environment.python, "-c", "import ziglang; print(ascii(ziglang.__path__[0]))"]
    folder = ast.literal_eval(subprocess.check_output(where, text=True))
    zig = str(Path(folder, "zig.exe" if os.name == "nt" else "zig"))
    # Zig would otherwise use every instruction of this processor, and the result could not be copied to an older one.
    return {"c": [zig, "cc", "-mcpu=baseline", *options], "ar": [zig, "ar"]}


def write_machine_file(path: Path, sections: Mapping[str, Mapping[str, str | list[str]]]) -> None:
    """Write a Meson machine file, which names a compiler and the platform that it compiles for."""

    def literal(value: str | list[str]) -> str:
        if isinstance(value, list):
            return f"[{', '.join(map(literal, value))}]"
        return f"'''{value}'''"  # Triple quotes let a path hold an apostrophe.

    lines = []
    for section, entries in sections.items():
        lines.append(f"[{section}]")
        lines += [f"{name} = {literal(value).replace(os.sep, '/')}" for name, value in entries.items()]
    write_if_changed(path, "\n".join(lines) + "\n")


def write_if_changed(path: Path, text: str) -> None:
    """Write a file unless it already holds this text, since a newer time on a build's input repeats the build."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        path.write_text(text, encoding="utf-8")


def native_setup_arguments(environment: Environment) -> list[str]:
    """Return Meson's arguments for a build for this machine. If the machine has no C compiler, one is fetched."""
    if "CC" in os.environ:
        return []
    if has_visual_studio():
        return ["--vsenv"]
    if has_working_compiler():
        return []
    say("There is no C compiler here, so the build will use Zig's, from PyPI")
    machine_file = BUILD / f"zig{environment.programs.parent.name}.ini"
    write_machine_file(machine_file, {"binaries": zig_binaries(environment)})
    return [f"--native-file={machine_file}"]


def build(
    environment: Environment,
    pip_arguments: Command,
    name: str,
    setup_arguments: list[str],
    settings: Mapping[str, str] | None = None,
) -> None:
    """Have pip build the package in build/`name`, where a later build of the same name reuses what is unchanged.

    Only the count of finished steps is shown. If the build fails, all of its output is printed and this process exits.
    """
    command = [environment.python, "-m", "pip", *pip_arguments, "--verbose", "--no-build-isolation", "--no-deps"]
    command += [f"--config-settings=build-dir={BUILD / name}"]
    command += [f"--config-settings=setup-args={argument}" for argument in setup_arguments]
    variables = os.environ | environment.settings | dict(settings or {}) | {"NINJA_STATUS": _NINJA_STATUS}
    say(f"Building in {(BUILD / name).relative_to(ROOT)}")
    output = []
    with subprocess.Popen(command, cwd=ROOT, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as pip:
        for line in pip.stdout or ():
            output.append(line)
            if step := _NINJA_STEP.match(line.decode("latin-1")):
                show_progress(int(step[1]), int(step[2]))
    if pip.returncode:
        sys.stderr.buffer.writelines(output)
        sys.exit(pip.returncode)


def show_progress(done: int, total: int) -> None:
    """Show how many steps of the build are done: on one line in a terminal, and in a few lines elsewhere."""
    message = f"  compiling: {done} of {total} steps"
    if sys.stdout.isatty():
        print(f"\r{message}", end="\n" if done == total else "", flush=True)
    elif done * _LINES_OF_PROGRESS // total > (done - 1) * _LINES_OF_PROGRESS // total:
        say(message)
