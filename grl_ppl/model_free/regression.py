"""Gaussian-process regression by an eigendecomposition, which a singular kernel does not upset."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from grl_ppl.arrays import Floats
from grl_ppl.errors import InputError
from grl_ppl.model_free.inputs import finite

_RATIOS = np.logspace(-12, 3, 151)
"""The grid of σ², as ratios to the largest eigenvalue of the kernel matrix."""


class Spectrum(NamedTuple):
    """K = vectors · diag(values) · vectorsᵀ."""

    values: Floats
    vectors: Floats

    @classmethod
    def of(cls, gram: Floats) -> Self:
        """Eigenvalues that rounding has made negative are 0."""
        values, vectors = np.linalg.eigh(finite("kernel", gram))
        size = np.abs(values).max()
        if max(-values[0], np.abs(gram - gram.T).max()) > 1e-8 * size:
            raise InputError(
                "kernel: it is not a covariance. Give a symmetric, positive semidefinite one."
            )
        return cls(np.maximum(values, 0), vectors)

    def whiten(self, columns: Floats, noise: float) -> Floats:
        """W · columns, where WᵀW = (K + σ² I)⁻¹. Directions lost to rounding are left out."""
        variances = self.values + noise**2
        kept = variances > len(variances) * np.finfo(float).eps * self.values[-1]
        return np.asarray((self.vectors[:, kept] / np.sqrt(variances[kept])).T @ columns)

    def noise_posterior(self, columns: Floats) -> NoisePosterior:
        """The posterior of σ on a grid, if column j ~ N(0, c_j (K + σ² I))."""
        noises = _RATIOS * (self.values[-1] or 1)
        variances = self.values + noises[:, None]
        squares = (1 / variances) @ (self.vectors.T @ columns) ** 2
        scales = squares[:, squares[0] > 0] / len(columns)
        cost = (np.log(scales) + np.log(variances).mean(1)[:, None]).sum(1)
        ratios = noises / (self.values.mean() or 1)
        probabilities = softmax(np.log(ratios**0.5 / (1 + ratios)) - cost * len(columns) / 2)
        dof = len(columns) - 2 if len(columns) > 2 else np.nan
        return NoisePosterior(
            float(np.sqrt(noises[cost.argmin()])), variances, probabilities, squares / dof
        )


class NoisePosterior(NamedTuple):
    """The posterior of σ and the c_j. Their priors are half-Cauchy, on K's scale, and 1 / c_j."""

    likeliest: float
    """The σ of the grid with the largest marginal likelihood."""
    variances: Floats
    """(s, n) the eigenvalues of K + σ² I, for each σ."""
    probabilities: Floats
    """(s,) the posterior probability of each σ."""
    scales: Floats
    """(s, j) the mean of c_j given σ. Fewer than three rows leave it none, and give NaN."""
