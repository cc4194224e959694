"""What the benchmarks share."""

import time
from collections.abc import Callable


def timed[T](work: Callable[[], T]) -> tuple[T, float]:
    """The result, and the seconds that it took."""
    began = time.perf_counter()
    return work(), time.perf_counter() - began


def fastest(work: Callable[[], object], repeats: int = 3) -> float:
    """The least seconds of several runs, after one that compiles."""
    work()
    return min(timed(work)[1] for _ in range(repeats))


def header(*columns: str) -> None:
    """Start a Markdown table."""
    line(*columns)
    print("|---" * len(columns) + "|")


def line(*cells: object) -> None:
    """Continue it."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
