"""Reading pandas and xarray arguments by the names of their axes, and by their labels.

An axis is known by its name, or else by its labels. One that says nothing keeps its position.
"""

import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from grl_ppl.arrays import Ints
from grl_ppl.errors import listing, unknown
from grl_ppl.model.inputs import PlacedError, distinct

type Axes = Mapping[str, Sequence[str] | int]
"""In order, each axis and its labels; or only its size, if any labels will do."""
type _Labels = list[str] | None

_SYNONYMS = {
    "state": "s|from|fromstate|statefrom|currentstate|origin",
    "action": "a",
    "next_state": "s'|next|snext|statenext|to|tostate|stateto|destination",
}


def is_labelled(given: object) -> bool:
    """Whether its axes can have names and labels."""
    return isinstance(given, pd.Series | pd.DataFrame | xr.DataArray)


def is_sparse(given: object) -> bool:
    """Whether it is one of SciPy's sparse arrays or matrices."""
    return sparse.issparse(given)


def _size(axis: Sequence[str] | int) -> int:
    return axis if isinstance(axis, int) else len(axis)


def _names(given: Any) -> list[str]:
    """Of the axes; empty for none, and for those that xarray and ArviZ make up."""
    names = given.dims if isinstance(given, xr.DataArray) else [axis.name for axis in given.axes]
    return ["" if n is None or re.fullmatch(r"(.*_)?dim_\d+", str(n)) else str(n) for n in names]


def _labels(given: Any) -> list[_Labels]:
    if not isinstance(given, xr.DataArray):
        return [list(map(str, axis)) for axis in given.axes]
    return [list(map(str, given[d].values)) if d in given.coords else None for d in given.dims]


def _means(name: str, axis: str) -> bool:
    spellings = "|".join(filter(None, [axis.replace("_", "") + "s?", _SYNONYMS.get(axis)]))
    return bool(re.fullmatch(spellings, re.sub(r"[\s_.-]", "", name.casefold())))


def _numeric(labels: Sequence[str]) -> pd.Index[Any] | None:
    values = pd.Index(pd.to_numeric(np.array(labels, object), errors="coerce"))
    return None if values.hasnans else values


def _identify(labels: _Labels, known: Sequence[str] | int) -> bool:
    """Whether these are an axis's own labels. Numbers could be any axis's."""
    same = labels and not isinstance(known, int) and sorted(labels) == sorted(known)
    return bool(labels and same and _numeric(labels) is None)


def _counting(labels: Sequence[str]) -> bool:
    return list(labels) == list(map(str, range(len(labels))))


def _order(what: str, labels: _Labels, known: Sequence[str] | int) -> Ints | slice:
    """Where each of the `known` labels stands. An axis of the wrong length is left for later."""
    if labels is None or isinstance(known, int) or len(labels) != len(known):
        return slice(None)
    if (values := _numeric(labels)) is not None and set(labels) != set(known):
        labels = [str(value).removesuffix(".0") for value in values]
    if set(distinct((what,), labels)) == set(known):
        return pd.Index(labels).get_indexer(pd.Index(known)).astype(np.int64)
    # Rising numbers merely count the positions, unless they clash with the problem's own numbers.
    clash = set(labels) & set(known) and not (_counting(labels) or _counting(known))
    if values is not None and values.is_monotonic_increasing and not clash:
        return slice(None)
    stranger = next(label for label in labels if label not in set(known))
    remedy = "To have the array read by position, give its .to_numpy()."
    raise PlacedError((what,), f"{unknown('label', stranger, known)} {remedy}")


def _roles(what: str, given: Any, axes: Axes, *, some: bool = False) -> tuple[str, ...]:
    """Which of `axes` each axis of `given` is: the first few of them or, with `some`, any."""
    names, familiar = _names(given), {*axes, *(_SYNONYMS if "state" in axes else ())}
    named = [[axis for axis in familiar if _means(name, axis)] for name in names]
    options = [
        by_name or [axis for axis in axes if _identify(labels, axes[axis])] or list(axes)
        for by_name, labels in zip(named, _labels(given), strict=True)
    ]
    readings = [
        roles
        for roles in permutations(axes if some else list(axes)[: len(names)], len(names))
        if all(role in among for role, among in zip(roles, options, strict=True))
    ]

    def unsure(i: int) -> bool:
        """Whether an axis with a name that we do not know could well be another."""
        chosen = readings[0]
        if chosen[i] == "next_state" and "state" in chosen[i:]:  # As in (previous, state).
            return True
        return any(
            other[i] != chosen[i]
            and (other[i] != "next_state" or "state" in other)
            and given.shape == tuple(_size(axes[role]) for role in other)
            for other in readings
        )

    if not readings or any(unsure(i) for i, name in enumerate(names) if name and not named[i]):
        wanted = list(axes) if some else list(axes)[: len(names)]
        raise PlacedError(
            (what,),
            f"its axes are ({listing([name or 'unnamed' for name in names])}), and cannot be "
            f"matched with ({listing(wanted)}). Name each of them as one of those.",
        )
    return readings[0]


