"""Greedy basis functions: section 4.3.1 of Pavlov's thesis.

A monomial z · Π θ^n is linear in log space, so least squares fits one to a positive target. The
first is fitted to the target itself, and each later one to what is left, shifted to be positive:

    ψ = residual - min(residual) + 1
"""

import numpy as np
from scipy.optimize import lsq_linear

from grl_ppl.arrays import ByParameter, Floats
from grl_ppl.beliefs.fitting.points import Points

MOST_FUNCTIONS = 32


def basis_functions(points: Points, log_targets: Floats, threshold: float) -> ByParameter[Floats]:
    """(I, D) the concentrations n + 1 of monomials fitted to all of `log_targets` (T, K) at once.

    It stops once a monomial lowers the Euclidean norm of the residual by less than `threshold`.
    The norm itself need never get that low: a mixture cannot equal two different targets.
    """
    design = np.column_stack([np.ones(len(points.logs)), points.logs])
    # At an exponent of -1 no density exists, and near it all the mass lies where no point does.
    # So no monomial may be more singular than the prior.
    least = np.minimum(points.prior, 1)
    bounds = np.append(-np.inf, least - 1), np.inf
    # The shift of 1 and the threshold are meant for densities, which average 1 over the points.
    log_psi, previous = log_targets + np.log(len(design)), np.inf
    found: list[Floats] = []
    while len(found) < MOST_FUNCTIONS:
        # Least squares against several targets is least squares against their mean.
        x = lsq_linear(design, log_psi.mean(0), bounds, method="bvls").x
        found.append(np.maximum(x[1:] + 1, least))
        with np.errstate(over="ignore"):  # A fit that far off ends the search.
            residual = np.exp(log_psi) - np.exp(design @ x)
            norm = float(np.linalg.norm(residual))
        if not previous - norm >= threshold:
            break
        log_psi, previous = np.log1p(residual - residual.min()), norm
    return np.array(found)
