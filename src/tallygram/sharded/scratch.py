"""The private folder that holds a run's files, and outlives the run only if that can be resumed."""

import errno
import hashlib
import itertools
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from tallygram.errors import OutputError, WorkersLostError, warn
from tallygram.memory import size_text

_LOCK = "lock"


@dataclass
class Scratch:
    folder: Path
    needed: int = 0  # about the most bytes that the run will hold there, as far as is known
    is_resumable: bool = False

    def remove(self, *patterns: str) -> None:
        for pattern in patterns:
            for path in self.folder.glob(pattern):
                if path.name != _LOCK:
                    path.unlink(missing_ok=True)

    def require_free(self, size: int) -> None:
        if shutil.disk_usage(self.folder).free < size:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@contextmanager
def open_scratch(parent: Path, identity: object) -> Iterator[Scratch]:
    """The same identity gets the same folder again, unless another run is using it."""
    user = getattr(os, "getuid", lambda: 0)()
    name = ".tallygram-" + hashlib.sha256(ascii((user, identity)).encode()).hexdigest()[:16]
    scratch, lock, keep = Scratch(parent / name), None, False
    try:
        for attempt in itertools.count():
            scratch.folder = parent / f"{name}-{attempt}"
            if lock := _claim(scratch.folder, user):
                break
        yield scratch
    except BrokenPipeError:
        raise
    except OSError as error:
        used = sum(path.stat().st_size for path in scratch.folder.glob("*") if path.suffix != ".partial")
        amount = f"up to about {size_text(scratch.needed)}" if scratch.needed > used else f"over {size_text(used)}"
        raise OutputError(
            f"cannot use the scratch folder {parent}: {error.strerror or error}. This run needs {amount} there; "
            "free some space, or choose another folder with --temp-dir"
        ) from error
    except (KeyboardInterrupt, SystemExit, OutputError, WorkersLostError):
        if keep := scratch.is_resumable:
            warn(f"the finished shards are kept in {scratch.folder}: run the same command to resume, or delete it")
        raise
    finally:
        if lock:
            if not keep:
                shutil.rmtree(scratch.folder, ignore_errors=True)
            lock.release()


def _claim(folder: Path, user: int) -> FileLock | None:
    if not os.path.lexists(folder):
        folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if (
        folder.is_symlink()
        or not folder.is_dir()
        or (os.name == "posix" and (status.st_uid != user or status.st_mode & 0o77))
    ):
        return None
    lock = FileLock(folder / _LOCK, mode=0o600)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return None
    return lock
