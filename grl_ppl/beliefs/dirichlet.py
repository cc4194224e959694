"""Independent Dirichlet rows, laid end to end along the last axis."""

from types import ModuleType

import jax.scipy.special
import numpy as np
from scipy import special

from grl_ppl.arrays import Array, Floats, on_host
from grl_ppl.mdp.groups import Groups


def special_functions(*arrays: Array) -> ModuleType:
    """SciPy's for host arrays, and JAX's otherwise."""
    return special if on_host(*arrays) else jax.scipy.special


def log_beta(rows: Groups, alpha: Array) -> Array:
    """(..., D) -> (..., rows): the log of each row's multivariate Beta function B(α)."""
    gammaln = special_functions(alpha).gammaln
    return rows.sum(gammaln(alpha)) - gammaln(rows.sum(alpha))


def log_evidence(rows: Groups, alpha: Floats, counts: Floats) -> Floats:
    """(..., rows): log B(α + N) - log B(α), the probability of the observations in order."""
    total = _log_rising(rows.sum(alpha), rows.sum(counts))
    return np.asarray(rows.sum(_log_rising(alpha, counts)) - total)


def _log_rising(alpha: Floats, n: Floats) -> Floats:
    """Log Γ(α + n) - log Γ(α), without the cancellation of that form where α is far above n."""
    some = np.where(n > 0, n, 1)
    return np.asarray((n > 0) * (special.gammaln(some) - special.betaln(alpha, some)))


def expected_logs(rows: Groups, alpha: Floats) -> Floats:
    """E[log θ]."""
    return np.asarray(special.digamma(alpha) - rows.spread(special.digamma(rows.sum(alpha))))


def can_underflow(alpha: Floats) -> bool:
    """Whether draws of θ come near enough to 0 or 1 that they must be kept as logs."""
    return bool(alpha.min(initial=1) < 0.3)


def log_draws(rng: np.random.Generator, rows: Groups, alpha: Floats) -> Floats:
    """One draw of log θ for each (..., D) of α. θ itself underflows where α is small."""
    small = alpha < 1
    log_gamma = np.log(rng.standard_gamma(alpha + small))
    if small.any():
        log_gamma[small] -= rng.standard_exponential(small.sum()) / alpha[small]
    return np.asarray(rows.log_normalise(log_gamma))


def newton_step(rows: Groups, alpha: Floats, mean_logs: Floats) -> Floats:
    """Move α toward the maximum-likelihood fit to draws whose mean log θ is `mean_logs`.

    The Hessian is a diagonal plus a constant, so it inverts in closed form (Minka 2000,
    "Estimating a Dirichlet distribution"). The step is taken in log α, which keeps α positive.
    """
    gradient = mean_logs - expected_logs(rows, alpha)
    spread = 1 / special.zeta(2, alpha)
    excess = 1 / special.zeta(2, rows.sum(alpha)) - rows.sum(spread)
    step = spread * (gradient + rows.spread(rows.sum(gradient * spread) / excess)) / alpha
    return np.asarray(alpha * np.exp(step / rows.spread(np.maximum(rows.max(np.abs(step)), 1))))


def maximum_likelihood(rows: Groups, mean_logs: Floats) -> Floats:
    """The α whose E[log θ] is `mean_logs`."""
    # Start from exp ψ(α) ≈ α - 1/2 for large α, and from ψ(α) ≈ -1/α for small.
    mass = np.minimum(rows.sum(np.exp(mean_logs)), 1 - 1e-14)
    digamma = mean_logs + rows.spread(special.digamma((rows.sizes - mass) / (2 * (1 - mass))))
    small = -1 / np.minimum(digamma + np.euler_gamma, -1)
    alpha: Floats = np.where(digamma > -2.22, np.exp(digamma) + 0.5, small)
    for _ in range(12):
        alpha = newton_step(rows, alpha, mean_logs)
    return alpha
