"""Checks that problem files, arrays and environments have in common."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from grl_ppl.arrays import Floats
from grl_ppl.errors import InputError

type Place = tuple[str | int, ...]

MOST_STATES = 1_000_000
MOST_EDGES = 20_000_000
CONCENTRATIONS = 1e-8, 1e13
"""Beyond these, log-gamma terms lose the digits that the checks need."""


class PlacedError(InputError):
    """Bad input at a path of keys, which a file's loader turns into a line number."""

    def __init__(self, place: Place, message: str) -> None:
        super().__init__(f"{'.'.join(map(str, place))}: {message}" if place else message)
        self.place = place
        self.message = message


def within_size(place: Place, count: int, most: int, what: str) -> None:
    """Refuse a problem before its arrays are made."""
    if count > most:
        raise PlacedError(
            place,
            f"this makes {count:,} {what}, and the limit is {most:,}. Merge states, or list only "
            "the transitions that are possible.",
        )


def distinct(place: Place, names: Sequence[object]) -> tuple[str, ...]:
    """Names as text, each of them once."""
    labels = tuple(map(str, names))
    if not labels or not all(labels):
        raise PlacedError(place, "a name is missing here. Give one.")
    name, times = Counter(labels).most_common(1)[0]
    if times > 1:
        raise PlacedError(place, f"{name!r} appears {times} times. Give each a name of its own.")
    return labels


def as_floats(name: str, given: ArrayLike) -> Floats:
    """An argument as float64, copied only if it has to be."""
    try:
        return np.asarray(given, dtype=float)
    except TypeError, ValueError:
        raise PlacedError((name,), "this is not an array of numbers. Give one.") from None


def numbers(name: str, given: ArrayLike, *shapes: tuple[int, ...], signed: bool = False) -> Floats:
    """A finite float64 copy of an argument, with one of `shapes` if any are given."""
    array = as_floats(name, given).copy()
    if shapes and array.shape not in shapes:
        wanted = " or ".join(map(str, shapes))
        raise PlacedError((name,), f"the shape is {array.shape}. Give {wanted}.")
    bad = ~np.isfinite(array) | ((array < 0) & (not signed))
    if bad.any():
        at = np.unravel_index(bad.argmax(), bad.shape)
        where = f"{name}[{', '.join(map(str, at))}]" if at else name
        wanted = "a finite number" if signed else "a finite number, 0 or more"
        raise PlacedError((where,), f"{array[at]} cannot be used. Give {wanted}.")
    return array


def concentrations(place: Place, alpha: Floats) -> Floats:
    """Refuse positive concentrations outside the range that can be computed with."""
    least, most = CONCENTRATIONS
    bad = (alpha > 0) & ((alpha < least) | (alpha > most))
    if bad.any():
        raise PlacedError(
            place,
            f"a concentration of {alpha[bad][0]:g} is out of range. Give 0 for an impossible "
            f"outcome, a number from {least:g} to {most:g}, or make the row known.",
        )
    return alpha


def rounding_of_a_sum(terms: Any) -> Any:
    """By how much rounding to two decimals can make so many probabilities miss 1."""
    return np.minimum(0.005 * terms, 0.02) + 1e-9


def probabilities(place: Place, row: Floats) -> Floats:
    """Rescale a row that misses 1 by no more than rounding to two decimals explains."""
    total = row.sum()
    if abs(total - 1) > rounding_of_a_sum(np.count_nonzero(row)):
        raise PlacedError(place, f"the probabilities sum to {total:g}. Make them sum to 1.")
    return row if abs(total - 1) < 1e-12 else row / total
