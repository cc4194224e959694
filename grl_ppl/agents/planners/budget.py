"""Refusing at once what would not fit in time or memory.

Each method estimates its own cost from counts of operations and rough prices for one core.
"""

from collections.abc import Mapping
from math import ceil, log

import numpy as np

from grl_ppl.agents.context import MOST_NUMBERS, Context
from grl_ppl.arrays import Array
from grl_ppl.errors import InputError

SECONDS_TO_DECIDE, SECONDS_TO_SOLVE = 60.0, 1800.0
"""The defaults of `most_seconds`, for one step of a search and for an offline solution."""

ACCURACY = 0.01
"""The share of a return that a default depth may leave out."""


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if 10 <= number < 1e6 else f"{number:.2g}"


def require_fit(
    work: str,
    budget: Mapping[str, int],
    cost: tuple[float, float],
    most_seconds: float,
    also: str = "",
) -> None:
    """Refuse `work` whose `cost`, in seconds and in numbers of 8 bytes, is too high.

    `budget` holds the options that the cost grows with, and `also` is any other remedy.
    """
    seconds, numbers = cost
    if seconds <= most_seconds and numbers <= MOST_NUMBERS:
        return
    settings = ", ".join(f"{option}={size:,}" for option, size in budget.items())
    remedies = [
        f"Lower {' or '.join(budget)}",
        also,
        "raise most_seconds" * (numbers <= MOST_NUMBERS),
    ]
    raise InputError(
        f"{work}, with {settings}, would take about {_rounded(seconds)} seconds and "
        f"{_rounded(8e-9 * numbers)} GB, and the limits are {most_seconds:g} seconds and "
        f"{8e-9 * MOST_NUMBERS:g} GB. {', or '.join(filter(None, remedies))}."
    )


def cut_off(context: Context) -> int:
    """The depth d at which γ^d reaches the accuracy, or five horizons if that is sooner."""
    discount, most = float(context.problem.mdp.discount), 5 * context.horizon
    return min(ceil(log(ACCURACY) / log(max(discount, ACCURACY))), most) if discount < 1 else most


def padded(array: Array, *axes: int, fill: int = 0) -> Array:
    """`array`, padded along some axes to the next power of two."""
    gaps = [(0, capacity(n) - n if axis in axes else 0) for axis, n in enumerate(array.shape)]
    return np.pad(array, gaps, constant_values=fill)


def capacity(size: int) -> int:
    """The next power of two. Arrays of that size let similar requests share compiled code."""
    return 1 << (max(size, 1) - 1).bit_length()
