"""Files behind URLs, through fsspec. A URL may hold credentials, so messages show only its `public_name`."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from tallygram.io.extras import import_extra
from tallygram.runtime.budget import Budget
from tallygram.runtime.errors import InputError, OutputError, TallygramError, UsageError

_SCHEME = re.compile(r"([a-z][a-z0-9+]+):(//?)")  # two letters or more, unlike a Windows drive
_USER = re.compile(r"(?<=://)(?:[^/@\s]*:(?!\d+/)[^@\s]*|[^/@\s]*)@")  # a password may hold a slash, but is no port
_WEB_QUERY = re.compile(r"(https?://[^?\s]*)\?[^\s'\"]*")
_WEB = ("http", "https")
_BUCKETS = ("s3", "s3a", "gs", "gcs")
_ATOMIC_UPLOADS = (*_BUCKETS, "hf")  # these show a file only once all of it has arrived
_EXTRAS = {"s3": "s3", "s3a": "s3", "gs": "gcs", "gcs": "gcs"}  # any other scheme has the extra `remote`
_VERSION_KEYS = ("size", "ETag", "etag", "generation", "blob_id", "mtime", "LastModified", "Last-Modified", "created")

CLIENT_BYTES = 80 * 10**6  # the memory of fsspec, a store's client and the blocks in transit; measured, and rounded up
_REQUEST_BYTES = 1 << 22  # enough to hide a request's delay, and little of a memory budget
_LEAST_PART_BYTES, _MOST_PARTS = 1 << 23, 9000  # S3 takes up to 10,000 parts, each of 5 MiB or more
_SILENT_SECONDS = 60  # a web server that sends nothing for so long is taken to be gone


def url_of(path: object) -> str | None:
    """None for anything but a URL. A Path has lost one of the slashes after the scheme, which is put back."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not (match := _SCHEME.match(name)):
        return None
    if match[2] == "/" and os.path.exists(f"{match[1]}:"):
        return None
    return f"{match[1]}://{'/' * (match[1] == 'file' and match[2] == '/')}{name[match.end() :]}"


def is_web(url: str) -> bool:
    return _scheme(url) in _WEB


def _scheme(url: str) -> str:
    return url.partition(":")[0]


def public_name(text: str) -> str:
    """Without the user, password and signed query of any URL in it."""
    return _WEB_QUERY.sub(r"\1", _USER.sub("", text))


@contextmanager
def _explaining(url: str, kind: type[TallygramError] = InputError) -> Iterator[None]:
    """Each file system has error classes of its own, whose messages and causes may repeat the credentials."""
    try:
        yield
    except (TallygramError, MemoryError):
        raise
    except Exception as error:
        cause = error.__cause__ or error if isinstance(error, FileNotFoundError) else error
        is_missing = isinstance(error, FileNotFoundError) and (not is_web(url) or getattr(cause, "status", 404) == 404)
        if is_missing and kind is InputError and not isinstance(cause, ConnectionError) and not _has_errno(cause):
            raise InputError(f"no such file or folder: {public_name(url)}") from None
        reason = public_name(" ".join(str(cause).split())) or type(cause).__name__
        for secret in [*_USER.findall(url), *re.findall(r"\?(.+)", url)]:
            for part in {secret, *secret.rstrip("@").split(":")}:
                reason = reason.replace(part, "...").replace(unquote(part), "...") if part else reason
        verb = "read" if kind is InputError else "write"
        comfort = "" if kind is InputError else ". No partial file is left under that name"
        raise kind(
            f"cannot {verb} {public_name(url)}: {reason}. "
            f"Check the address, the connection and your credentials{comfort}"
        ) from None


def _has_errno(error: BaseException) -> bool:
    """fsspec reports a web server that it cannot reach as a missing file, caused by the system's own error."""
    return not isinstance(error, FileNotFoundError) and bool(getattr(error, "errno", None))


def _file_system(url: str) -> tuple[Any, str]:
    """The file system, and the path in it. Listings are not kept, since a long-lived process would see stale ones."""
    scheme = _scheme(url)
    extra = _EXTRAS.get(scheme, "remote")
    fsspec = import_extra("fsspec", extra, public_name(url))
    if scheme not in fsspec.available_protocols():
        raise UsageError(f"{public_name(url)} has an unknown scheme; try s3://, gs://, hf:// or https://")
    if scheme in _BUCKETS and _USER.search(url):
        raise UsageError(f"{public_name(url)}: this store takes credentials from the environment, and not from the URL")
    try:
        fsspec.get_filesystem_class(scheme)
    except ImportError as error:
        is_ours = scheme in (*_ATOMIC_UPLOADS, *_WEB)
        remedy = f"pip install 'tallygram[{extra}]'" if is_ours else str(error)
        raise UsageError(f"{public_name(url)} needs a library for {scheme}://: {remedy}") from None
    options: dict[str, Any] = {"use_listings_cache": False}
    if is_web(url):
        aiohttp = import_extra("aiohttp", extra, public_name(url))
        timeout = aiohttp.ClientTimeout(sock_connect=_SILENT_SECONDS, sock_read=_SILENT_SECONDS)  # none on the whole
        # A signed query must be sent just as it was given.
        options |= {"client_kwargs": {"timeout": timeout, "trust_env": True}, "encoded": "?" in url}
    system, path = fsspec.core.url_to_fs(url, **options)
    return system, path


