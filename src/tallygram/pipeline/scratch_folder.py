"""The private folder that holds a run's files, and outlives the run only if that can be resumed.

A run locks its folder before it writes there. So a folder that has files and can be locked was left by a stopped run.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from tallygram.pipeline.scratch import LOCK, Scratch
from tallygram.runtime.budget import size_text
from tallygram.runtime.errors import OutputError, WorkersLostError, warn
from tallygram.runtime.resources import scratch_error

if TYPE_CHECKING:
    from filelock import BaseFileLock

_PREFIX = ".tallygram-"  # then the run's identity, the user and a random part
_MARKER = "lock-marker"  # where the file system has no locks, this file exists while the folder is in use


@contextmanager
def open_scratch(parent: Path, identity: object) -> Iterator[Scratch]:
    """The folder that a stopped run of the same identity left, or else a new one."""
    prefix = f"{_PREFIX}{hashlib.sha256(ascii(identity).encode()).hexdigest()[:16]}-{_user()}-"
    scratch, lock, keep = Scratch(parent / prefix), None, False
    try:
        for scratch.folder in _own_folders(parent, f"{prefix}*"):
            if lock := _take_over(scratch.folder):
                break
        else:
            scratch.folder, lock = _new_folder(parent, prefix)
        warn_of_leftovers(parent, in_use=scratch.folder)
        yield scratch
    except BrokenPipeError:
        raise
    except OSError as error:
        used = _size(scratch.folder)
        amount = f"up to about {size_text(scratch.needed)}" if scratch.needed > used else f"over {size_text(used)}"
        raise scratch_error(parent, error, f"This run needs {amount} of it. ") from error
    except (KeyboardInterrupt, SystemExit, OutputError, WorkersLostError):
        if keep := scratch.is_resumable:
            with suppress(OSError):  # after a hang-up there is no terminal to tell
                warn(f"the finished shards are kept in {scratch.folder}: run the same command to resume, or delete it")
        raise
    finally:
        if lock and keep:
            lock.release()
        elif lock:
            _delete(scratch.folder, lock)


def warn_of_leftovers(parent: Path, in_use: Path | None = None) -> None:
    """Name the folders that this user's stopped runs left. They may hold hours of work, so they are not removed."""
    with suppress(OSError):  # this run may have no need of the folder
        for folder in _own_folders(parent, f"{_PREFIX}*-{_user()}-*"):
            if folder == in_use:
                continue
            if lock := _take_over(folder):
                lock.release()
                warn(
                    f"a stopped run left {size_text(_size(folder))} in {folder}: "
                    "repeat its command to resume, or delete the folder"
                )
            elif (folder / _MARKER).exists() and _data_files(folder):
                warn(
                    f"another run has {size_text(_size(folder))} in {folder}, and without file locks there is no "
                    f"telling whether it is still going. If not, delete the folder, or just its {_MARKER} to resume"
                )


def _user() -> int:
    return os.getuid() if hasattr(os, "getuid") else 0


def _own_folders(parent: Path, pattern: str) -> list[Path]:
    """Those with the owner and mode that a new private folder gets here; some file systems keep neither as asked."""

    def owner_and_mode(path: Path) -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = path.lstat()
            return status.st_uid, status.st_mode
        return None

    if not (found := sorted(parent.glob(pattern))):
        return []
    with tempfile.TemporaryDirectory(prefix=f"{_PREFIX}probe.", dir=parent) as probe:
        expected = owner_and_mode(Path(probe))
    return [folder for folder in found if owner_and_mode(folder) == expected]


def _lock(folder: Path) -> "BaseFileLock":
    """Raises filelock.Timeout if another run holds the folder."""
    from filelock import FileLock, SoftFileLock, Timeout

    if not (folder / _MARKER).exists():
        try:
            return FileLock(folder / LOCK, mode=0o600, fallback_to_soft=False).acquire(timeout=0).lock
        except Timeout:
            raise
        except OSError:  # file systems have several ways to say that they have no locks
            pass
    return SoftFileLock(folder / _MARKER, mode=0o600).acquire(timeout=0).lock


def _new_folder(parent: Path, prefix: str) -> tuple[Path, "BaseFileLock"]:
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    try:
        return folder, _lock(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def _take_over(folder: Path) -> "BaseFileLock | None":
    """The lock of a folder that a stopped run left; None if its run is starting, going or ending."""
    if not _data_files(folder):
        return None
    try:
        lock = _lock(folder)
    except OSError:
        return None
    if _data_files(folder):
        return lock
    _delete(folder, lock)  # its run has ended just now, and locking may have made the folder anew
    return None


def _delete(folder: Path, lock: "BaseFileLock") -> None:
    """The lock is held until the files are gone, and closed before it is deleted, as Windows and NFS require."""
    for _ in range(2):  # a task that has yet to stop may begin a file during the first pass
        for path in _data_files(folder):
            with suppress(OSError):
                path.unlink()
    lock.release()
    if _data_files(folder):
        warn(f"could not remove {size_text(_size(folder))} of scratch files: delete {folder}")
    else:
        shutil.rmtree(folder, ignore_errors=True)


def _data_files(folder: Path) -> list[Path]:
    with suppress(FileNotFoundError):
        return [path for path in folder.glob("*") if not path.name.startswith(LOCK)]
    return []


def _size(folder: Path) -> int:
    size = 0
    for path in _data_files(folder):
        with suppress(FileNotFoundError):  # tasks rename and remove files as they go
            size += path.stat().st_size
    return size
