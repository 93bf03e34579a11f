"""Where a stage's tasks run: on this process's threads, or on a Dask cluster."""

import json
import logging
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from tallygram.io.files import PathName
from tallygram.pipeline.dask_tasks import DaskTasks
from tallygram.runtime import parallel, progress
from tallygram.runtime.budget import Budget
from tallygram.runtime.errors import InputError, UsageError, WorkersLostError, option
from tallygram.runtime.memory_costs import DASK_BYTES, TASK_WORD_BYTES
from tallygram.runtime.pages import release_freed_memory

Item = TypeVar("Item")
Result = TypeVar("Result")

_CONNECT_SECONDS = 5
_DASK_SAFE_SHARE = 0.6  # of a worker's limit; Dask pauses a worker at 0.8


class Runner:
    """This one uses the threads of this process."""

    is_remote = False  # whether tasks may run on other machines
    _most_at_once: int | None = None

    def size_tasks(self, budget: Budget, words: int) -> int:
        """The memory that one task may use for n-grams, given this process's budget and the size of the vocabulary.

        Beside a large vocabulary, fewer tasks run at once from now on, so that each has room for its own columns.
        """
        threads, for_words = parallel.thread_count(), TASK_WORD_BYTES * words
        room = budget.room(words, threads) + for_words  # a vocabulary's own cost allows for one task
        tasks = max(1, min(threads, room // max(1, 2 * for_words)))
        self._most_at_once = tasks if tasks < threads else None
        return room // tasks - for_words

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        """The results, in order."""

        def run_and_release(item: Item) -> Result:
            result = work(item)
            release_freed_memory()  # the next task may go to another thread
            return result

        return parallel.stream(run_and_release if self._most_at_once else work, items, self._most_at_once)

    def run_stage(self, name: str, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """All the results, with a progress bar of this name."""
        results = []
        with progress.stage(name, len(items)) as advance:
            for result in self.map(work, items):
                results.append(result)
                advance(1)
        return results


class DaskRunner(Runner):
    """Sizes tasks for the workers that are there at the start."""

    is_remote = True

    def __init__(self, client: Any, budget: Budget) -> None:
        self._tasks = DaskTasks(client)
        workers = self._tasks.wait_for_workers()
        self._threads: int = max(worker["nthreads"] for worker in workers)
        self._share = min(int(_DASK_SAFE_SHARE * (worker["memory_limit"] or budget.total)) for worker in workers)
        if budget.is_given:
            # Workers that join later bring no more budget, so they take turns at the shares that there are.
            self._share = min(self._share, budget.total // (len(workers) + 1))
            self._most_at_once = (budget.total // self._share - 1) * self._threads  # one share is this process's
        self.worker_budget = Budget(self._share - DASK_BYTES)
        self.client_budget = replace(self.worker_budget, is_share=True) if budget.is_given else budget
        with self._explaining_small_share():
            self.worker_budget.room(0, self._threads)

    def size_tasks(self, budget: Budget, words: int) -> int:
        with self._explaining_small_share():
            for_words = TASK_WORD_BYTES * words * self._threads
            return self.worker_budget.reserving(for_words).room(0, self._threads) // self._threads

    def task_budget(self, held: int) -> Budget:
        """That of a worker, less so many bytes and what its other threads may take."""
        budget = replace(self.worker_budget, is_share=True).reserving(held)
        return budget.reserving(max(0, budget.free(1)) * (self._threads - 1) // self._threads)

    @contextmanager
    def _explaining_small_share(self) -> Iterator[None]:
        """The budget's own error would name a size for one worker as if it were the whole budget."""
        try:
            yield
        except InputError:
            raise UsageError(
                f"each Dask worker would get only {self._share // 10**6} MB, which is too little; "
                f"raise {option('memory')}, which they share with this process, or the workers' own memory limit"
            ) from None

    def require_shared(self, paths: Sequence[PathName]) -> None:
        if missing := next(self.map(_missing, [paths])):
            raise InputError(
                f"the Dask workers cannot see {missing}; "
                f"input and {option('temp_dir')} must be on a shared file system, "
                "and the workers must run as the same user"
            )

    def shares_folder_of(self, path: PathName) -> bool:
        """Whether the workers see a new file there. They might have a folder of that name on their own disks."""
        folder = os.path.dirname(os.path.realpath(path))
        with suppress(OSError), tempfile.NamedTemporaryFile(prefix=".tallygram-probe.", dir=folder) as probe:
            return not next(self.map(_missing, [[probe.name]]))
        return False

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return self._tasks.map(work, items, self._most_at_once)


def _missing(paths: Sequence[PathName]) -> PathName | None:
    return next((path for path in paths if not os.access(path, os.R_OK)), None)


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
    with _without_dask_logs():
        try:
            made = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise WorkersLostError(f"cannot reach a Dask scheduler at {address} ({error}); is it running?") from error
        try:
            yield made
        finally:
            with suppress(OSError):  # a scheduler that has gone cannot be told, and the run's own outcome stands
                made.close()


@contextmanager
def _without_dask_logs() -> Iterator[None]:
    """A client logs tracebacks for a lost scheduler, which we report as one error."""
    loggers = [logging.getLogger(name) for name in ("distributed", "distributed.client")]
    with ExitStack() as stack:
        for logger in loggers:
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL + 1)
        yield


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
