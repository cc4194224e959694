"""A kernel is any function k(x, y) -> a number, written with JAX, of two states as vectors."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from grl_ppl.arrays import Array, ByCoordinate, Floats, Scalar
from grl_ppl.model.inputs import numbers
from grl_ppl.model_free.inputs import finite, traceable
from grl_ppl.model_free.regression import Spectrum
from grl_ppl.options import each, positive

type Kernel = Callable[[ByCoordinate, ByCoordinate], Scalar]

TEST_STATES = 16
"""The states on which `covariance_on` tries a kernel."""


def _delta(scale: Scalar, x: ByCoordinate, y: ByCoordinate) -> Scalar:
    return scale**2 * jnp.all(x == y)


def _gaussian(width: Array, scale: Scalar, x: ByCoordinate, y: ByCoordinate) -> Scalar:
    return scale**2 * jnp.exp(-jnp.sum(((x - y) / width) ** 2) / 2)


def delta_kernel(scale: float = 1.0) -> Kernel:
    """Every state has a value of its own, with prior standard deviation `scale`."""
    return Partial(_delta, positive("scale", scale))


def gaussian_kernel(width: ArrayLike = 1.0, scale: float = 1.0) -> Kernel:
    """scale² exp(-|(x - y) / width|² / 2). Give one width, or one for each coordinate."""
    widths = each(positive, "width", numbers("width", width, signed=True))
    return Partial(_gaussian, widths, positive("scale", scale))


def checked_kernel(kernel: Kernel, size: int) -> Kernel:
    """A user's kernel, ready for compiled code on states of `size` numbers."""
    if getattr(kernel, "func", None) is _gaussian:
        numbers("width", kernel.args[0], (), (1,), (size,))  # type: ignore[attr-defined]
    return traceable("kernel", kernel, np.zeros(size), np.zeros(size))


def covariance_on(kernel: Kernel, states: ByCoordinate[Floats]) -> Kernel:
    """A checked kernel that is also positive semidefinite on a few of these states.

    It is for the methods that factorise no whole kernel matrix, and so would not notice otherwise.
    """
    kernel = checked_kernel(kernel, states.shape[1])
    few = states[np.linspace(0, len(states) - 1, TEST_STATES).round().astype(int)]
    Spectrum.of(finite_gram(kernel, few, few))
    return kernel


@jax.jit
def gram(kernel: Kernel, xs: ByCoordinate, ys: ByCoordinate) -> Array:
    """The prior covariance (n, m) of points (n, D) with points (m, D)."""
    return jax.vmap(jax.vmap(kernel, (None, 0)), (0, None))(xs, ys).astype(float)


def finite_gram(kernel: Kernel, xs: ByCoordinate[Floats], ys: ByCoordinate[Floats]) -> Floats:
    """`gram` as a NumPy array, which is refused if it holds NaN or infinity."""
    return finite("kernel", np.asarray(gram(kernel, xs, ys)))


@jax.jit
def diagonal(kernel: Kernel, xs: ByCoordinate) -> Array:
    """The prior variance at each of (n, D) points."""
    return jax.vmap(kernel)(xs, xs).astype(float)
