"""The joint construction: section 4.3.1 of Pavlov's thesis.

Basis functions β_i(θ) and β_j(π) are fitted to the two priors. The weights of
B = Σ_ij c_ij β_i β_j then minimise ε, subject to these constraints at the sampled points:

    C1   |Σ_π B(θ, π) - P̄(θ)| ≤ ε
    C2   |Σ_θ B(θ, π) - P̄(π)| ≤ ε
    C3   B(θ, π) - B(θ, π') ≤ ε  wherever  L(θ, π) ≥ L(θ, π')

C3 has K·K'² rows. Only those that a solution breaks are added, until it breaks none (Kelley 1960).
"""

import numpy as np
from scipy.special import logsumexp
from scipy.stats import rankdata

from grl_ppl.arrays import ByParameter, Floats, Ints
from grl_ppl.beliefs.fitting.basis import basis_functions
from grl_ppl.beliefs.fitting.minimax import both_ways, minimax
from grl_ppl.beliefs.fitting.points import Grid

TOLERANCE = 1e-9


def _worst_pairs(belief: Floats, order: Ints, no_worse: Ints) -> tuple[Floats, Ints, Ints]:
    """For each θ: the largest left side of C3, and its π and π'. `belief` is B (K, K').

    `order` sorts each θ's policies by loss, and `no_worse` counts those that lose no more than π.
    """
    ranked = np.take_along_axis(belief, order, 1)
    excess = belief - np.take_along_axis(np.minimum.accumulate(ranked, 1), no_worse - 1, 1)
    worse = excess.argmax(1)
    rivals = no_worse <= np.take_along_axis(no_worse, worse[:, None], 1)
    return excess.max(1), worse, np.where(rivals, belief, np.inf).argmin(1)


def weigh(grid: Grid, of_theta: Floats, of_pi: Floats) -> tuple[Floats, float]:
    """The weights (I, J) and ε, for basis functions with the values (K, I) and (K', J)."""
    shape = of_theta.shape[1], of_pi.shape[1]
    marginals = np.vstack([np.repeat(of_theta, shape[1], 1), np.tile(of_pi, shape[0])])
    g, h = both_ways(marginals, np.exp(np.append(grid.theta.log_prior, grid.pi.log_prior)))
    order, no_worse = grid.loss.argsort(1), rankdata(grid.loss, "max", axis=1).astype(np.int64)
    while True:
        flat, epsilon = minimax(g, h)
        weight = flat.reshape(shape)
        excess, worse, better = _worst_pairs(of_theta @ weight @ of_pi.T, order, no_worse)
        # ε is measured on the rows so far, so a broken row is a new one, and the loop ends.
        if not (broken := excess > epsilon + TOLERANCE).any():
            return weight, epsilon
        rows = of_theta[broken, :, None] * (of_pi[worse] - of_pi[better])[broken, None, :]
        g, h = np.vstack([g, rows.reshape(len(rows), -1)]), np.append(h, np.zeros(len(rows)))


def construct_joint(
    grid: Grid, threshold: float
) -> tuple[ByParameter[Floats], Floats, Floats, float]:
    """The concentrations α (I, D) and m (J, P), the log weights (I, J), and ε."""
    theta, pi = grid.theta, grid.pi
    alpha, m = (basis_functions(side, side.log_prior[None], threshold) for side in (theta, pi))
    weight, epsilon = weigh(grid, np.exp(theta.log_shares(alpha)), np.exp(pi.log_shares(m)))
    alpha, m = alpha[weight.any(1)], m[weight.any(0)]
    with np.errstate(divide="ignore"):
        log_weight = np.log(weight[np.ix_(weight.any(1), weight.any(0))])
    log_weight += theta.log_mass(alpha)[:, None] + pi.log_mass(m)
    return alpha, m, log_weight - logsumexp(log_weight), epsilon
