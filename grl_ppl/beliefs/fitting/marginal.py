"""The marginal construction: section 4.4.1 of Pavlov's thesis.

1. P(π | θ) ∝ exp(-L(θ, π) / t) over the sampled policies (Eq. 4.7).
2. Probabilities p_k of the sampled θ make Σ_k P(π | θ_k) p_k as near to P̄(π) as they can.
3. A mixture is fitted to both P̄(θ_k) and p_k: basis functions first, then their weights.

ζ = max_k |P̄(θ_k) - p_k| (Eq. 4.8) is how far the two priors disagree.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logsumexp, softmax

from grl_ppl.arrays import ByParameter, Floats
from grl_ppl.beliefs.fitting.basis import basis_functions
from grl_ppl.beliefs.fitting.minimax import both_ways, minimax
from grl_ppl.beliefs.fitting.points import Grid, Points
from grl_ppl.beliefs.joint import one_block
from grl_ppl.model.priors.mixture import Mixture

SLACK = 0.1
"""How much of the way from the least possible error back to the prior's own error p may go."""
ROUNDING = 1e-12


class Targets(NamedTuple):
    """What the two priors say about the sampled θ. Each array is (K,)."""

    log_prior: Floats
    vertex: Floats
    """The linear programme's own p, which has nearly all its mass on one θ."""
    log_p: Floats
    """The p nearest to P̄, in KL(p ‖ P̄), among those whose error is within a slack of the least."""

    @property
    def logs(self) -> Floats:
        """(2, K) the two that the mixture is fitted to."""
        return np.stack([self.log_prior, self.log_p])

    @property
    def zeta(self) -> float:
        """The largest gap between the prior and the vertex: Eq. 4.8."""
        return float(np.abs(np.exp(self.log_prior) - self.vertex).max())


def marginal_targets(grid: Grid, temperature: float, slack: float = SLACK) -> Targets:
    """The probabilities of the sampled θ that the opinion implies: steps 1 and 2."""
    conditional = softmax(-grid.loss / temperature, axis=1)
    return solve_for_p(conditional, grid.theta.log_prior, np.exp(grid.pi.log_prior), slack)


def solve_for_p(conditional: Floats, log_prior: Floats, opinion: Floats, slack: float) -> Targets:
    """Step 2, from P(π | θ) (K, K'), log P̄(θ) (K,) and P̄(π) (K',)."""
    unmoved = Targets(log_prior, np.exp(log_prior), log_prior)
    g, h = both_ways(conditional.T, opinion)
    # Errors are measured from the prior's, in units of the most that p can change them. At a high
    # temperature they would otherwise differ by less than the solvers' tolerances.
    at_prior = g @ np.exp(log_prior)
    g, error = g - at_prior[:, None], at_prior - h
    if (unit := np.abs(g).max()) < ROUNDING:
        return unmoved
    g, h = g / unit, (error.max() - error) / unit
    g, h = g[h <= 2], h[h <= 2]  # The others can never be the largest error.
    vertex, least = minimax(g, h)
    if least > -ROUNDING:
        return unmoved
    return Targets(log_prior, vertex, _project(log_prior, g / -least, h / -least - (1 - slack)))


def _project(log_prior: Floats, g: Floats, h: Floats) -> Floats:
    """Minimise KL(p ‖ P̄) subject to G p ≤ h. By duality p ∝ P̄ · exp(-λ G), for some λ ≥ 0."""

    def dual(multipliers: Floats) -> tuple[float, Floats]:
        logits = log_prior - multipliers @ g
        return float(logsumexp(logits) + multipliers @ h), h - g @ softmax(logits)

    best = minimize(
        dual,
        np.zeros(len(h)),
        method="L-BFGS-B",
        jac=True,
        bounds=[(0, None)] * len(h),
        options={"ftol": 1e-15, "gtol": 1e-8, "maxls": 100},
    )
    return np.asarray(log_softmax(log_prior - best.x @ g))


class Weighed(NamedTuple):
    """A mixture, and how well it meets its targets at the sampled θ."""

    mixture: Mixture
    epsilon: float
    """The largest error of a probability."""
    residual: float
    """The Euclidean distance in log space, which the first basis function minimises."""


def weigh(theta: Points, alpha: ByParameter[Floats], log_targets: Floats) -> Weighed:
    """The mixture of the basis functions α (I, D) with the least ε against `log_targets` (T, K)."""
    values = np.tile(theta.log_shares(alpha), (len(log_targets), 1))
    weight, epsilon = minimax(*both_ways(np.exp(values), np.exp(log_targets).ravel()))
    used = weight > 0
    log_weight = np.log(weight[used])
    gap = logsumexp(values[:, used] + log_weight, axis=1) - log_targets.ravel()
    log_weight = log_softmax(log_weight + theta.log_mass(alpha[used]))
    mixture = one_block(theta.rows, alpha[used], log_weight)
    return Weighed(mixture, epsilon, float(np.linalg.norm(gap - gap.mean())))


def grow(
    theta: Points, alpha: ByParameter[Floats], log_targets: Floats, threshold: float
) -> Weighed:
    """Add basis functions for as long as the weighted mixture's residual falls by `threshold`.

    ε is decided at the one or two θ where p peaks. To gain a little there, the linear programme
    would often trade the whole fit for a later basis function, which is nearly flat.
    """
    best = weigh(theta, alpha[:1], log_targets)
    for size in range(2, len(alpha) + 1):
        larger = weigh(theta, alpha[:size], log_targets)
        if best.residual - larger.residual < threshold:
            break
        best = larger
    return best


def fit_mixture(theta: Points, log_targets: Floats, threshold: float) -> Weighed:
    """The mixture nearest to `log_targets` (T, K) at the sampled θ: step 3."""
    return grow(theta, basis_functions(theta, log_targets, threshold), log_targets, threshold)
