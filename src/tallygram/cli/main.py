"""The entry point: runs one command, and turns warnings, errors and signals into messages and a status."""

import argparse
import gc
import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from tallygram import __version__
from tallygram.runtime.display import printable
from tallygram.runtime.errors import Message, TallygramError, TallygramWarning, UsageError
from tallygram.runtime.progress import show_progress

COMMANDS = (
    "demo",
    "train",
    "count",
    "ngrams",
    "cluster",
    "perplexity",
    "score",
    "predict",
    "generate",
    "mix",
    "prune",
    "convert",
    "info",
    "explain",
    "stats",
    "compare",
    "filter",
    "decode",
    "lmplz",
    "build_binary",
    "query",
)
_STREAMING_COMMANDS = ("perplexity", "score", "filter", "query")  # which hold only a few blocks of text at a time


class _OneValue(argparse.Action):
    """Stores an option's value, and refuses a second, different one. argparse would keep only the last."""

    _is_given = False

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        if option_string and self._is_given and values != getattr(namespace, self.dest):
            raise argparse.ArgumentError(self, "given twice with different values, but only one can apply")
        self._is_given = True
        setattr(namespace, self.dest, values)


class _OnOrOff(_OneValue, argparse.BooleanOptionalAction):
    """A pair of flags such as --lowercase and --no-lowercase."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        super().__call__(parser, namespace, not str(option_string).startswith("--no-"), option_string)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _OneValue)  # the action of every argument that names none
        self.register("action", argparse.BooleanOptionalAction, _OnOrOff)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog} --help`")


def main() -> NoReturn:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads spin, and take the cores from ours
    sys.stderr = sys.stderr or open(os.devnull, "w")  # noqa: SIM115 (it was closed, and lives as long as we do)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    stops = [number for number in stops if signal.getsignal(number) != signal.SIG_IGN]  # nohup ignores one
    for number in stops:
        signal.signal(number, lambda number, _: sys.exit(128 + number))  # so that partial files are removed
    try:
        status = run(sys.argv[1:], starts_process=True)
    finally:
        for number in stops:  # an exception raised while the interpreter shuts down would print a traceback
            signal.signal(number, signal.SIG_DFL)
    gc.freeze()  # or the collector would go through every module again on the way out
    if status and sys.stdout:
        # Whatever is still buffered for a closed pipe or a full disk would fail again at exit.
        try:
            sys.stdout.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)


def run(arguments: Sequence[str], starts_process: bool = False) -> int:
    """Run a command line, and return its exit status."""
    try:
        with warnings.catch_warnings(), show_progress():
            warnings.simplefilter("always", TallygramWarning)
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            if starts_process and arguments and arguments[0] in COMMANDS:
                _prepare_process(arguments[0])
            status = _dispatch(arguments)
            if sys.stdout:
                sys.stdout.flush()
            return status
    except TallygramError as error:
        _say("error", error)
        return 2 if isinstance(error, UsageError) else 1
    except BrokenPipeError:  # the reader has all that it wants, as `head` does
        return 141
    except OSError as error:
        _say("error", error)
        return 1
    except MemoryError:
        _say("error", "out of memory; give a smaller --memory where the command takes one, or use a lower order")
        return 1
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130


def _prepare_process(command: str) -> None:
    gc.disable()  # modules live as long as the process, so looking for garbage among them only delays the start
    importlib.import_module(f"tallygram.cli.{command}")
    gc.freeze()
    gc.enable()
    if command in _STREAMING_COMMANDS:
        from tallygram.runtime.pages import keep_freed_memory

        keep_freed_memory()


def _dispatch(arguments: Sequence[str]) -> int:
    parser = _Parser(prog="tallygram", description="Fast n-gram language models.", epilog="example: tallygram demo")
    parser.add_argument("--version", action="version", version=f"tallygram {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND")
    commands = {}
    for name in [name for name in COMMANDS if name in arguments[:1]] or COMMANDS:  # importing all takes time
        module = importlib.import_module(f"tallygram.cli.{name}")
        command = subparsers.add_parser(
            name,
            help=module.SUMMARY,
            description=module.SUMMARY,
            epilog=f"example:\n  {module.EXAMPLE}",
            formatter_class=argparse.RawDescriptionHelpFormatter,
            allow_abbrev=False,
        )
        commands[name] = (module, command)
    if not arguments or arguments[0] not in commands:
        parser.parse_args(arguments)
        parser.print_help(sys.stderr)
        return 2
    module, command = commands[arguments[0]]
    module.add_arguments(command)
    options = command.parse_intermixed_args(getattr(module, "prepared", list)(list(arguments[1:])))
    from tallygram.cli.files import check_files

    check_files(options)
    return module.run(options) or 0


def _say(kind: str, message: object) -> None:
    text = message.for_command_line if isinstance(message, Message) else str(message)
    from tallygram.io.remote import public_name  # the parser's own messages repeat arguments, which may be URLs

    print(f"tallygram: {kind}: {printable(public_name(text))}", file=sys.stderr)
