"""Small JSON files that record what each file in an output folder was made from."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from tallygram.io import remote
from tallygram.io.files import PathName, is_file, open_raw
from tallygram.io.output import Writer, open_output
from tallygram.runtime.errors import OutputError
from tallygram.runtime.progress import show_progress


@dataclass(frozen=True)
class Ingredients:
    """Everything that decides the content of a file."""

    settings: str
    versions: Sequence[str]  # of the files that are read, as `version_of` gives them

    def plus(self, settings: object = "", versions: Sequence[str] = ()) -> "Ingredients":
        return Ingredients(self.settings + repr(settings), [*self.versions, *versions])


def version_of(path: PathName) -> str:
    """A digest of a local file, since its size and time may outlast a change; or what a remote file's server says."""
    if url := remote.url_of(path):
        return remote.version_of(url)
    with open_raw(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def make_once(
    path: str, receipt_path: str, ingredients: Ingredients, write: Callable[[Writer], Counter[str]]
) -> tuple[Counter[str], bool]:
    """Write a file, unless its receipt shows that it was made from these ingredients and is still as it was.

    Returns the totals that `write` gave, and whether the file was there already.
    """
    settings = hashlib.sha256(ingredients.settings.encode()).hexdigest()
    match read_receipt(receipt_path):
        case {"settings": saved_settings, "versions": list(versions), "file": str(file), "totals": dict(saved_totals)}:
            if (
                saved_settings == settings
                and len(versions) == len(ingredients.versions)
                and not any(map(remote.has_changed, versions, ingredients.versions))
                and is_file(path)
                and not remote.has_changed(file, version_of(path))
            ):
                return Counter(saved_totals), True
    make_folder_for(path)
    with open_output(path) as out, show_progress(False):
        totals = write(out)
    write_receipt(receipt_path, settings=settings, versions=ingredients.versions, file=version_of(path), totals=totals)
    return totals, False


def read_receipt(path: str) -> dict[str, Any]:
    """A receipt that is missing or damaged proves nothing, so it is read as empty."""
    if not is_file(path):
        return {}
    with open_raw(path) as file:
        try:
            receipt = json.load(file)
        except ValueError:
            return {}
    return receipt if isinstance(receipt, dict) else {}


def write_receipt(path: str, **facts: object) -> None:
    make_folder_for(path)
    with open_output(path) as out:
        out.write(json.dumps(facts).encode())


def make_folder_for(path: str) -> None:
    url = remote.url_of(path)
    if url and not url.startswith("file://"):  # an object store needs none
        return
    folder = os.path.dirname(path.removeprefix("file://"))
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise OutputError(f"cannot make the folder {folder}: {error.strerror}") from error
