"""Recorded choices: each is a logit choice under the soft Bellman equation.

    log likelihood = Σ_sa n_sa · log P(a | s; θ, ρ, scale)

With unknown rewards this is Bayesian inverse reinforcement learning (Ramachandran and Amir 2007).
"""

import numpy as np

from grl_ppl.arrays import Floats, generator
from grl_ppl.errors import InputError
from grl_ppl.mdp.soft import log_choices
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.problem import Problem, remembered
from grl_ppl.model.worlds import in_each_world, solved_worlds


def prior_worlds(
    problem: Problem, rng: np.random.Generator, count: int
) -> tuple[Floats, Floats | None]:
    """Draws of log θ and of ρ from their priors alone."""
    logs, rewards = (
        Mixture.single(problem.rows, problem.prior).log_draws(rng, count),
        problem.unknown_rewards,
    )
    return logs, rewards.draws(rng, count) if rewards else None


def typical_reward(problem: Problem) -> float:
    """A unit that follows the user's, and that one huge penalty does not move; 1 if all are 0."""
    unknown = problem.unknown_rewards
    sizes = np.append(problem.mdp.reward, np.sqrt(unknown.variance_by_pair()) if unknown else [])
    sizes = np.abs(sizes[sizes != 0])
    return float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 1.0


@remembered
def median_scale(problem: Problem) -> float:
    """The given one; or a quarter of what a random action typically loses, under the priors."""
    if problem.choices and problem.choices.scale:
        return problem.choices.scale
    logs, rho = prior_worlds(problem, generator(0, "scale"), 200)
    value, q, _ = solved_worlds(problem, np.exp(logs), rho)
    offered = problem.available & (problem.available.sum(1, keepdims=True) > 1)
    loss = (value[..., None] - q)[:, offered].sum(1) / max(offered.sum(), 1)
    typical = float(np.median(loss))
    return typical / 4 if typical > 1e-9 * np.abs(value).mean() else typical_reward(problem)


def draw_scales(problem: Problem, rng: np.random.Generator, count: int) -> Floats | None:
    """(count,) from the prior; None unless the scale is inferred."""
    if not (problem.choices and problem.infers_scale):
        return None
    return rng.lognormal(np.log(median_scale(problem)), problem.choices.spread, count)


def log_policies(
    problem: Problem, theta: Floats, rho: Floats | None, scale: Floats | None
) -> Floats:
    """(n, S, A) log P(a | s) in each world, and 0 for unavailable actions."""
    scale = np.full(len(theta), median_scale(problem)) if scale is None else scale
    logs: Floats = in_each_world(log_choices, problem, rho, theta, scale)
    if not np.isfinite(logs).all():
        raise InputError(
            "choices: the soft Bellman equation could not be solved for some plausible worlds. "
            "Give a larger scale, or a lower discount."
        )
    return logs
