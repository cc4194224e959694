"""What a function of the user's does at fixed inputs, by which it is told from another.

A name cannot do that: the same function with other data has the same one. No random numbers are
used, so that a saved probe outlasts a change in how JAX draws them.
"""

from collections.abc import Callable, Sequence
from typing import Any
from zlib import crc32

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers
from numpyro.distributions.transforms import biject_to

from grl_ppl.arrays import Array, Index
from grl_ppl.model.tracing import is_latent, log_probability

PROBES = 32


def scattered(name: str, index: Index, shape: tuple[int, ...]) -> Array:
    """Numbers between -2 and 2 that differ by name, by `index` and by position."""
    places = jnp.arange(1, int(np.prod(shape)) + 1).reshape(shape)
    return 2 * jnp.sin(crc32(name.encode(errors="replace")) % 997 + 2.4 * (index + 1) * places)


def probed(run: Callable[[Index], Any]) -> tuple[float, ...]:
    """The log density of its sites and a sum of what it returns, for each index that it takes."""

    def at(index: Index) -> Array:
        def value(site: Any) -> Array | None:
            if not is_latent(site):
                return None
            transform = biject_to(site["fn"].support)
            shape = transform.inverse_shape(site["kwargs"]["sample_shape"] + site["fn"].shape())
            return transform(scattered(site["name"], index, shape))

        with handlers.block(), handlers.trace() as trace:
            returned = handlers.substitute(handlers.seed(run, 0), substitute_fn=value)(index)
        density = sum(log_probability(s) for s in trace.values() if s["type"] == "sample")
        parts = [jnp.asarray(part, float) for part in jax.tree.leaves(returned)]
        total = sum((part * (3 + scattered("", 0, part.shape))).sum() for part in parts)
        return jnp.array([density, total], float)

    found = jax.jit(lambda: jax.lax.map(at, jnp.arange(PROBES)))()
    return tuple(np.clip(np.nan_to_num(found), -1e100, 1e100).ravel().tolist())


def agree(first: Sequence[float], second: Sequence[float]) -> bool:
    """Whether two probes differ by no more than rounding."""
    return len(first) == len(second) and np.allclose(first, second, rtol=1e-7, atol=1e-7)
