"""Repeating a request to a web server after a failure that may be temporary.

The libraries for S3, Google Cloud Storage and the Hub repeat their own requests. fsspec's web client does not.
"""

import time
from collections.abc import Callable
from typing import TypeVar

from tallygram.io.remote.clients import http_status, true_cause

Result = TypeVar("Result")

PAUSES = (0.1, 0.5, 2.0)  # The seconds to wait before each new attempt.
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


def may_pass(url: str, error: BaseException) -> bool:
    """Say whether a failure may be temporary: the server is busy, or an open connection was lost."""
    import aiohttp

    error = true_cause(url, error)
    if isinstance(error, aiohttp.ClientConnectorError):  # The address is wrong, or nothing listens there.
        return False
    is_lost = isinstance(error, (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError, EOFError, TimeoutError))
    return is_lost or http_status(error) in _PASSING_STATUSES


def with_retries(url: str, request: Callable[[], Result]) -> Result:
    """Call `request` and return its result, trying again after a failure that may be temporary.

    `PAUSES` gives the seconds to wait before each new attempt. If the last attempt fails too, its error is raised.
    """
    for pause in PAUSES:
        try:
            return request()
        except Exception as error:
            if not may_pass(url, error):
                raise
        time.sleep(pause)
    return request()
