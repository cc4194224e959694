"""Loops over single numbers that run at the speed of C, in JAX.

On a CPU, XLA calls a kernel for each operation of a loop, at a cost far above that of scalar
arithmetic. It makes one kernel of a whole loop only if it judges the loop small, unless it is told
to. If a later XLA ignores the request, results stay the same and only speed is lost.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.xla_metadata import xla_metadata_call

from grl_ppl.arrays import Array, Index, Scalar

Unsigned = np.uint32
"""Unsigned, so that no time is spent on wrapping negative indices around."""


def one_kernel[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Compile as one native function. It may not sort, scatter or call LAPACK."""
    return xla_metadata_call(function, xla_cpu_small_call="true", inlineable="false")  # type: ignore[no-any-return]


def once(value: Array) -> Array:
    """Compute this before whatever uses it.

    XLA would otherwise repeat a read of a large array in each of its users, take those for heavy
    independent work, and refuse to make one kernel: a step on a large grid was 20 times slower.
    """
    return jax.lax.optimization_barrier(value)


def put(array: Array, index: Array, value: Array) -> Array:
    """`array.at[index].set(value)`, without a scatter."""
    return jax.lax.dynamic_update_index_in_dim(array, jnp.asarray(value, array.dtype), index, 0)


def uniform(seed: Array, position: Array) -> Array:
    """The number in [0, 1) at a position of SplitMix64's stream (Steele, Lea and Flood 2014)."""
    bits = seed + position.astype(jnp.uint64) * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> 27)) * np.uint64(0x94D049BB133111EB)
    return ((bits ^ (bits >> 31)) >> 11).astype(jnp.int64) * 2.0**-53


def bisect(below: Array, first: Index, last: Index, x: Scalar, width: int) -> Index:
    """The first index from `first` to `last` at which `below` exceeds x, among at most `width`."""
    levels = (width - 1).bit_length()

    def halve(level: Index, first: Index) -> Index:
        probe = jnp.minimum(first + (Unsigned(2**levels - 1) >> level.astype(Unsigned)), last)
        return jnp.where(below[probe] <= x, probe + 1, first)

    # Unrolled, each level would compute those before it again, several times over.
    return jnp.minimum(jax.lax.fori_loop(1, levels + 1, halve, first), last)
