import numpy  # noqa: F401  It loads BLAS.
from threadpoolctl import threadpool_info, threadpool_limits

from streamnb.process import one_blas_thread


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


def test_one_blas_thread_can_be_used_again_and_restores_the_limit():
    with threadpool_limits(2):
        before = blas_threads()
        for _ in range(2):
            with one_blas_thread():
                assert not before or 1 in blas_threads()
            assert blas_threads() == before
