"""Where shards are filtered. Unlike the tasks of training, they need no share of a memory budget."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from tallygram.io import remote
from tallygram.pipeline.dask_tasks import DaskTasks
from tallygram.pipeline.runners import Runner, connected
from tallygram.runtime.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")


class _ShardRunner(Runner):
    """On a cluster, or else one shard after another, each on all of this process's threads."""

    def __init__(self, tasks: DaskTasks | None) -> None:
        self._tasks = tasks

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
        return self._tasks.map(work, items) if self._tasks else map(work, items)


@contextmanager
def shard_runner(scheduler: Any, shared_paths: Sequence[str]) -> Iterator[Runner]:
    """A cluster's workers must see the `shared_paths`, or they would write the output to disks of their own."""
    with connected(scheduler) as client:
        runner = _ShardRunner(DaskTasks(client) if client else None)
        local = [os.path.abspath(path) for path in shared_paths if not remote.url_of(path)]
        if missing := next(runner.map(_first_missing, [local])):
            raise InputError(f"the Dask workers cannot see {missing}; it must be on a shared file system")
        yield runner


def _first_missing(paths: Sequence[str]) -> str | None:
    return next((path for path in paths if not os.path.exists(path)), None)
