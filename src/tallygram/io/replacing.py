"""Writing a file so that its name always holds either the earlier content or the whole new one.

The content goes into a hidden partial file, which its writer keeps locked until it is renamed. The system frees the
locks of a killed process, so a partial file that can be locked has been abandoned.
"""

import errno
import functools
import os
import platform
import stat
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tallygram.io import remote
from tallygram.runtime.errors import warn

_ABANDONED_SECONDS = 24 * 3600  # where locks cannot tell: longer than a live run goes without writing
_WINDOWS_IN_USE = (5, 32, 1224)  # ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_USER_MAPPED_FILE


@contextmanager
def replacing(name: str) -> Iterator[tuple[BinaryIO, Callable[[], None]]]:
    """A new file that takes the name once it is whole, and a call that starts moving its data to the disk."""
    from concurrent.futures import ThreadPoolExecutor

    target = Path(os.path.realpath(name))
    _clear_abandoned(target.parent)
    with _partial_file(target.parent) as (partial, stream):
        with stream, ThreadPoolExecutor(1) as background:
            with suppress(OSError):  # there may be no earlier file, or no permissions on this file system
                partial.chmod(stat.S_IMODE(target.stat().st_mode))
            syncing = background.submit(lambda: None)

            def sync() -> None:
                """Does nothing while the disk is still busy with the data of an earlier call."""
                nonlocal syncing
                if syncing.done():
                    syncing.result()
                    syncing = background.submit(os.fsync, stream.fileno())

            yield stream, sync
            stream.flush()
            syncing.result()
            sync()
            syncing.result()
        try:
            os.replace(partial, target)
        except OSError as error:
            if getattr(error, "winerror", None) not in _WINDOWS_IN_USE:
                raise
            raise OSError(
                errno.EBUSY,
                "Windows cannot replace a file that is in use, as the file of a loaded model is. Choose another name, "
                "or first delete the model object and close any program that has the file open",
            ) from error


@contextmanager
def uploading(url: str) -> Iterator[BinaryIO]:
    """A local file that is sent to the URL once it is whole."""
    folder = remote.cache_folder()
    _clear_abandoned(folder)
    with _partial_file(folder) as (partial, stream):
        with stream:
            yield stream
        remote.upload(partial, url)


@contextmanager
def _partial_file(folder: Path) -> Iterator[tuple[Path, BinaryIO]]:
    """A new file that stays locked after its stream is closed, and is removed at the end if it is still there."""
    with ExitStack() as stack:
        while True:
            partial = folder / f"{_prefix_of_this_host()}{os.urandom(6).hex()}.partial"
            stack.callback(partial.unlink, missing_ok=True)
            stream = stack.enter_context(open(partial, "xb"))
            if _lock(stream.fileno(), as_writer=True):
                stack.callback(os.close, os.dup(stream.fileno()))
            if partial.exists():  # another run may have cleared it away just before it was locked
                break
        yield partial, stream


def _prefix_of_this_host() -> str:
    """Some network file systems keep each host's locks apart, so a lock speaks only for the files of its own host."""
    return f".tallygram-{zlib.crc32(os.fsencode(platform.node())):08x}-"


def _lock(descriptor: int, as_writer: bool) -> bool:
    """False if there are no locks here. A writer waits for the lock, and anyone else gets BlockingIOError."""
    if sys.platform == "win32":
        return False
    import fcntl  # filelock would truncate the file that it locks

    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX if as_writer else fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        raise
    except OSError:
        return False
    return True


@functools.cache  # a program that saves thousands of models into one folder must not list it for each
def _clear_abandoned(folder: Path) -> None:
    """Remove the partial files that were certainly abandoned, and name those that probably were."""
    for partial in filter(os.path.isfile, folder.glob(".tallygram-*.partial")):
        with suppress(OSError), open(partial, "rb") as file:  # it may be locked, gone by now, or another user's
            if _lock(file.fileno(), as_writer=False) and partial.name.startswith(_prefix_of_this_host()):
                partial.unlink()
            elif time.time() - partial.stat().st_mtime > _ABANDONED_SECONDS:
                warn(f"{partial} is the unfinished output of a run that has not written for over a day; delete it")
