"""Where a stage's tasks run: on this process's threads, or on a Dask cluster."""

import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Protocol, TypeVar

from tallygram.errors import InputError, UsageError, WorkersLostError, warn
from tallygram.memory import Budget
from tallygram.parallel import Workers

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 5
_DASK_ITSELF = 100 * 10**6  # bytes that a process needs for Dask's modules
_DASK_SAFE_SHARE = 0.6  # of a worker's limit; Dask pauses a worker at 0.8


class Runner(Protocol):
    def task_bytes(self, words: int) -> int:
        """The memory that one task may use, beside a vocabulary of this size."""

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """The results, in order."""


class LocalRunner:
    def __init__(self, workers: Workers, budget: Budget) -> None:
        self._threads, self.map, self._budget = workers.threads, workers.map, budget

    def task_bytes(self, words: int) -> int:
        return self._budget.room(words, self._threads) // self._threads


class DaskRunner:
    """Scheduling, retries and lost workers are left to Dask."""

    def __init__(self, client: Any, budget: Budget) -> None:
        self._client = client
        if not client.nthreads():
            warn("the Dask cluster has no worker yet; waiting for one")
            client.wait_for_workers(1)
        threads = client.nthreads()
        self._threads: int = max(threads.values())
        workers = client.scheduler_info()["workers"].values()
        share = min(int(_DASK_SAFE_SHARE * (worker["memory_limit"] or budget.total)) for worker in workers)
        if budget.is_given:
            share = min(share, budget.total // (len(threads) + 1))
        self.worker_budget = Budget(share - _DASK_ITSELF)
        self.client_budget = Budget(share - _DASK_ITSELF) if budget.is_given else budget
        try:
            self.worker_budget.room(0, self._threads)
        except InputError:
            raise UsageError(
                f"each Dask worker, and this process, would get only {share // 10**6} MB; "
                "raise --memory, which they all share, or the workers' own memory limit"
            ) from None

    def task_bytes(self, words: int) -> int:
        return self.worker_budget.room(words * self._threads, self._threads) // self._threads

    def require_shared(self, paths: Sequence[Path]) -> None:
        if missing := next(self.map(_missing, [paths])):
            raise InputError(
                f"the Dask workers cannot see {missing}; input and --temp-dir must be on a shared file system"
            )

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError
        from distributed.comm.core import CommClosedError

        futures = self._client.map(_call, [_Task(work, item) for item in items], pure=False)
        try:
            for future in futures:
                yield future.result()
        except (KilledWorker, FutureCancelledError, CommClosedError) as error:
            raise WorkersLostError(f"the Dask cluster could not finish a task: {error}") from error
        finally:
            if self._client.status == "running":
                self._client.cancel(futures)


class _Task:
    """Opaque, so that Dask does not search the arguments for tasks of its own."""

    def __init__(self, work: Callable[[Any], Any], item: Any) -> None:
        self.work, self.item = work, item


def _call(task: _Task) -> Any:
    return task.work(task.item)


def _missing(paths: Sequence[Path]) -> Path | None:
    return next((path for path in paths if not path.exists()), None)


@contextmanager
def connected(client: Any) -> Iterator[Any]:
    """A Dask client as it is, or one for the scheduler at an address or in a scheduler file."""
    if not isinstance(client, (str, os.PathLike)):
        yield client
        return
    try:
        from distributed import Client
    except ImportError:
        raise UsageError("a cluster needs Dask: install tallygram with its extra, `tallygram[dask]`") from None
    address = _address_of(client)
    try:
        made = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise WorkersLostError(f"cannot reach a Dask scheduler at {address} ({error}); is it running?") from error
    with made:
        yield made


def _address_of(scheduler: str | os.PathLike[str]) -> str:
    """Dask's own `scheduler_file=` would wait for ever for a misspelt name."""
    if isinstance(scheduler, str) and not os.path.isfile(scheduler):
        is_file_name = "://" not in scheduler and (scheduler.endswith(".json") or os.sep in scheduler)
        if not is_file_name:
            return scheduler
    deadline = time.monotonic() + _CONNECT_SECONDS  # a scheduler that is starting has yet to write it
    while True:
        try:
            return str(json.loads(Path(scheduler).read_bytes())["address"])
        except (OSError, ValueError, LookupError, TypeError) as error:
            if time.monotonic() >= deadline:
                reason = error.strerror if isinstance(error, OSError) else "it holds no address"
                raise WorkersLostError(
                    f"cannot read the scheduler file {os.fspath(scheduler)} ({reason}); "
                    "`dask scheduler --scheduler-file` keeps one while it runs"
                ) from error
        time.sleep(0.1)
