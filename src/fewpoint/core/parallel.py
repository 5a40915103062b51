"""The thread pool that runs kernels.

Kernels release the GIL and run on a plain thread pool. That compiles several times faster than Numba's parallel
loops, and is safe under the threads of a web server or a Dask worker. Work is always cut into the same slices, and
BLAS is limited to one thread inside them, so results do not depend on the thread count.
"""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

CACHE_SLICE_ROW_COUNT = 1 << 16  # the temporary arrays of a NumPy expression over this many rows stay in the cache

_thread_state = threading.local()
np.empty(31 << 20, np.uint8)  # once glibc has freed a block this large, it reuses smaller ones without page faults


def get_thread_count() -> int:
    """Return NUMBA_NUM_THREADS if it is set, and else the number of cores that this process may use."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or core_count))


@cache
def _get_thread_pool(process_id: int) -> ThreadPoolExecutor:
    """Each process has its own pool, because a forked child inherits no threads."""
    return ThreadPoolExecutor(get_thread_count(), f"fewpoint-{process_id}")


class _BlasThreadLimit:
    """Limits BLAS to one thread while any thread is inside the context, and then restores the caller's setting."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._entry_count = 0
        self._get_controller = cache(ThreadpoolController)

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._entry_count:
                self._limiter = self._get_controller().limit(limits=1, user_api="blas")
            self._entry_count += 1
        try:
            yield
        finally:
            with self._lock:
                self._entry_count -= 1
                if not self._entry_count:
                    self._limiter.restore_original_limits()


limit_blas_threads = _BlasThreadLimit()


def parallel_map(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Map over `items` on all cores, in order. Inside another parallel map, run on the calling thread."""
    queue = deque(enumerate(items))
    results: list[Any] = [None] * len(queue)

    def drain_queue() -> None:
        _thread_state.is_in_map = True
        try:
            while True:
                try:
                    index, item = queue.popleft()
                except IndexError:
                    return
                results[index] = function(item)
        finally:
            _thread_state.is_in_map = False
            queue.clear()  # after an error, the other threads stop too

    with limit_blas_threads():
        if len(queue) < 2 or getattr(_thread_state, "is_in_map", False):
            return [function(item) for _, item in queue]
        # The calling thread works too, so a short job does not wait for threads to wake.
        pool = _get_thread_pool(os.getpid())
        futures = [pool.submit(drain_queue) for _ in range(min(get_thread_count(), len(queue)) - 1)]
        try:
            drain_queue()
        finally:
            finished = wait([future for future in futures if not future.cancel()]).done
        for future in finished:
            future.result()
    return results


def make_slices(count: int, step: int) -> list[slice]:
    """Cut range(count) into slices of at most `step` items."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def run_in_chunks(function: Callable[..., Any], count: int, *arguments: Any, step: int = 16384) -> None:
    """Call function(start, stop, *arguments) for slices of range(count), on all cores."""
    if 0 < count <= step and hasattr(function, "py_func"):  # kernels use no BLAS, and limiting it outlasts a small one
        function(0, count, *arguments)
    else:
        parallel_map(lambda rows: function(rows.start, rows.stop, *arguments), make_slices(count, step))


def select_rows(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Return values[mask] in column-major order. Masking each column of a large array is several times faster."""
    if values.ndim == 1:
        return values[mask]
    columns = np.empty((values.shape[1], np.count_nonzero(mask)), values.dtype)
    parallel_map(lambda column: np.copyto(columns[column], values[:, column][mask]), range(len(columns)))
    return columns.T


def parallel_matmul(left: np.ndarray, right: np.ndarray, step: int = 256) -> np.ndarray:
    """Return the product of two matrices, computed `step` rows at a time on all cores."""
    product = np.empty((len(left), right.shape[1]), np.result_type(left, right))
    parallel_map(lambda rows: np.matmul(left[rows], right, out=product[rows]), make_slices(len(left), step))
    return product
