"""A user's NumPyro model, wrapped so that compiled code is reused exactly when that is safe."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro import handlers
from numpyro.distributions.transforms import biject_to
from numpyro.infer import init_to_sample
from numpyro.infer.util import compute_log_probs

from grl_ppl.arrays import STATIC, Array
from grl_ppl.errors import InputError

type Values = dict[str, Array]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Box:
    """An argument of compiled code: traced, or baked in if it cannot be traced."""

    traced: Any
    baked: _Opaque | None = field(metadata=STATIC)

    @property
    def content(self) -> Any:
        """What was boxed."""
        return self.baked.content if self.baked else self.traced


@dataclass(frozen=True, eq=False)
class _Opaque:
    content: Any


def boxed[T](content: Any, use: Callable[[Box], T]) -> tuple[Box, T]:
    """Box `content` in the first way with which `use` works, and return what `use` gave.

    Users' code may branch on its data or hand it to NumPy, and then needs the numbers themselves.
    Any other error in it comes up again on the second try.
    """
    try:
        box = Box(content, None)
        return box, use(box)
    except Exception:
        box = Box(None, _Opaque(content))
    return box, use(box)


def _in_64_bits(leaf: Any) -> Any:
    """Data made in single precision would otherwise drag the closed form down to it."""
    if isinstance(leaf, np.ndarray | jax.Array) and leaf.dtype.kind in "fi":
        return leaf.astype(np.float64 if leaf.dtype.kind == "f" else np.int64)
    if isinstance(leaf, pd.Series):
        return leaf.astype(np.float64) if leaf.dtype == np.float32 else leaf
    if isinstance(leaf, pd.DataFrame):
        return leaf.astype(dict.fromkeys(leaf.select_dtypes(np.float32).columns, np.float64))
    return leaf


def in_64_bits(data: Any) -> Any:
    """`data` with 64-bit arrays."""
    return jax.tree.map(_in_64_bits, data)


@dataclass(frozen=True)
class Subject:
    """Two subjects are equal when their log densities lower to the same program.

    A function's identity would not do: in a notebook, the same function reads a prior from a
    global that has since changed.
    """

    model: Callable[[Any], Any] = field(compare=False)
    sites: tuple[tuple[str, tuple[int, ...]], ...]
    """The latent sites' names and shapes."""
    fingerprint: str
    single_precision: bool
    """Whether the model uses any float32 numbers."""

    def log_terms(self, data: Box, values: Values) -> Array:
        """The log density of each site, latent or observed."""
        return _log_terms(self.model, data, values)

    def test_points(self, data: Box, key: Array) -> tuple[Values, Values]:
        """A draw of the prior; and a point well inside the support, wherever its mass is."""
        drawn, interior = {}, {}
        for name, site in _trace(self.model, data, key).items():
            if not site["is_observed"]:
                key, own = jax.random.split(key)
                transform = biject_to(site["fn"].support)
                shape = transform.inverse_shape(jnp.shape(site["value"]))
                drawn[name] = site["value"]
                interior[name] = transform(jax.random.uniform(own, shape, minval=-1, maxval=1))
        return drawn, interior


def _trace(model: Callable[[Any], Any], data: Box, key: Array) -> dict[str, Any]:
    # `init_to_sample` also copes with improper priors, which cannot be drawn from.
    drawing = handlers.substitute(handlers.seed(model, key), substitute_fn=init_to_sample)
    trace = handlers.trace(drawing).get_trace(data.content)
    return {name: site for name, site in trace.items() if site["type"] == "sample"}


def _log_terms(model: Callable[[Any], Any], data: Box, values: Values) -> Array:
    return jnp.stack(list(compute_log_probs(model, (data.content,), {}, values)[0].values()))


def holds_float32(distributions: Any) -> bool:
    """Whether any parameter is in single precision."""
    return any(
        getattr(leaf, "dtype", None) == np.float32 for leaf in jax.tree.leaves(distributions)
    )


def _describe(model: Callable[[Any], Any], data: Box) -> Subject:
    shapes, singles = {}, []

    def look(data: Box) -> None:
        for name, site in _trace(model, data, jax.random.key(0)).items():
            singles.append(holds_float32(site["fn"]))
            if site["is_observed"]:
                continue
            if site["fn"].support.is_discrete:
                raise InputError(
                    f"model: the latent site {name!r} is discrete, and NUTS cannot sample it. Sum "
                    "it out, for example with MixtureSameFamily, or observe it."
                )
            shapes[name] = jnp.shape(site["value"])

    jax.eval_shape(look, data)
    if not shapes:
        raise InputError("model: there is no latent site. Give a model with one to infer.")
    values = {name: jax.ShapeDtypeStruct(shape, float) for name, shape in shapes.items()}
    program = jax.jit(partial(_log_terms, model), keep_unused=True).lower(data, values).as_text()
    single = any(singles) or "f32>" in program
    return Subject(model, tuple(shapes.items()), sha256(program.encode()).hexdigest(), single)


def trace_model(model: Callable[[Any], Any], data: Any) -> tuple[Subject, Box]:
    """Find the model's latent sites, and how its data can be passed."""
    box, subject = boxed(data, partial(_describe, model))
    return subject, box
