"""Spreading compiled JAX calls and NumPy work, which both release the GIL, over the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from threadpoolctl import ThreadpoolController

from grl_ppl.arrays import own_settings

_pools = cache(ThreadpoolController)


def in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], workers: int | None = None
) -> list[R]:
    """Map in float64, on worker threads if there is more than one item.

    NumPyro's handler stack is global, so `function` must not trace a NumPyro model.
    """
    function, items = own_settings()(function), list(items)
    if len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(workers or os.cpu_count())
    try:
        # BLAS's own threads spin while they wait, which on a busy machine costs a factor of 20.
        with _pools().limit(limits=1, user_api="blas"):
            return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def outside_any_trace[R](function: Callable[[], R]) -> R:
    """Call in float64 on a new thread, since JAX's traces and precision belong to a thread."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(own_settings()(function)).result()
