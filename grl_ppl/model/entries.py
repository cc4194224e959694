"""The entries of an (S, A, S) argument that are not 0, from a dense or a sparse array.

A sparse one is never made dense. It is a matrix for each action, as in pymdptoolbox; a matrix with
a row for each listed pair, as in QuantEcon; or a three-dimensional `coo_array`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from grl_ppl.arrays import Bools, ByPair, Floats, Ints
from grl_ppl.model.axes import Axes, aligned, is_labelled, is_sparse, unstacked
from grl_ppl.model.inputs import PlacedError, as_floats

type Pairs = tuple[Ints, Ints] | None
"""The state and the action of each row of a matrix."""


class Entries(NamedTuple):
    """Each transition at most once. Every field is (E,)."""

    state: Ints
    action: Ints
    next_state: Ints
    value: Floats

    def where(self, kept: ByPair[Bools]) -> Entries:
        """Only those of the pairs that are `kept`."""
        return Entries._make(column[kept[self.state, self.action]] for column in self)

    def at(self, other: Entries, shape: tuple[int, int, int]) -> Floats:
        """The values on another's transitions; 0 where there is none."""
        mine, theirs = (np.ravel_multi_index(each[:3], shape) for each in (self, other))
        order = np.argsort(mine)
        found = np.append(order, -1)[np.searchsorted(mine, theirs, sorter=order)]
        listed = np.append(mine, -1)[found] == theirs
        return np.asarray(np.where(listed, np.append(self.value, 0)[found], 0))

    def refuse(self, what: str, bad: Bools, remedy: str, axes: int = 3) -> None:
        """Name the first `bad` entry, by as many `axes` as the argument had."""
        for i in np.flatnonzero(bad)[:1]:
            place = f"{what}[{', '.join(str(column[i]) for column in self[:axes])}]"
            raise PlacedError((place,), f"{self.value[i]} cannot be used. {remedy}")

    def weights(self, what: str) -> Self:
        """The same, if all are finite and above 0."""
        bad = ~np.isfinite(self.value) | (self.value < 0)
        self.refuse(what, bad, "Give a finite number, 0 or more.")
        return self


def by_action(given: Any) -> bool:
    """Whether this is a sparse matrix for each action."""
    listed = isinstance(given, Sequence) or (
        isinstance(given, np.ndarray) and given.dtype == object and given.ndim == 1
    )
    return listed and any(map(is_sparse, given))


def shape_of(what: str, given: Any, pairs: Pairs = None) -> tuple[int, int, int]:
    """(S, A, S), from an argument that has every axis."""
    shape = _array(what, given[0] if by_action(given) else unstacked(given)).shape
    if by_action(given):
        shape = *shape[:1], len(given), *shape[1:]
    elif pairs and len(shape) == 2:
        shape = shape[1], int(pairs[1].max(initial=0)) + 1, shape[1]
    elif is_sparse(given) and len(shape) == 2 and shape[0] == shape[1]:
        shape = shape[0], 1, shape[0]
    elif is_labelled(given) and len(shape) == 3 and len(set(shape)) < 3:
        states = sorted(shape)[1]  # Two of the three are S.
        shape = states, sum(shape) - 2 * states, states
    if len(shape) != 3 or shape[0] != shape[2] or not all(shape):
        raise misshapen(what, shape, "(states, actions, states)")
    return shape[0], shape[1], shape[2]


def entries(what: str, given: Any, axes: Axes, pairs: Pairs = None) -> Entries:
    """`axes` are the state, the action and the next state. One action's axis may be left out."""
    states, actions, _ = shape = tuple(n if isinstance(n, int) else len(n) for n in axes.values())
    if by_action(given):
        if len(given) != actions:
            raise PlacedError((what,), f"there are {len(given)} matrices. Give {actions}.")
        parts = [_nonzero(what, matrix, (states, states)) for matrix in given]
        state, next_state, value = map(np.concatenate, zip(*parts, strict=True))
        action = np.repeat(np.arange(actions), [len(part[0]) for part in parts])
        return Entries(state, action, next_state, value)
    given = _array(what, unstacked(given))
    if pairs and given.ndim == 2:
        given = _aligned(what, given, {"pair": len(pairs[0]), "next_state": axes["next_state"]})
        row, next_state, value = _nonzero(what, given, (len(pairs[0]), states))
        return Entries(pairs[0][row], pairs[1][row], next_state, value)
    if actions == 1 and given.ndim == 2:
        given = _aligned(what, given, {k: axes[k] for k in ("state", "next_state")})
        state, next_state, value = _nonzero(what, given, (states, states))
        return Entries(state, 0 * state, next_state, value)
    return Entries(*_nonzero(what, _aligned(what, given, axes), shape))


def _aligned(what: str, given: Any, axes: Axes) -> Any:
    return given if is_sparse(given) else aligned(what, given, axes)


def _array(what: str, given: Any) -> Any:
    return given if is_sparse(given) or is_labelled(given) else as_floats(what, given)


def _nonzero(what: str, given: Any, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """A column for each axis, and then the values."""
    array: Any = given if is_sparse(given) else as_floats(what, given)
    if array.shape != shape:
        raise misshapen(what, array.shape, str(shape))
    if not is_sparse(given):
        return *(at := np.nonzero(array)), array[at]
    listed = sparse.coo_array(given, dtype=np.float64, copy=True)
    listed.sum_duplicates()
    kept = listed.data != 0
    return *(column[kept].astype(np.int64) for column in listed.coords), listed.data[kept]


def misshapen(what: str, shape: tuple[int, ...], wanted: str) -> PlacedError:
    """The refusal of a shape, with a hint if it is one of another library's."""
    hint = ""
    if len(shape) == 3 and shape[0] != shape[1] == shape[2]:
        hint = " If the actions come first, give .transpose(1, 0, 2) of it."
    elif len(shape) == 2 and shape[0] > shape[1] and what == "prior":
        hint = " If each row is a state and an action, say which with s_indices and a_indices."
    return PlacedError((what,), f"the shape is {shape}. Give {wanted}.{hint}")
