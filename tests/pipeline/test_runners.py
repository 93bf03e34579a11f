"""The runner on threads limits how many tasks run at once."""

import threading

import pytest

from tallygram.pipeline.runners import ThreadRunner
from tallygram.runtime import budget as memory
from tallygram.runtime import parallel


@pytest.mark.parametrize(("words", "at_once"), [(1000, 4), (1_000_000, 3), (2_000_000, 1)])
def test_fewer_tasks_run_at_once_beside_a_large_vocabulary(words, at_once):
    runner, together, running = ThreadRunner(), threading.Barrier(at_once), set()

    def task(number):
        running.add(number)
        together.wait(timeout=60)
        seen = len(running)
        together.wait(timeout=60)
        running.remove(number)
        return seen

    with parallel.threads(4):
        assert runner.size_tasks(memory.Budget(540 * 10**6), words) > 40 * 10**6
        assert max(runner.map(task, range(12))) == at_once
