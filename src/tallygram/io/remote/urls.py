"""Recognising a URL, and separating the parts that may be shown from the parts that may be secret."""

import os
import re
from typing import NamedTuple
from urllib.parse import unquote

WEB = ("http", "https")
S3 = ("s3", "s3a")
GOOGLE = ("gs", "gcs")
BUCKETS = (*S3, *GOOGLE)
HUB = "hf"

_AZURE = ("abfs", "abfss", "az", "wasb", "wasbs")  # in container@account, the @ does not follow a user
_USUAL_SCHEME = {"s3a": "s3", "gcs": "gs"}
_SCHEME = re.compile(r"([a-z][a-z0-9+]+):(//?)")  # two letters or more, unlike a Windows drive
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^:]*)(:\d+)?")
_WEB_QUERY = re.compile(r"[?#]")
_STORE_QUERY = re.compile(r"\?[\w.-]+=")  # in a store, any other question mark is a wildcard
_URL_IN_TEXT = re.compile(r"(?i)(?<![a-z0-9+])[a-z][a-z0-9+]+://\S*[^\s'\",.:;)]")


class UrlParts(NamedTuple):
    scheme: str
    credentials: str  # the user and password, without the @
    location: str  # the host or bucket, and the path
    query: str  # with its question mark

    @property
    def public(self) -> str:
        """The URL as messages show it."""
        return f"{self.scheme}://{self.location}"

    @property
    def canonical(self) -> str:
        """The public URL, spelt in one way where a file has several names."""
        location = re.sub("@main(?=/|$)", "", self.location, count=1) if self.scheme == HUB else self.location
        return f"{_USUAL_SCHEME.get(self.scheme, self.scheme)}://{location}"

    def hide_secrets(self, message: str) -> str:
        """A library may repeat the credentials or the query in its message, whole or in pieces."""
        pieces = {self.credentials, *self.credentials.split(":", 1), self.query[1:], *self.query[1:].split("&")}
        pieces |= set(map(unquote, pieces))
        for secret in sorted(filter(None, pieces), key=len, reverse=True):
            message = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "...", message)
        return public_name(message)


def url_of(path: object) -> str | None:
    """None for anything but a URL. A Path has lost one of the slashes after the scheme, which is put back."""
    name = os.fspath(path) if isinstance(path, os.PathLike) else path
    if not isinstance(name, str) or not (match := _SCHEME.match(name)):
        return None
    if match[2] == "/" and os.path.exists(f"{match[1]}:"):
        return None
    return f"{match[1]}://{'/' * (match[1] == 'file' and match[2] == '/')}{name[match.end() :]}"


def scheme_of(url: str) -> str:
    return url.partition(":")[0]


def is_web(url: str) -> bool:
    return scheme_of(url) in WEB


def parse_url(url: str) -> UrlParts:
    """Unlike `urlsplit`, this allows for wildcards, and for a password that was pasted without percent-encoding."""
    scheme, _, rest = url.partition("://")
    if scheme == "file":
        return UrlParts(scheme, "", rest, "")
    end = _end_of_credentials(scheme, rest)
    credentials, rest = rest[: max(end, 0)], rest[end + 1 :]
    query = (_WEB_QUERY if scheme.lower() in WEB else _STORE_QUERY).search(rest)
    start = query.start() if query else len(rest)
    return UrlParts(scheme, credentials, rest[:start], rest[start:])


def _end_of_credentials(scheme: str, rest: str) -> int:
    """The index of the @ that follows the credentials in the text after `://`, or -1 if there are none."""
    end = _end_of_authority(rest, 0)
    authority = rest[:end]
    if ":" not in authority and scheme in _AZURE:
        return -1
    # A colon that no port follows starts a password, which here holds a slash, a question mark or a hash sign.
    has_port = scheme not in BUCKETS and _HOST_AND_PORT.fullmatch(authority)
    if ":" in authority and "@" not in authority and not has_port and "@" in rest:
        end = _end_of_authority(rest, rest.index("@"))
    return rest.rfind("@", 0, end)


def _end_of_authority(rest: str, start: int) -> int:
    mark = re.search("[/?#]", rest[start:])
    return start + mark.start() if mark else len(rest)


def public_name(text: str) -> str:
    """The text with each URL in it reduced to its public parts. White space ends a URL here, unlike in `parse_url`."""
    return _URL_IN_TEXT.sub(lambda url: parse_url(url[0]).public, text)
