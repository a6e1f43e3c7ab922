import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sklearn_hybrid.kernels.threads import part_count, run_parts


def test_parts_run_once_and_come_back_in_order():
    def call(k):
        seen = []
        results = run_parts(lambda part: seen.append(part) or (k, part), 1 + k % 4)
        return sorted(seen) == list(range(1 + k % 4)) and results == [(k, p) for p in sorted(seen)]

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(call, range(3000)))
    assert sum(thread.name == "sklearn_hybrid" for thread in threading.enumerate()) < 20


def test_parts_run_side_by_side():
    barrier = threading.Barrier(3, timeout=30)
    assert sorted(run_parts(lambda part: barrier.wait(), 3)) == [0, 1, 2]


@pytest.mark.parametrize("failing", [0, 1])
def test_an_error_reaches_the_caller_after_every_part_has_ended(failing):
    ended = []

    def task(part):
        if part == failing:
            raise KeyError(part)
        ended.append(part)

    with pytest.raises(KeyError):
        run_parts(task, 3)
    assert sorted(ended) == [1 - failing, 2]


def test_a_part_is_not_shared_out_again():
    assert run_parts(lambda part: part_count(4, 1.0), 2) == [1, 1]
    assert part_count(4, 1.0) == 4


def test_a_resting_worker_holds_no_data():
    data = np.ones(3)
    alive = weakref.ref(data)
    run_parts(lambda part, data=data: data, 2)
    del data
    gc.collect()
    assert alive() is None
