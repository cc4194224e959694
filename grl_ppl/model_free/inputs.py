"""Checks of the states and the functions that users hand to the model-free methods."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from grl_ppl.arrays import Array, ByCoordinate, Floats
from grl_ppl.errors import InputError
from grl_ppl.model.inputs import as_floats, numbers

MOST_POINTS = 4096
"""The longest side of a matrix that is factorised."""
MOST_CELLS = 5 * 10**7
"""The most entries in a matrix with a row for each step: 400 MB."""


def points(name: str, given: ArrayLike, size: int | None = None) -> ByCoordinate[Floats]:
    """(n, size) from a list of vectors or of numbers, or from one point."""
    array = np.atleast_1d(numbers(name, given, signed=True))
    if array.ndim == 1:
        array = array[:, None] if size in (None, 1) else array[None]
    if not array.size:
        raise InputError(f"{name}: there is none. Give at least one.")
    array = array.reshape(len(array), -1)
    if size not in (None, array.shape[1]):
        raise InputError(f"{name}: each has {array.shape[1]} numbers here. Give {size}.")
    return array


def point(name: str, given: ArrayLike, size: int | None = None) -> ByCoordinate[Floats]:
    """One state or action as a vector."""
    return points(name, as_floats(name, given).reshape(1, -1), size).ravel()


def traceable(
    name: str, function: Any, *arguments: Any, shape: tuple[int, ...] = ()
) -> Callable[..., Array]:
    """A user's function as an argument for compiled code, once it is known to run there."""
    if not callable(function):
        raise InputError(f"{name} is {function!r:.60}. Give a function.")
    wrapped = function if isinstance(function, Partial) else Partial(function)
    try:
        given = jax.eval_shape(lambda f, *a: jax.numpy.asarray(f(*a)), wrapped, *arguments).shape
    except (TypeError, ValueError, IndexError) as error:
        shapes = ", ".join(str(jax.tree.map(np.shape, each)) for each in arguments)
        raise InputError(
            f"{name}: it failed on arguments of shapes {shapes}. Match those, and write it with "
            f"jax.numpy, with no `if` on an argument. {str(error).splitlines()[0]}"
        ) from error
    if given != shape:
        wanted = shape or "one number"
        raise InputError(f"{name}: it returns the shape {given}. Make it return {wanted}.")
    return wrapped


def finite[T](name: str, result: T) -> T:
    """Refuse to pass on what a user's function has made NaN or infinite."""
    if not all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(result)):
        raise InputError(f"{name}: it gave a number that is not finite. Check it on these states.")
    return result
