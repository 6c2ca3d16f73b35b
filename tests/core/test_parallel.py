import _thread
import threading
import time
import weakref

import numpy as np
import pytest
from threadpoolctl import threadpool_info

from fhat.core import parallel


def test_nested_work_finishes_in_order():
    with parallel.threads(2):
        sums = parallel.each(lambda i: sum(parallel.each(lambda j: i * j, range(20))), range(20))
    assert sums == [190 * i for i in range(20)]


def test_the_earliest_error_is_the_one_raised():
    def task(i):
        time.sleep(0.05 * (i == 0))
        raise ValueError(i)

    with parallel.threads(2), pytest.raises(ValueError, match="0"):
        parallel.each(task, range(2))


def test_ctrl_c_stops_every_thread():
    both, stopped = threading.Barrier(2), threading.Semaphore(0)

    def endless(i):
        try:
            if both.wait() == 0:
                _thread.interrupt_main()
            while True:
                parallel.checkpoint()
                time.sleep(0.001)
        finally:
            stopped.release()

    with parallel.threads(2), pytest.raises(KeyboardInterrupt):
        parallel.each(endless, range(2))
    assert stopped.acquire(timeout=30)
    assert stopped.acquire(timeout=30)


def test_blas_gets_its_threads_back():
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before = counts()
    assert parallel.each(lambda _: set(counts()), range(2)) == [{1}, {1}]
    assert counts() == before


def test_finished_inner_work_holds_no_memory_while_the_pool_is_busy():
    both = threading.Barrier(2, timeout=30)

    def outer(_):
        both.wait()
        watched = weakref.ref(parallel.each(np.zeros, [10, 10])[0])
        freed = watched() is None
        both.wait()
        return freed

    with parallel.threads(2):
        assert parallel.each(outer, range(2)) == [True, True]
