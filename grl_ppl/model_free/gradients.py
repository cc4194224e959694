"""One gradient of a policy's expected return, from episodes that the policy made."""

from collections.abc import Callable, Iterable

import jax
import numpy as np
from jax.tree_util import Partial
from numpy.typing import ArrayLike

from grl_ppl.arrays import ByWeight, Floats, in_float64
from grl_ppl.errors import InputError
from grl_ppl.mdp.step import Step
from grl_ppl.model.inputs import numbers
from grl_ppl.model_free.critic import Critic, levelled
from grl_ppl.model_free.episodes import Episode, ages, starts, transitions
from grl_ppl.model_free.fisher import Fisher
from grl_ppl.model_free.inputs import MOST_CELLS, MOST_POINTS, finite
from grl_ppl.model_free.kernels import Kernel, covariance_on, gaussian_kernel
from grl_ppl.model_free.online import checked_capacity
from grl_ppl.model_free.paths import METHODS, covariance_of_mean
from grl_ppl.model_free.policies import Policy, checked_policy
from grl_ppl.model_free.results import Gradient
from grl_ppl.options import LARGEST, at_most, between, one_of, positive

LARGEST_SCORE = 1e4
"""A score of so many standard deviations shows that a given G is not the policy's."""

_critic_gradient = jax.jit(Critic.gradient)


@jax.jit
def _scores(policy: Policy, states: Floats, actions: Floats) -> tuple[Floats, Floats]:
    each = jax.vmap(policy.log_density, (None, 0, 0))
    return policy.scores(states, actions), each(policy.parameters, states, actions)


def step_scores(policy: Policy, steps: Step) -> ByWeight[Floats]:
    """The scores (n, d). Steps are padded to a power of 2, so that few sizes are compiled."""
    count, size = len(steps.reward), sum(np.size(a) for a in jax.tree.leaves(policy.parameters))
    at_most("episodes", count * size, MOST_CELLS, "scores", "Give fewer steps.")
    index = np.arange(1 << (count - 1).bit_length()) % count
    scores, log_density = map(np.asarray, _scores(policy, steps.state[index], steps.action[index]))
    if (bad := ~np.isfinite(log_density) | ~np.isfinite(scores).all(1)).any():
        raise InputError(
            f"policy: it has no finite log density or score for the action "
            f"{steps.action[bad.argmax()]} in the state {steps.state[bad.argmax()]}. Give "
            "episodes that this policy made."
        )
    return np.asarray(scores[:count])


def by_path(
    steps: Step, scores: ByWeight[Floats], discount: float
) -> tuple[ByWeight[Floats], Floats]:
    """Each path's summed score and discounted return."""
    first, discounted = starts(steps), steps.reward * discount ** ages(steps)
    return np.add.reduceat(scores, first), np.add.reduceat(discounted, first)


def path_method(name: str, paths: int) -> Callable[..., Gradient]:
    """One of `METHODS`, if it can take so many paths."""
    if one_of("method", name, METHODS) != "monte_carlo":
        at_most(name, paths, MOST_POINTS, "paths", "Give fewer, or use the actor-critic.")
    return METHODS[name]


def _fisher(given: ArrayLike | None, scores: ByWeight[Floats], weights: Floats) -> Fisher:
    """Scores at different steps are uncorrelated, so a path's G is the sum of its steps'."""
    if given is None:
        return Fisher.of(scores.T * weights @ scores)
    matrix = numbers("fisher", given, (scores.shape[1],) * 2, signed=True)
    try:
        if np.abs(matrix - matrix.T).max() <= 1e-8 * np.abs(matrix).max():
            fisher = Fisher.of(matrix)
            if np.abs(fisher.whiten(scores)).max() < LARGEST_SCORE:
                return fisher
    except np.linalg.LinAlgError:
        pass
    raise InputError(
        "fisher: give this policy's G, or leave it out. It is symmetric, positive semidefinite, "
        "and singular only in directions in which no score points."
    )


