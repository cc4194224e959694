"""Array types, precision and seeds."""

from collections.abc import Callable
from functools import wraps
from types import ModuleType
from typing import Any, cast
from zlib import crc32

import jax
import jax.numpy as jnp
import numpy as np
from numpy.typing import NDArray

from grl_ppl.errors import whole_number

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type Array = Any
"""A NumPy array on the host, or a JAX array inside a kernel."""

STATIC = {"static": True}
"""Field metadata for the parts of a JAX dataclass that decide shapes."""


def on_host(*arrays: Array) -> bool:
    """Whether no argument is a JAX array, so that NumPy can do the work without compiling."""
    return not any(isinstance(array, jax.Array) for array in arrays)


def namespace(*arrays: Array) -> ModuleType:
    """`numpy` for host arrays and `jax.numpy` otherwise."""
    return np if on_host(*arrays) else jnp


def in_float64[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run an entry point in double precision without changing any global setting."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        with jax.enable_x64():
            return function(*args, **kwargs)

    return wrapper


def detached[T](tree: T) -> T:
    """A pytree with its own copies of NumPy arrays, for code that runs at the caller's precision.

    JAX remembers the precision at which it first met a NumPy array, and fails on meeting the same
    array at another.
    """
    return cast("T", jax.tree.map(lambda a: a.copy() if isinstance(a, np.ndarray) else a, tree))


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A random stream that is independent of those of the same seed for other purposes."""
    return np.random.default_rng([whole_number("seed", seed, 0), crc32(purpose.encode())])


def jax_key(rng: np.random.Generator) -> Array:
    """A raw JAX key taken from a NumPy stream."""
    return rng.integers(2**32, size=2, dtype=np.uint32)
