"""Independent draws from the tilted prior P̄(θ) · w(θ), by rejection from the priors."""

import jax
import numpy as np
from scipy.special import xlogy

from grl_ppl.arrays import Floats
from grl_ppl.mdp.batches import in_batches
from grl_ppl.model.factors.boltzmann import Boltzmann
from grl_ppl.model.factors.choices import draw_scales, log_policies, prior_worlds
from grl_ppl.model.factors.shares import Shares
from grl_ppl.model.priors.policies import policy_prior
from grl_ppl.model.problem import Problem
from grl_ppl.model.program import Coupling
from grl_ppl.model.worlds import solved_worlds

MOST_NUMBERS = 10**8
"""In all the proposals."""

_log_conditionals = jax.jit(jax.vmap(Boltzmann.log_conditional, (None, 0, 0)))


def log_tilts(
    problem: Problem,
    coupling: Coupling | None,
    logs: Floats,
    rho: Floats | None,
    rng: np.random.Generator,
) -> Floats:
    """Log w at each log θ and ρ. Where π or the scale matters, it is drawn from its prior.

    The weight's mean over those draws is w.
    """
    theta, weights = np.exp(logs), np.zeros(len(logs))
    if isinstance(coupling, Boltzmann):
        return _log_conditional_draws(problem, coupling, theta, rng)
    if coupling and problem.values_tilt:
        weights += coupling.log_tilt_at(solved_worlds(problem, theta, rho).q)
    if shares := Shares.of(problem):
        weights += shares.log_terms(logs).sum(1)
    if problem.choices and problem.has_choices:
        chances = log_policies(problem, theta, rho, draw_scales(problem, rng, len(theta)))
        weights += (problem.choices.counts * chances).sum((1, 2))
    return weights


def _log_conditional_draws(
    problem: Problem, coupling: Boltzmann, theta: Floats, rng: np.random.Generator
) -> Floats:
    pi = np.zeros((len(theta), *problem.available.shape))
    pi[:, problem.available] = np.exp(policy_prior(problem).mixture.log_draws(rng, len(theta)))
    weights: Floats = in_batches(
        lambda at: _log_conditionals(coupling, theta[at], pi[at]),
        np.arange(len(theta)),
        numbers=len(coupling.policies) * len(problem.mdp.state),
        task="Drawing worlds",
    )
    return weights


def _log_bound(problem: Problem, coupling: Coupling | None, log_weights: Floats) -> float:
    """The `per_state` tilt is largest where each state's favourite is certainly best.

    The other couplings have no useful bound in closed form, and take twice the largest weight seen.
    """
    if isinstance(coupling, Boltzmann):
        return float(log_weights.max() + np.log(2))
    bound = shares.log_bounds.sum() if (shares := Shares.of(problem)) else 0
    if coupling and problem.values_tilt:
        bound += np.log(coupling.opinion.max(1)[coupling.mdp.available.any(1)]).sum()
        bound += coupling.comparisons.log_bounds.sum() if coupling.comparisons else 0
    if problem.choices:
        counts = problem.choices.counts
        bound += xlogy(counts, counts / np.maximum(counts.sum(1, keepdims=True), 1e-300)).sum()
    return float(bound)


def prior_by_rejection(
    problem: Problem, coupling: Coupling | None, rng: np.random.Generator, count: int
) -> Floats | None:
    """(count, D + K) log θ and then ρ, or None if too few proposals would be accepted."""

    def joined(logs: Floats, rho: Floats | None) -> Floats:
        return logs if rho is None else np.hstack([logs, rho])

    if problem.is_conjugate or not (width := len(problem.prior) + len(problem.reward_labels)):
        return joined(*prior_worlds(problem, rng, count))
    size = max(min(2**21 // width, 8 * count), 1)
    logs, scores, log_weights = np.zeros((0, width)), np.zeros(0), np.zeros(0)
    while len(logs) < count:
        worlds = prior_worlds(problem, rng, size)
        proposed, new = joined(*worlds), log_tilts(problem, coupling, *worlds, rng)
        log_weights = np.append(log_weights, new)
        bound = _log_bound(problem, coupling, log_weights)
        if count * width > MOST_NUMBERS * np.exp(log_weights - bound).mean():
            return None
        scores = np.append(scores, new + rng.standard_exponential(size))
        logs, scores = np.concatenate([logs, proposed])[scores > bound], scores[scores > bound]
    return logs[:count]
