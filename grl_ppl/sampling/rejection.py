"""Independent draws from the tilted prior P̄(θ) · w(θ), by rejection from P̄(θ)."""

import jax
import numpy as np

from grl_ppl.arrays import Floats
from grl_ppl.beliefs.mixture import Mixture
from grl_ppl.generative.boltzmann import Boltzmann
from grl_ppl.generative.model import Coupling
from grl_ppl.generative.per_state import PerState
from grl_ppl.generative.policies import policy_prior
from grl_ppl.mdp.batches import in_batches, optima
from grl_ppl.problem.problem import Problem

MOST_NUMBERS = 10**8
"""In all the proposals."""

_log_conditionals = jax.jit(jax.vmap(Boltzmann.log_conditional, (None, 0, 0)))


def log_tilts(
    problem: Problem, coupling: Coupling, theta: Floats, rng: np.random.Generator
) -> Floats:
    """Log w(θ); or log P(π | θ) at a draw of π from P̄(π), whose mean is w(θ)."""
    if isinstance(coupling, PerState):
        q = optima(problem.mdp, theta).q
        return np.asarray(coupling.log_tilt_at(q))
    pi = np.zeros((len(theta), *problem.available.shape))
    pi[:, problem.available] = np.exp(policy_prior(problem).mixture.log_draws(rng, len(theta)))
    weights: Floats = in_batches(
        lambda at: _log_conditionals(coupling, theta[at], pi[at]),
        np.arange(len(theta)),
        numbers=len(coupling.policies) * len(problem.mdp.state),
        task="Drawing worlds",
    )
    return weights


def _log_bound(coupling: Coupling, log_weights: Floats) -> float:
    """The `per_state` tilt is largest where each state's favourite is certainly best.

    The other couplings have no useful bound in closed form, and take twice the largest weight seen.
    """
    if isinstance(coupling, PerState):
        return float(np.log(coupling.opinion.max(1)[coupling.mdp.available.any(1)]).sum())
    return float(log_weights.max() + np.log(2))


def prior_by_rejection(
    problem: Problem, coupling: Coupling | None, rng: np.random.Generator, count: int
) -> Floats | None:
    """(count, D) log θ, or None if too few proposals would be accepted."""
    prior = Mixture.single(problem.rows, problem.prior)
    if coupling is None or problem.is_conjugate:
        return prior.log_draws(rng, count)
    size = max(min(2**21 // len(problem.prior), 8 * count), 1)
    logs, scores, log_weights = np.zeros((0, len(problem.prior))), np.zeros(0), np.zeros(0)
    while len(logs) < count:
        proposed = prior.log_draws(rng, size)
        new = log_tilts(problem, coupling, np.exp(proposed), rng)
        log_weights = np.append(log_weights, new)
        bound = _log_bound(coupling, log_weights)
        if count * len(problem.prior) > MOST_NUMBERS * np.exp(log_weights - bound).mean():
            return None
        scores = np.append(scores, new + rng.standard_exponential(size))
        logs, scores = np.concatenate([logs, proposed])[scores > bound], scores[scores > bound]
    return logs[:count]