def unstacked(given: Any) -> Any:
    """With an axis for each level of a MultiIndex, and NaN for the entries that it lacks."""
    if not is_labelled(given):
        return given
    indexes = given.indexes.values() if isinstance(given, xr.DataArray) else given.axes
    if not any(isinstance(index, pd.MultiIndex) and index.is_unique for index in indexes):
        return given
    return xr.DataArray(given).unstack()


def aligned(what: str, given: Any, axes: Axes, *, spread: bool = False) -> Any:
    """An argument with its axes, and the labels along each, in the order of `axes`.

    It may lack the last axes. With `spread` it may lack any, and is repeated along those.
    """
    sizes = tuple(map(_size, axes.values()))
    if is_sparse(given):
        if given.shape != sizes[:2]:
            raise PlacedError((what,), f"the shape is {given.shape}. Give {sizes[:2]}.")
        return given.toarray()
    if not is_labelled(given := unstacked(given)) or not 0 < given.ndim <= len(axes):
        return given
    roles, array = _roles(what, given, axes, some=spread), given.to_numpy()
    for i, (role, labels) in enumerate(zip(roles, _labels(given), strict=True)):
        array = array[(slice(None),) * i + (_order(what, labels, axes[role]),)]
    at = [list(axes).index(role) for role in roles]
    array = np.expand_dims(array.transpose(np.argsort(at)), [*set(range(max(at))) - set(at)])
    return np.broadcast_to(array, [n if i in at else sizes[i] for i, n in enumerate(array.shape)])


def own_labels(what: str, given: Any, axes: Axes) -> dict[str, list[str]]:
    """By axis, the labels that are names: not 0 … n-1 in any order, and not rising numbers."""
    found: dict[str, list[str]] = {}
    if is_labelled(given):
        for role, labels in zip(_roles(what, given, axes), _labels(given), strict=True):
            values = _numeric(labels or [])
            counts = values is not None and (
                values.is_monotonic_increasing or sorted(values) == list(range(len(values)))
            )
            found |= {role: labels} if labels and not counts else {}
    return found


def upright(what: str, table: pd.DataFrame, axes: Axes) -> pd.DataFrame:
    """A table with the first of two `axes` down its rows. One with a column for that stays."""
    if next(iter(axes)) in (str(column).casefold() for column in table.columns):
        return table
    return table if _roles(what, table, axes) == tuple(axes) else table.T


def along(what: str, given: Any, axis: str, known: Sequence[str]) -> xr.DataArray:
    """A labelled batch of vectors, with their `axis` last and in the order of `known`."""
    names, labels = _names(given), _labels(given)
    found = [i for i, name in enumerate(names) if _means(name, axis)]
    found += [i for i, each in enumerate(labels) if _identify(each, known)]
    if not names:
        return xr.DataArray(given)
    if not found and names[-1] and len(known) in given.shape[:-1]:
        message = f"its axes are ({listing(names)}). Name the one that it runs along {axis}."
        raise PlacedError((what,), message)
    at, array = found[0] if found else -1, xr.DataArray(given)
    dim: Hashable = array.dims[at]
    return array.isel({dim: _order(what, labels[at], known)}).transpose(..., dim)


def paired(what: str, batch: xr.DataArray, like: xr.DataArray) -> xr.DataArray:
    """A batch of vectors, with its leading axes matched with those of another."""
    mine, theirs = _names(batch)[:-1], _names(like)[:-1]
    if mine and theirs and all(mine + theirs):
        if set(mine) != set(theirs):
            message = f"its leading axes are ({listing(mine)}). Give it ({listing(theirs)})."
            raise PlacedError((what,), message)
        batch = batch.transpose(*like.dims[:-1], ...)
    for dim, labels, known in zip(batch.dims[:-1], _labels(batch), _labels(like), strict=False):
        batch = batch.isel({dim: _order(what, labels, known if known and theirs else 0)})
    return batch
