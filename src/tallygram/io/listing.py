"""The data files that the name of a file, a folder, a pattern or a URL stands for."""

import glob
import os
import re
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from tallygram.io import remote
from tallygram.io.compression import COMPRESSIONS
from tallygram.io.files import STANDARD_STREAM, PathName, display_name, file_status, is_pattern
from tallygram.io.run_files import LOCAL_URL, FileIdentity, Inputs, files_matching, identity, identity_of_status
from tallygram.runtime.errors import InputError, quoted, warn

DATA_SUFFIXES = ("txt", "jsonl", "ndjson", "json", "csv", "tsv", "parquet", "xlsx", "npy", "bin")

# What Spark, Hugging Face, Megatron, people and we ourselves leave beside data.
_NOT_DATA_NAME = re.compile(
    r"(?i:readme|licen[cs]e|copying)(\.(md|txt|rst))?|_SUCCESS|_(common_)?metadata|_(started|committed)_\w+"
    r"|dataset_(info|infos|dict)\.json|~\$.*|.*~|Thumbs\.db|desktop\.ini|.*\.(crc|idx|tallygram\.json)"
)
_NOT_DATA_FOLDER = re.compile(r"(^|/)(\.[^/]*$|\.[^/]*/|(_temporary|_delta_log|_spark_metadata|__MACOSX)/)")
_SUFFIXES = re.compile(rf"(\.({'|'.join(DATA_SUFFIXES)}))?(\.({'|'.join(COMPRESSIONS)}))?$")


@dataclass(frozen=True)
class Listing:
    paths: list[PathName]
    sizes: dict[PathName, int]  # of those that can be read twice, unlike a pipe
    inputs: Inputs


def data_suffix(name: str) -> str:
    """The suffix that says what a file holds, in lower case: "csv" for `a.CSV.gz`."""
    stem, dot, suffix = name.lower().rpartition(".")
    if suffix in COMPRESSIONS:
        _, dot, suffix = stem.rpartition(".")
    return suffix if dot else ""


def list_data(names: Iterable[PathName], advice: str = "") -> Listing:
    """A file that is named is always read. `advice` is for a missing file whose name looks like a sentence."""
    paths: list[PathName] = []
    sizes: dict[PathName, int] = {}
    identities: set[FileIdentity] = set()
    folders: set[Path] = set()
    remote_folders: set[str] = set()
    for name in names:
        found: dict[str, int | None]
        if url := remote.url_of(name):
            if remote.is_web(url) and remote.parse_url(url).location.endswith("/"):
                raise InputError(f"{display_name(url)} is a folder, but a web server cannot be listed; name each file")
            folder, listed = remote.list_files(url)
            identities.update(filter(None, map(identity, listed)))
            found = {
                each: size for each, size in listed.items() if not _NOT_DATA_FOLDER.search(each[len(folder or url) :])
            }
            is_search, is_folder = folder is not None, folder == url.rstrip("/") + "/"
            if is_folder and url.startswith(LOCAL_URL):
                folders.add(Path(url.removeprefix(LOCAL_URL)).resolve())
            elif is_folder:
                remote_folders.add(remote.parse_url(url).canonical.rstrip("/") + "/")
        elif is_search := name != STANDARD_STREAM and ((is_folder := os.path.isdir(name)) or is_pattern(name)):
            if not is_folder:
                _warn_of_closed_folders(os.fspath(name))
            found = _search(name, folders, identities)
        else:
            found = {os.fspath(name): _size_of_named_file(name, advice, identities)}
        chosen = _data_among(list(found), name, is_folder, advice) if is_search else list(found)
        paths += chosen
        sizes.update((each, size) for each in chosen if (size := found[each]) is not None)
    return Listing(paths, sizes, Inputs(frozenset(identities), frozenset(folders), frozenset(remote_folders)))


def _missing(name: PathName, advice: str) -> InputError:
    if advice and isinstance(name, str) and len(name.split()) != 1:
        return InputError(f"no such file or folder: {quoted(display_name(name))}. {advice}")
    return InputError(f"no such file or folder: {display_name(name)}")


def _size_of_named_file(name: PathName, advice: str, identities: set[FileIdentity]) -> int | None:
    status, is_standard_input = file_status(name), os.fspath(name) == STANDARD_STREAM
    if not status and not is_standard_input:
        raise _missing(name, advice)
    if not status or not stat.S_ISREG(status.st_mode):
        return None
    identities.add(identity_of_status(status))
    return None if is_standard_input else status.st_size


def _search(name: PathName, folders: set[Path], identities: set[FileIdentity]) -> dict[str, int | None]:
    """A file that has several names here is found under the first."""
    found: dict[str, int | None] = {}
    seen: set[FileIdentity] = set()
    root = (
        len(os.path.join(name, "")) if os.path.isdir(name) else len(os.path.dirname(re.split(r"[*?\[]", str(name))[0]))
    )
    for path, status in files_matching(name, folders):
        if not status or not stat.S_ISREG(status.st_mode):
            found[path] = None
        elif (file_identity := identity_of_status(status)) not in seen:
            seen.add(file_identity)
            if not _NOT_DATA_FOLDER.search(path[root:]):
                found[path] = status.st_size
    identities |= seen
    return found


def _warn_of_closed_folders(pattern: str) -> None:
    """`glob` passes over a folder that it may not read. That is no error, as a wildcard may match lost+found."""
    for parent in Path(pattern).parents:
        for folder in glob.glob(os.path.join(parent, ""), recursive=True):
            if not os.access(folder, os.R_OK | os.X_OK):
                warn(f"the folder {folder} cannot be read, so {pattern} matches none of its files")
        if glob.escape(str(parent)) == str(parent):  # the folders above this one are not listed
            return


def _data_among(paths: list[str], searched: PathName, is_folder: bool, advice: str) -> list[str]:
    if not paths:
        if is_folder:
            raise InputError(f"the text is empty: there is no file in the folder {display_name(searched)}")
        raise _missing(searched, advice)
    data = [path for path in paths if not _NOT_DATA_NAME.fullmatch(path.replace(os.sep, "/").rpartition("/")[2])]
    if is_folder and not data:
        raise InputError(
            f"the folder {display_name(searched)} holds no data, only files such as {display_name(paths[0])}. "
            "To read such a file, name it"
        )
    if len({path.rpartition(".")[2] for path in data}) > 1 or any(path.endswith(COMPRESSIONS) for path in data[:1]):
        _refuse_twins(data)
    return data or paths


def _refuse_twins(paths: list[str]) -> None:
    by_stem: dict[str, str] = {}
    for path in paths:
        if (twin := by_stem.setdefault(_SUFFIXES.sub("", path, 1), path)) != path:
            raise InputError(
                f"{display_name(twin)} and {display_name(path)} may be the same data in two forms, which would count "
                "twice. Name the files that you want, or give a pattern such as 'FOLDER/*.gz'"
            )
