"""Bayesian quadrature (O'Hagan 1991): the posterior of ∫ f p, given a few values y of f ~ GP(0, k).

The mean is bᵀ(K + σ² I)⁻¹ y and the variance is b₀ - bᵀ(K + σ² I)⁻¹ b, where b_i = ∫ k(x, x_i) p(x)
and b₀ = ∫∫ k p p.
"""

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import roots_hermitenorm

from grl_ppl.arrays import Floats, in_float64
from grl_ppl.errors import InputError
from grl_ppl.model.inputs import numbers
from grl_ppl.model_free import inputs
from grl_ppl.model_free.inputs import MOST_POINTS
from grl_ppl.model_free.kernels import Kernel, checked_kernel, finite_gram
from grl_ppl.model_free.regression import Spectrum
from grl_ppl.model_free.results import Normal
from grl_ppl.options import LARGEST, at_most, between, each, positive, whole_number


class Measure(NamedTuple):
    """p as weighted nodes, such as draws from it. Only the kernel is evaluated there, never f."""

    nodes: ArrayLike
    weights: ArrayLike | None = None
    """Without them the nodes are independent draws, and the variance allows for their error."""


def normal_measure(mean: ArrayLike = 0.0, sd: ArrayLike = 1.0, order: int | None = None) -> Measure:
    """Independent normals, by Gauss-Hermite's rule with `order` nodes on each axis."""
    mean = inputs.point("mean", mean)
    sd = each(positive, "sd", numbers("sd", sd, (), mean.shape, signed=True))
    most = int(np.clip(MOST_POINTS ** (1 / len(mean)) + 1e-9, 3, 512))
    order = most if order is None else whole_number("order", order, 1)
    at_most(
        "order",
        order ** len(mean),
        MOST_POINTS,
        "nodes",
        "Lower it, or give Measure(draws).",
    )
    nodes, weights = (
        np.array(list(product(a, repeat=len(mean)))) for a in roots_hermitenorm(order)
    )
    return Measure(mean + sd * nodes, weights.prod(1) / weights.prod(1).sum())


def integrate(
    spectrum: Spectrum, b: Floats, b0: Floats, y: Floats, noise: float
) -> tuple[Floats, Floats]:
    """The means (m, j) and the covariance (m, m) of m integrals of each of j functions.

    `b` is (n, m), `b0` is (m, m) and `y` is (n, j).
    """
    b, y = spectrum.whiten(b, noise), spectrum.whiten(y, noise)
    values, vectors = np.linalg.eigh(b0 - b.T @ b)
    return b.T @ y, (vectors * np.maximum(values, 0)) @ vectors.T


@in_float64
def bayesian_quadrature(
    points: ArrayLike, values: ArrayLike, kernel: Kernel, measure: Measure, noise: float = 0.0
) -> Normal:
    """The posterior of ∫ f p.

    Args:
        points: where f was evaluated. They need not be drawn from p, and may repeat.
        values: f at each.
        kernel: the prior covariance of f.
        measure: p.
        noise: the standard deviation of the error in each value.
    """
    if not isinstance(measure, Measure):
        raise InputError(f"measure is {measure!r:.60}. Give normal_measure() or Measure(draws).")
    xs = inputs.points("points", points)
    nodes = inputs.points("measure", measure.nodes, xs.shape[1])
    at_most("points and measure", max(len(xs), len(nodes)), MOST_POINTS, "points", "Give fewer.")
    given = np.full(len(nodes), 1 / len(nodes)) if measure.weights is None else measure.weights
    weights = numbers("weights", given, (len(nodes),), signed=True)
    y = numbers("values", values, (len(xs),), signed=True)
    k = partial(finite_gram, checked_kernel(kernel, xs.shape[1]))
    cross, among, spectrum = k(xs, nodes), k(nodes, nodes), Spectrum.of(k(xs, xs))
    b, b0 = cross @ weights[:, None], weights[None] @ among @ weights[:, None]
    noise = between("noise", noise, 0, LARGEST)
    mean, variance = integrate(spectrum, b, b0, y[:, None], noise)
    if measure.weights is None:  # Add the expected sample variance of f at the draws, over n.
        white = spectrum.whiten(cross, noise)
        fitted = spectrum.whiten(y, noise) @ white
        unknown = np.maximum((among.diagonal() - (white**2).sum(0)).mean() - variance, 0)
        variance = variance + (fitted.var() + unknown) / (len(nodes) - 1 or np.nan)
    return Normal(mean[0, 0], variance[0, 0])
