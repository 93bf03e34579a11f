"""`parallel.run` gives the results and the error that one thread would, and stops taking items when it must."""

import threading
import time

import pytest

from tallygram.runtime import parallel


@pytest.mark.parametrize("threads", [1, 2, 7])
@pytest.mark.parametrize("size", [0, 1, 7, 500])
def test_results_come_in_the_order_of_the_items(threads, size):
    with parallel.threads(threads):
        assert parallel.run(lambda item: item * item, range(size)) == [item * item for item in range(size)]


def test_the_earliest_items_error_is_raised_even_if_it_comes_last():
    later_has_failed = threading.Event()
    taken = []

    def fail(item):
        taken.append(item)
        if item == 0:
            later_has_failed.wait(60)
        later_has_failed.set()
        raise ValueError(item)

    with parallel.threads(2), pytest.raises(ValueError, match=r"^0$"):
        parallel.run(fail, range(100))
    assert sorted(taken) == [0, 1]


def test_a_pool_inside_a_task_stops_with_the_outer_pool():
    has_started = threading.Event()
    taken = []

    def inner_step(item):
        has_started.set()
        taken.append(item)
        time.sleep(0.001)

    def task(number):
        if number == 0:
            has_started.wait(60)
            raise ValueError("stop")
        with parallel.threads(2):
            parallel.run(inner_step, range(50_000))

    with pytest.raises(ValueError, match="stop"), parallel.threads(2):
        parallel.run(task, range(2))
    assert 0 < len(taken) < 50_000
