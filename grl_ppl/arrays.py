"""Array types, JAX's precision and other settings, and seeds."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from functools import wraps
from types import ModuleType
from typing import Any, cast
from zlib import crc32

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from numpy.typing import NDArray

from grl_ppl.errors import whole_number

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]
type Array = Any
"""A NumPy array on the host, or a JAX array inside a kernel."""

STATIC = {"static": True}
"""Field metadata for the parts of a JAX dataclass that decide shapes."""

_SETTINGS: tuple[tuple[Any, object], ...] = (
    (jax.enable_x64, True),
    (jax.default_prng_impl, "threefry2x32"),
    (jax.threefry_partitionable, True),
    (jax.legacy_prng_key, "allow"),
    (jax.numpy_rank_promotion, "allow"),
    (jax.numpy_dtype_promotion, "standard"),
    (jax.debug_nans, False),
    (jax.debug_infs, False),
)
"""What the kernels are written for, whatever the user has chosen for code of their own."""


def on_host(*arrays: Array) -> bool:
    """Whether no argument is a JAX array, so that NumPy can do the work without compiling."""
    return not any(isinstance(array, jax.Array) for array in arrays)


def namespace(*arrays: Array) -> ModuleType:
    """`numpy` for host arrays and `jax.numpy` otherwise."""
    return np if on_host(*arrays) else jnp


@contextmanager
def own_settings() -> Iterator[None]:
    """Double precision, and the rest of `_SETTINGS`, in this thread and for this block only."""
    with ExitStack() as stack:
        for setting, value in _SETTINGS:
            if setting.value != value:
                stack.enter_context(setting(value))
        yield


def broadcasting[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """NumPy's rules for shapes, for code that otherwise follows the caller's settings."""
    return cast("Callable[P, R]", jax.numpy_rank_promotion("allow")(function))


def in_float64[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Run an entry point under `own_settings`, on arrays that the caller's JAX code has not met."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        named = {name: _renewed(value) for name, value in kwargs.items()}
        with own_settings():
            result = function(*_renewed(args), **named)
        return cast("R", _renewed((result, *args, *kwargs.values()))[0])

    return wrapper


def _renewed(value: Any, within: tuple[int, ...] = ()) -> Any:
    """With a new view of each NumPy array, which serves as `detached` does and copies nothing.

    Our frozen records get theirs in place, since caches know them by their identity.
    """
    kind = type(value)
    if kind is np.ndarray:
        return value.view()
    if kind is Partial:
        return jax.tree.map(_renewed, value)
    if kind is tuple or (isinstance(value, tuple) and hasattr(kind, "_make")):
        return getattr(kind, "_make", tuple)([_renewed(item, within) for item in value])
    if kind.__module__.startswith("grl_ppl.") and is_dataclass(kind) and id(value) not in within:
        fields, within = vars(value), (*within, id(value))
        fields.update({name: _renewed(item, within) for name, item in fields.copy().items()})
    return value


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