def exists(url: str) -> bool:
    """A file that may not be seen counts as missing, since S3 refuses to tell the two apart."""
    with _explaining(url), suppress(FileNotFoundError, PermissionError):
        system, path = _file_system(url)
        return bool(system.info(path)["type"] == "file")
    return False


def remove(url: str) -> None:
    if exists(url):
        with _explaining(url, OutputError):
            system, path = _file_system(url)
            system.rm_file(path)


def list_files(url: str) -> tuple[str | None, dict[str, int]]:
    """The size of each file that a name, a folder or a pattern stands for, in order of name.

    First comes the URL of the folder that was searched, or None if `url` names one file.
    """
    with _explaining(url):
        system, path = _file_system(url)
        if wildcard := None if is_web(url) else re.search(r"[^/]*[*?\[].*", path):
            root, found = path[: wildcard.start()], system.glob(path, detail=True)
            folder = url.rstrip("/").removesuffix(wildcard[0].rstrip("/"))
            for name in [name for name, info in found.items() if info["type"] == "directory"]:
                found |= system.find(name, detail=True)
        elif (info := system.info(path))["type"] == "directory":
            root, folder, found = info["name"].rstrip("/") + "/", url.rstrip("/") + "/", system.find(path, detail=True)
        else:
            return None, {url: info["size"] or 0}
    names = [name for name, info in found.items() if info["type"] == "file" and not name.endswith("/")]
    names.sort(key=lambda name: name.split("/"))
    return folder, {folder + name.split("/", root.count("/"))[-1]: found[name]["size"] or 0 for name in names}


def version_of(url: str) -> str:
    """What the server says of a file that changes when it is replaced."""
    with _explaining(url):
        system, path = _file_system(url)
        info = system.info(path)
    return repr([info.get(key) for key in _VERSION_KEYS])


@contextmanager
def open_url(url: str) -> Iterator[io.BufferedReader]:
    with _explaining(url):
        system, path = _file_system(url)
        # Many web servers cannot send part of a file. A block size of 0 reads it in one request, with no seeking.
        file = system.open(path, "rb", block_size=0 if is_web(url) else _REQUEST_BYTES)
    stream: io.BufferedReader = io.BufferedReader(_RemoteFile(url, file))
    with file, stream:
        yield stream


class _RemoteFile(io.RawIOBase):
    def __init__(self, url: str, file: Any) -> None:
        self._url, self._file = url, file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return not is_web(self._url)

    def seek(self, offset: int, whence: int = 0) -> int:
        self._file.seek(offset, whence)
        return int(self._file.tell())

    def readinto(self, buffer: Any) -> int:
        with _explaining(self._url):
            data = self._file.read(len(buffer))
            if not data and self.seekable() and self._file.tell() < (getattr(self._file, "size", 0) or 0):
                raise EOFError("the transfer stopped before the end of the file")
        buffer[: len(data)] = data
        return len(data)


def require_writable(url: str) -> None:
    """Finds what can be found without writing: a missing library or bucket, or a server that does not answer."""
    if is_web(url) or url.endswith("/") or "*" in url:
        problem = "a web address can only be read" if is_web(url) else "give the name of one file"
        raise OutputError(f"cannot write {public_name(url)}: {problem}")
    with _explaining(url, OutputError), suppress(PermissionError):  # one may be allowed to write, and not to look
        system, path = _file_system(url)
        if _scheme(url) in _BUCKETS:
            bucket, _, key = path.partition("/")
            if not key:
                raise IsADirectoryError("it is a bucket, so add the name of a file")
            try:
                system.info(bucket)
            except FileNotFoundError:
                raise OSError("there is no such bucket") from None


def upload(file: Path, url: str) -> None:
    """The URL holds either its earlier content or all of the file."""
    with _explaining(url, OutputError):
        system, path = _file_system(url)
        if _scheme(url) in ("s3", "s3a"):  # by default, s3fs holds ten parts of 50 MB
            part_bytes = max(_LEAST_PART_BYTES, file.stat().st_size // _MOST_PARTS)
            system.put_file(str(file), path, chunksize=part_bytes, max_concurrency=1)
        elif _scheme(url) in _ATOMIC_UPLOADS:
            system.put_file(str(file), path)
        else:
            partial = f"{path.rpartition('/')[0]}/{file.name}"
            try:
                system.put_file(str(file), partial)
                system.mv(partial, path)
            except BaseException:
                with suppress(Exception):
                    system.rm_file(partial)
                raise


def cache_folder() -> Path:
    """For copies of remote models, and outputs that wait to be uploaded."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    folder = Path(os.environ.get("TALLYGRAM_CACHE") or Path(home, "tallygram"))
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise OutputError(
            f"cannot make the folder {folder}: {error.strerror}. Set TALLYGRAM_CACHE to another"
        ) from None
    return folder


def beside_client(budget: Budget) -> Budget:
    """With the libraries for remote files taken out, which inputs and outputs share."""
    return budget if budget.has_remote_client else replace(budget.beside(CLIENT_BYTES), has_remote_client=True)