def _with_fisher_error(
    gradient: Gradient, steps: Step, scores: ByWeight[Floats], weights: Floats
) -> Gradient:
    """The models take G as known. If it is estimated, the mean G · natural has its error too."""
    by_step = (weights * (scores @ gradient.natural))[:, None] * scores
    terms = np.add.reduceat(by_step, starts(steps))
    error = covariance_of_mean(len(terms) * terms)
    return gradient._replace(covariance=gradient.covariance + error)


def _scored(policy: Policy, episodes: Episode | Iterable[Episode]) -> tuple[Step, ByWeight[Floats]]:
    steps = transitions(episodes, acting=True)
    return steps, step_scores(checked_policy(policy, steps.state[0], steps.action[0]), steps)


@in_float64
def policy_gradient(
    policy: Policy,
    episodes: Episode | Iterable[Episode],
    method: str = "model1",
    *,
    discount: float = 1.0,
    baseline: float = 0.0,
    noise: float | None = None,
    fisher: ArrayLike | None = None,
) -> Gradient:
    """The gradient from whole paths. It needs no Markov property.

    Args:
        policy: the one that made the episodes.
        episodes: their states, rewards and actions.
        method: `model1`, `model2` or `monte_carlo`.
        discount: γ.
        baseline: subtracted from every return. The gradient is the same, and its error is smaller
            if this is near the expected return.
        noise: σ, beside the published kernel. By default σ and the kernel's scale are fitted,
            and the covariance allows for their error and an estimated G's. It is NaN for fewer
            than three episodes.
        fisher: a path's G, if it is known. By default it is estimated from the episodes.
    """
    steps, scores = _scored(policy, episodes)
    summed, returns = by_path(steps, scores, between("discount", discount))
    estimate = path_method(method, len(returns))
    returns = returns - between("baseline", baseline, -LARGEST, LARGEST)
    noise = None if noise is None else between("noise", noise, 0, LARGEST)
    weights = np.full(len(scores), 1 / len(returns))
    gradient = estimate(summed, returns, _fisher(fisher, scores, weights), noise)
    as_published = method == "monte_carlo" or noise is not None or fisher is not None
    return gradient if as_published else _with_fisher_error(gradient, steps, scores, weights)


@in_float64
def actor_critic_gradient(
    policy: Policy,
    episodes: Episode | Iterable[Episode],
    kernel: Kernel | None = None,
    *,
    discount: float = 1.0,
    noise: float | None = None,
    fisher: ArrayLike | None = None,
    capacity: int = 64,
) -> Gradient:
    """The gradient from a GPTD critic, which learns from every step.

    Args:
        policy: the one that made the episodes.
        episodes: their states, rewards and actions.
        kernel: k_s. By default it is wide and weak, with its widths from the states seen.
        discount: γ.
        noise: σ, beside the published kernel. By default it is 1, step t has the weight γᵗ, and
            the covariance is scaled to fit the rewards. That also allows for the error in an
            estimated G, which one episode cannot show: it gives NaN.
        fisher: E[Σ γᵗ u uᵀ] over a path, if it is known. By default it is estimated.
        capacity: the most states by which k_s is expressed.
    """
    steps, scores = _scored(policy, episodes)
    discount, size = between("discount", discount), steps.state.shape[1]
    if kernel is None:
        spread = steps.state.std(0)
        kernel = Partial(levelled, gaussian_kernel(np.where(spread > 0, spread, 1) * size**0.5))
    sigma = positive("noise", 1 if noise is None else noise)
    rank = min(checked_capacity(capacity), 2 * len(scores))
    at_most("episodes", 2 * len(scores) * rank, MOST_CELLS, "features", "Give fewer steps.")
    critic = Critic(covariance_on(kernel, steps.state), discount, sigma, rank)
    weights = discount ** ages(steps) / len(starts(steps))
    information, weighed = _fisher(fisher, scores, weights), ages(steps) if noise is None else None
    found = jax.tree.map(np.array, _critic_gradient(critic, steps, scores, information, weighed))
    gradient: Gradient = finite("kernel", found[0])
    if noise is not None:
        return gradient
    gradient = gradient._replace(covariance=gradient.covariance * found[1])
    return _with_fisher_error(gradient, steps, scores, weights) if fisher is None else gradient
