"""Array types, JAX's precision and other settings, and seeds.

A type such as `ByPair` names an array's last axes. A docstring gives any leading ones that matter,
as in (n, S, A). By itself the type is a NumPy array on the host or a JAX array inside a kernel.
`ByPair[Floats]` is a NumPy array, and only then does mypy know its methods. Nothing is checked at
run time, except under `pytest --shapes`.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import is_dataclass
from functools import wraps
from types import ModuleType
from typing import Any, cast
from zlib import crc32

import jax
import jax.numpy as jnp
import jaxtyping
import numpy as np
from jax.tree_util import Partial
from jax.typing import ArrayLike
from jaxtyping import Integer, Shaped, UInt32
from numpy.typing import NDArray

from grl_ppl.errors import whole_number

type Floats = NDArray[np.float64]
type Ints = NDArray[np.int64]
type Bools = NDArray[np.bool_]

type _Shaped[T: ArrayLike = Any] = Shaped[T, "..."]
type Array = _Shaped[Any]
"""An array or a number, of any shape or of one that the docstring gives."""
type Scalar[T: ArrayLike = Any] = Shaped[T, ""]
type Index[T: ArrayLike = Any] = Integer[T, ""]
"""One state, action or other position; or a count of steps."""
type Key[T: ArrayLike = Any] = jaxtyping.Key[T, ""] | UInt32[T, "2"]
type ByState[T: ArrayLike = Any] = Shaped[T, "*_batch state"]
type ByAction[T: ArrayLike = Any] = Shaped[T, "*_batch action"]
type ByPair[T: ArrayLike = Any] = Shaped[T, "*_batch state action"]
type ByMove[T: ArrayLike = Any] = Shaped[T, "*_batch state state"]
type ByTransition[T: ArrayLike = Any] = Shaped[T, "*_batch state action state"]
type ByEdge[T: ArrayLike = Any] = Shaped[T, "*_batch edge"]
"""Over the possible transitions, in a layout's order."""
type ByParameter[T: ArrayLike = Any] = Shaped[T, "*_batch parameter"]
"""Over the entries of θ."""
type ByRow[T: ArrayLike = Any] = Shaped[T, "*_batch row"]
"""Over the unknown rows."""
type ByBlock[T: ArrayLike = Any] = Shaped[T, "*_batch block"]
"""Over a mixture's independent blocks of rows."""
type ByReward[T: ArrayLike = Any] = Shaped[T, "*_batch reward"]
"""Over the entries of ρ, the unknown part of the rewards."""
type ByTerm[T: ArrayLike = Any] = Shaped[T, "*_batch term"]
"""Over a factor's log terms, such as one for each statement."""
type ByArm[T: ArrayLike = Any] = Shaped[T, "arm *_runs"]
"""Over a bandit's arms, and then any runs."""
type ByCoordinate[T: ArrayLike = Any] = Shaped[T, "*_batch coordinate"]
"""Over the coordinates of a model-free learner's state."""
type ByWeight[T: ArrayLike = Any] = Shaped[T, "*_batch weight"]
"""Over the parameters of a model-free policy."""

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


def detached[Tree](tree: Tree) -> Tree:
    """A pytree with its own copies of NumPy arrays, for code that runs at the caller's precision.

    JAX remembers the precision at which it first met a NumPy array, and fails on meeting the same
    array at another.
    """
    return cast("Tree", jax.tree.map(lambda a: a.copy() if isinstance(a, np.ndarray) else a, tree))


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A random stream that is independent of those of the same seed for other purposes."""
    return np.random.default_rng([whole_number("seed", seed, 0), crc32(purpose.encode())])


def jax_key(rng: np.random.Generator) -> Key:
    """A raw JAX key taken from a NumPy stream."""
    return rng.integers(2**32, size=2, dtype=np.uint32)
