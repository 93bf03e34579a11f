"""Run a tallygram command, and write what it sent through scratch files and its CPU time to a JSON file."""

import json
import os
import sys
import time
from collections import Counter
from pathlib import Path

from tallygram.cli.main import run


def main(report: str, *arguments: str) -> int:
    written: Counter[str] = Counter()

    def note(event: str, details: tuple) -> None:
        if event == "os.rename":
            written[Path(details[1]).name.partition("-")[0]] += os.path.getsize(details[0])

    sys.addaudithook(note)
    status = run(arguments)
    Path(report).write_text(json.dumps({"bytes": written, "cpu": time.process_time(), "main cpu": time.thread_time()}))
    return status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
