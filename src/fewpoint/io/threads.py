"""Control of the thread pools inside lazrs and Arrow."""

import multiprocessing
import os
import threading

_forked = threading.Event()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked.set)


def get_thread_limit() -> int | None:
    """Return NUMBA_NUM_THREADS. It is read from the environment, since importing Numba would slow every `info`."""
    value = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    return max(int(value), 1) if value.isdecimal() else None


def is_forked_process() -> bool:
    """Return whether this process inherited its parent's memory, and so thread pools whose threads do not exist."""
    is_worker = multiprocessing.parent_process() is not None  # covers a fork before this module was imported
    return _forked.is_set() or (is_worker and multiprocessing.get_start_method() == "fork")


def prepare_lazrs_thread_pool() -> bool:
    """Apply the thread limit to lazrs, and return whether its parallel codecs may be used."""
    thread_limit = get_thread_limit()
    if thread_limit:
        os.environ.setdefault("RAYON_NUM_THREADS", str(thread_limit))  # lazrs has no other setting
    return thread_limit != 1 and not is_forked_process()


def limit_arrow_threads() -> None:
    """Apply the thread limit to Arrow's compute and I/O pools."""
    import pyarrow as pa

    thread_limit = get_thread_limit()
    if thread_limit:
        pa.set_cpu_count(min(thread_limit, pa.cpu_count()))
        pa.set_io_thread_count(min(thread_limit, pa.io_thread_count()))
