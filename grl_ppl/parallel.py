"""Spreading compiled JAX calls and NumPy work, which both release the GIL, over the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from grl_ppl.arrays import in_float64


def in_threads[T, R](
    function: Callable[[T], R], items: Iterable[T], workers: int | None = None
) -> list[R]:
    """Map in float64 on worker threads, which are outside any trace that the caller is in.

    NumPyro's handler stack is global, so `function` must not trace a NumPyro model.
    """
    pool = ThreadPoolExecutor(workers or os.cpu_count())
    try:
        return list(pool.map(in_float64(function), items))
    finally:
        pool.shutdown(cancel_futures=True)
