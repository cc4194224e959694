"""The Fisher information G = E[u uᵀ] of the scores u, and the gradients that it makes natural."""

from typing import NamedTuple

import numpy as np
import scipy.linalg
from jax.scipy import linalg

from grl_ppl.arrays import Array, ByWeight, Scalar, namespace, on_host
from grl_ppl.model_free.results import Gradient

RIDGE = 1e-11
"""Added to G's diagonal, relatively. A softmax's G is singular, and so is one from few steps."""


class Fisher(NamedTuple):
    """G = lower · lowerᵀ, on the host or in compiled code."""

    lower: ByWeight
    ridge: Scalar

    @classmethod
    def of(cls, matrix: ByWeight) -> Fisher:
        """Factorise G. A parameter that no score depends on has no information, and never moves."""
        xp, diagonal = namespace(matrix), matrix.diagonal()
        ridge = RIDGE * diagonal + np.sqrt(np.finfo(diagonal.dtype).tiny)
        return cls(xp.linalg.cholesky(matrix + xp.diag(ridge)), ridge)

    @property
    def rank(self) -> Scalar:
        """E[uᵀG⁻¹u]: the number of parameters, less those that are redundant."""
        return len(self.ridge) - (self._solve(np.diag(self.ridge**0.5)) ** 2).sum()

    def _solve(self, columns: Array, trans: int = 0) -> Array:
        library = scipy.linalg if on_host(self.lower, columns) else linalg
        return library.solve_triangular(self.lower, columns, trans=trans, lower=True)

    def whiten(self, scores: ByWeight) -> ByWeight:
        """Rows (n, d) whose inner products are the Fisher kernel uᵀG⁻¹u'."""
        return self._solve(scores.T).T

    def gradient(self, mean: ByWeight, covariance: ByWeight) -> Gradient:
        """The gradient, from the posterior mean and covariance of lower⁻¹ · gradient."""
        lower = self.lower
        return Gradient(
            lower @ mean, lower @ covariance @ lower.T, self._solve(mean, 1), lower @ lower.T
        )
