"""Bayesian Q-learning (Dearden, Friedman and Russell 1998). It has no model, and so no expert.

Each pair's discounted return is normal with unknown mean Q and precision τ, under a normal-gamma
belief (μ, λ, α, β). A step observes r + γ·X, where X is the return of the next state's best action
and is itself uncertain. Actions are chosen by the value of perfect information.
"""

from dataclasses import field
from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betainc, digamma, gammaln, polygamma

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm, Epoch, best_of
from grl_ppl.agents.vpi import information_value
from grl_ppl.arrays import STATIC, Array, ByPair, Index, Key, Scalar
from grl_ppl.mdp.step import Step
from grl_ppl.options import Number, Positive

LEAST_SHAPE = 1.01
"""At α = 1 a return's variance is infinite."""
_GRID = np.linspace(-7, 7, 141)


class NormalGamma(NamedTuple):
    """τ ~ Gamma(shape, rate), and Q given τ ~ N(mean, 1 / (weight · τ))."""

    mean: Array
    weight: Array
    shape: Array
    rate: Array

    def after(self, value: Array, variance: Array = 0) -> NormalGamma:
        """The conjugate update, on the first two moments of one return."""
        mean, weight, shape, rate = self
        surprise = weight * (value - mean) ** 2 / (weight + 1)
        mean = (weight * mean + value) / (weight + 1)
        return NormalGamma(mean, weight + 1, shape + 0.5, rate + (variance + surprise) / 2)

    def excess(self, x: Array) -> Array:
        """E[(Q - x)⁺]. Q is Student's t."""
        mean, weight, shape, rate = self
        stretch = 1 + weight * (x - mean) ** 2 / (2 * rate)
        tail = betainc(shape, 0.5, 1 / stretch) / 2
        log_peak = gammaln(shape - 0.5) - gammaln(shape) + (0.5 - shape) * jnp.log(stretch)
        spread = jnp.exp(log_peak) * jnp.sqrt(rate / (2 * np.pi * weight))
        return (mean - x) * jnp.where(x > mean, tail, 1 - tail) + spread


def moment_update(own: NormalGamma, ahead: NormalGamma, reward: Array, gamma: Array) -> NormalGamma:
    """Treat the mean and the variance of r + γ·X as those of one observation."""
    variance = (ahead.weight + 1) * ahead.rate / (ahead.weight * (ahead.shape - 1))
    return own.after(reward + gamma * ahead.mean, gamma**2 * variance)


def mixture_update(
    own: NormalGamma, ahead: NormalGamma, reward: Array, gamma: Array
) -> NormalGamma:
    """Average the posterior over X, and take the normal-gamma nearest to that in KL divergence.

    The average is a trapezoid rule in asinh of the standardised X, where a t's tails decay fast.
    """
    z = np.sinh(_GRID)
    chance = jax.nn.softmax(
        np.log(np.cosh(_GRID)) - (ahead.shape + 0.5) * jnp.log1p(z**2 / (2 * ahead.shape))
    )
    scale = jnp.sqrt(ahead.rate * (ahead.weight + 1) / (ahead.shape * ahead.weight))
    each = own.after(reward + gamma * (ahead.mean + scale * z))
    precisions = each.shape / each.rate
    precision = chance @ precisions
    mean = chance @ (precisions * each.mean) / precision
    weight = 1 / (1 / each.weight + chance @ (precisions * (each.mean - mean) ** 2))
    gap = jnp.log(precision) - digamma(each.shape) + chance @ jnp.log(each.rate)
    shape = (3 - gap + jnp.sqrt((gap - 3) ** 2 + 24 * gap)) / (12 * gap)
    for _ in range(2):  # Minka's iteration for log α - ψ(α) = gap.
        error = jnp.log(shape) - digamma(shape) - gap
        shape = 1 / (1 / shape + error / (shape - shape**2 * polygamma(1, shape)))
    shape = jnp.maximum(shape, LEAST_SHAPE)
    return NormalGamma(mean, weight, shape, shape / precision)


class BayesianQ(Algorithm):
    """Its memory is a normal-gamma for each pair, (S, A, 4)."""

    available: ByPair
    discount: Scalar
    prior: Array
    """(4,)"""
    by_moments: bool = field(metadata=STATIC)

    lockstep = True

    def start(self, key: Key) -> Array:
        """The same prior everywhere."""
        return jnp.tile(self.prior, (*self.available.shape, 1))

    def act(self, memory: Array, epoch: Epoch) -> tuple[Index, Array]:
        """The largest mean plus value of information."""
        here, available = NormalGamma(*memory[epoch.state].T), self.available[epoch.state]
        scores = here.mean + information_value(here.mean, available, here.excess)
        return best_of(scores, available, epoch.uniform), memory

    def learn(self, memory: Array, step: Step) -> Array:
        """Update the pair that was tried."""
        options = memory[step.next_state]
        best = jnp.where(self.available[step.next_state], options[:, 0], -jnp.inf).argmax()
        own, ahead = NormalGamma(*memory[step.state, step.action]), NormalGamma(*options[best])
        update = moment_update if self.by_moments else mixture_update
        new = update(own, ahead, step.reward, jnp.where(step.terminated, 0, self.discount))
        return memory.at[step.state, step.action].set(jnp.stack(new))


def bayesian_q(
    context: Context,
    *,
    update: Literal["mixture", "moment"] = "mixture",
    mean: Number | None = None,
    spread: Positive | None = None,
    weight: Positive = 0.1,
) -> Algorithm:
    """The prior puts Q near `mean` with `weight` observations, and a return's sd near `spread`."""
    problem, unit = context.problem, context.reward_range
    typical = np.median(problem.mdp.reward[context.permitted])
    mean = context.horizon * typical + 3 * unit if mean is None else mean
    prior = np.array([mean, weight, 2, (spread or unit) ** 2])
    return BayesianQ(problem.available, problem.mdp.discount, prior, update == "moment")
