"""Tasks on a Dask cluster, made to behave like local ones: results, warnings and errors arrive here, in order."""

import queue
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from tallygram import __version__
from tallygram.runtime.errors import TallygramError, WorkersLostError, holding_warnings, option, warn
from tallygram.runtime.pages import release_freed_memory

_PATIENCE_SECONDS = 1.0  # with no result for so long, we ask whether the cluster is still there


@dataclass
class _Outcome:
    result: Any = None
    error: Exception | None = None
    warnings: set[str] = field(default_factory=set)


class _Task:
    """Opaque, so that Dask does not search the arguments for tasks of its own."""

    def __init__(self, work: Callable[[Any], Any], item: Any) -> None:
        self.work, self.item, self.version = work, item, __version__


def _run_task(task: _Task) -> _Outcome:
    """Runs on a worker. The task's own error is returned, so whatever Dask raises is a failure of the cluster."""
    outcome = _Outcome()
    try:
        if task.version != __version__:
            raise WorkersLostError(f"a Dask worker has tallygram {__version__}; install {task.version} there, as here")
        with holding_warnings(outcome.warnings):
            outcome.result = task.work(task.item)
    except Exception as error:
        if not isinstance(error, TallygramError):
            error.add_note(f"On a Dask worker:\n{traceback.format_exc()}")
        outcome.error = error
    release_freed_memory()  # the next task, and with it this share of the budget, may go to another worker
    return outcome


class DaskTasks:
    """Placing tasks, and repeating those of a lost worker, are left to Dask."""

    def __init__(self, client: Any) -> None:
        self._client = client
        self._is_waiting_for_workers = False

    def wait_for_workers(self) -> list[dict[str, Any]]:
        """Dask's description of each worker, once there is one."""
        while not (workers := self._workers()):
            list(self.map(bool, [None]))  # an adaptive cluster starts a worker only when a task is waiting
        return workers

    def map(self, work: Callable[[Any], Any], items: Sequence[Any], most_at_once: int | None = None) -> Iterator[Any]:
        """Each outcome is fetched as it comes, and then released: Dask would redo it if its worker were lost."""
        unsent = ((number, _Task(work, item)) for number, item in enumerate(items))
        running: dict[Any, int] = {}  # the number of each future's item
        finished: queue.SimpleQueue[Any] = queue.SimpleQueue()
        outcomes: dict[int, _Outcome] = {}
        warned: set[str] = set()
        try:
            for wanted in range(len(items)):
                with self._explaining_failure():
                    while True:
                        if batch := dict(islice(unsent, (most_at_once or len(items)) - len(running))):
                            futures = self._client.map(_run_task, list(batch.values()), pure=False)
                            running.update(zip(futures, batch, strict=True))
                            for future in futures:
                                future.add_done_callback(finished.put)
                        if wanted in outcomes and finished.empty():
                            break
                        future, outcome = self._next_finished(finished)
                        outcomes[running.pop(future)] = outcome
                        future.release()
                outcome = outcomes.pop(wanted)
                for message in sorted(outcome.warnings - warned):
                    warn(message)
                warned |= outcome.warnings
                if outcome.error:
                    raise outcome.error
                yield outcome.result
        finally:
            for future in running:
                future.release()  # Dask drops a task that no one wants

    def _next_finished(self, finished: "queue.SimpleQueue[Any]") -> tuple[Any, _Outcome]:
        future, fetch_seconds = None, _PATIENCE_SECONDS
        while True:
            with suppress(queue.Empty, TimeoutError):
                future = future or finished.get(timeout=_PATIENCE_SECONDS)
                outcome = future.result(timeout=fetch_seconds)  # which waits if the worker has just been lost
                self._is_waiting_for_workers = False
                return future, outcome
            if future:
                fetch_seconds *= 2  # each try starts anew, and a busy cluster may be slow to answer
            self._workers()

    def _workers(self) -> list[dict[str, Any]]:
        """Says once, each time that the cluster runs out of workers, that we are waiting."""
        with self._explaining_failure():
            if self._client.status != "running":
                raise ConnectionError
            # Client.scheduler_info hides a lost connection, and in some versions lists only five workers.
            workers = list(self._client.sync(self._client.scheduler.identity)["workers"].values())
        if not workers and not self._is_waiting_for_workers:
            warn("the Dask cluster has no worker; waiting for one")
        self._is_waiting_for_workers = not workers
        return workers

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except (TallygramError, Warning):  # the user may have made our warnings errors
            raise
        except KilledWorker as error:
            raise WorkersLostError(
                "one task was running on each of several Dask workers when they died; "
                f"their logs say why. If they ran out of memory, give a smaller {option('memory')}"
            ) from error
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise WorkersLostError("lost the connection to the Dask scheduler; is it still running?") from error
            reason = " ".join(str(error).split()) or type(error).__name__
            raise WorkersLostError(
                f"the Dask cluster could not run a task ({reason}); "
                f"its scheduler and workers must keep running, and have tallygram {__version__} installed"
            ) from error
