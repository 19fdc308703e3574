import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from penchant.kernels import threads


def test_results_keep_their_order():
    with threads.using(8):
        assert threads.each(lambda n: time.sleep(n % 3 / 1000) or n, range(50)) == list(range(50))


@pytest.mark.parametrize("failing", range(4))
def test_an_error_in_any_thread_stops_the_rest_and_reaches_the_caller(failing):
    done = []

    def work(number):
        if number == failing:
            raise KeyError(number)
        time.sleep(0.001)
        done.append(number)

    with threads.using(4), pytest.raises(KeyError):
        threads.each(work, range(100_000))
    assert len(done) < 50_000


@pytest.mark.parametrize(("length", "cost"), [(0, 1), (1, 1e12), (1000, 1), (1001, 1e6)])
def test_ranges_cover_everything_once(length, cost):
    assert [n for part in threads.ranges(length, cost) for n in range(length)[part]] == list(
        range(length)
    )


def test_blas_is_held_to_one_thread_whichever_thread_asks_and_then_let_go():
    def blas_threads():
        return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}

    def inside():
        with threads.using(None):
            return min(blas_threads())

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        assert [inside(), other.submit(inside).result(), inside()] == [1, 1, 1]
        assert blas_threads() == {2}
