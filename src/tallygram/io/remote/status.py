"""Whether a remote file is there, and whether it has changed."""

from contextlib import suppress
from typing import Any, TypeAlias

from tallygram.io.remote.clients import explaining, file_system, why_missing
from tallygram.io.remote.urls import HUB, is_web, parse_url, scheme_of
from tallygram.io.remote.web import PAGE_TYPES, WebPageError, open_body

Details: TypeAlias = dict[str, Any]  # what fsspec's `info` says of a file or folder

UNKNOWN_VERSION = ""

# The keys under which fsspec's file systems give a value that a new file of the same name and size does not share.
_VERSION_KEYS = (
    *("ETag", "Last-Modified", "Content-MD5", "Digest"),  # the web
    "LastModified",  # S3, which also has an ETag
    "generation",  # Google Cloud Storage
    *("etag", "xet_hash"),  # the Hugging Face Hub, and Azure
    *("mtime", "modify", "created"),  # local files and SFTP, FTP, and memory
)


def details_of(url: str) -> Details:
    """Asks the server every time, and raises the library's own errors."""
    system, path = file_system(url)
    return _details_on_hub(system, path) if scheme_of(url) == HUB else dict(system.info(path))


def _details_on_hub(system: Any, path: str) -> Details:
    """huggingface_hub ignores `use_listings_cache`, and a refreshed `info` leaves out the hash.

    So a file is looked up as `hf_hub_download` does it, with a HEAD request to the address of its content.
    """
    import huggingface_hub as hub
    from huggingface_hub.errors import EntryNotFoundError

    try:
        target = system.resolve_path(path)
    except FileNotFoundError:
        system.invalidate_cache()  # it would remember that a repository is missing, even after it is made
        raise
    if name := getattr(target, "path_in_repo", ""):
        address = hub.hf_hub_url(
            target.repo_id, name, repo_type=target.repo_type, revision=target.revision, endpoint=system.endpoint
        )
        with suppress(EntryNotFoundError):  # it may still be a folder
            file = hub.get_hf_file_metadata(address, token=system.token)
            return {"name": target.unresolve(), "type": "file", "size": file.size, "etag": file.etag}
    return dict(system.info(path, refresh=True))


def details_unless_missing(url: str) -> Details | None:
    with explaining(url):
        try:
            return details_of(url)
        except Exception as error:
            if why_missing(url, error):
                return None
            raise


def exists(url: str) -> bool:
    """False if the answer is "not found" or "forbidden", or a web page in place of the file.

    Any other failure, such as a 503 or a lost connection, says nothing of the file and raises an InputError.
    """
    details = details_unless_missing(url)
    if details is None or details["type"] == "directory":
        return False
    if is_web(url) and details.get("mimetype", "").strip().lower() in PAGE_TYPES:
        try:
            with open_body(url, details["size"]):
                return True
        except WebPageError:
            return False
    return True


def version_of(url: str) -> str:
    """A string to keep, and to give to `has_changed` later. It is empty if the server gives no tag, hash or date."""
    with explaining(url):
        return version_in(url, details_of(url))


def version_in(url: str, details: Details) -> str:
    from hashlib import sha256

    marks = [(key, str(details[key])) for key in _VERSION_KEYS if details.get(key)]
    if not marks:
        return UNKNOWN_VERSION
    # The query may choose the file, as in /download?id=7, and two files may have one date.
    return sha256(repr((details["size"], marks, parse_url(url).query)).encode()).hexdigest()


def has_changed(earlier: str, now: str) -> bool:
    """The one place that compares two versions. A file counts as changed unless its server shows that it has not."""
    return earlier == UNKNOWN_VERSION or earlier != now
