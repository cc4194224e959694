"""How small a difference in value an expert cannot see, in the units of the problem at hand."""

import numpy as np
from scipy.special import ndtri

from grl_ppl.arrays import ByState, Floats, generator
from grl_ppl.model.priors.own import prior_worlds
from grl_ppl.model.problem import Problem, remembered


def typical_reward(problem: Problem) -> float:
    """A unit that follows the user's, and that one huge penalty does not move; 1 if all are 0."""
    unknown = problem.unknown_rewards
    sizes = np.append(problem.mdp.reward, np.sqrt(unknown.variance_by_pair()) if unknown else [])
    sizes = np.abs(sizes[sizes != 0])
    return float(np.quantile(sizes, 0.5, method="lower")) if len(sizes) else 1.0


@remembered
def default_temperatures(problem: Problem) -> ByState[Floats]:
    """A quarter of the prior spread of each state's advantages; inf where there is none.

    The spread is an interquartile range, because the variance of Q* can be infinite. Where the
    advantages are constant over most of the prior, as when a safe action lies ahead, that range is
    0 although the opinion is informative, and a wider one takes its place.
    """
    draws = int(np.clip(2e7 / (len(problem.mdp.state) + len(problem.states) ** 2), 200, 4000))
    value, q, _ = prior_worlds(problem, generator(0, "temperature"), draws).optimum
    choices = np.maximum(problem.available.sum(1), 1)
    advantage = (
        q - q.sum(2, keepdims=True, where=problem.available) / choices[:, None]
    ) * problem.available
    size = np.median(np.abs(value), axis=0)
    negligible = 1e-9 * np.maximum(size, min(np.abs(value).max(), typical_reward(problem)))
    temperature = np.full(len(size), np.inf)
    for tail in 1 / draws, 0.005, 0.05, 0.25:
        low, high = np.quantile(advantage, [tail, 1 - tail], axis=0)
        spread = np.hypot.reduce((high - low) / (-2 * ndtri(tail)), axis=1) / np.sqrt(choices)
        temperature = np.where(spread > negligible, spread / 4, temperature)
    return temperature


def state_temperatures(problem: Problem) -> ByState[Floats]:
    """Each t_s: the problem's own temperature if it is for this coupling, or the default."""
    if problem.coupling == "per_state" and problem.temperature is not None:
        return np.full(len(problem.states), problem.temperature)
    return default_temperatures(problem)


def values_vary(problem: Problem) -> bool:
    """Whether anything unknown bears on Q*."""
    return bool(problem.unknown_rewards or (len(problem.prior) and problem.mdp.reward.any()))
