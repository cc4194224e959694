"""The default coupling: Eq. 4.7 of Pavlov's thesis with an additive loss, summed in closed form.

With σ_sa = softmax_a(Q*_θ(s, ·) / t_s) and m̄_s the mean of the opinion in s:

    P(π | θ) = Π_s Σ_a σ_sa · Dir(π_s; 1 + e_a)        w(θ) ∝ Π_s Σ_a σ_sa · m̄_sa
"""

from dataclasses import dataclass
from typing import Self

import jax
import numpy as np
from scipy.special import gammaln, ndtri

from grl_ppl.arrays import Array, Floats, generator, namespace
from grl_ppl.mdp.bellman import optimum
from grl_ppl.mdp.layout import Layout
from grl_ppl.model.factors.choices import prior_worlds, typical_reward
from grl_ppl.model.factors.shares import Comparisons
from grl_ppl.model.priors import dirichlet
from grl_ppl.model.priors.policies import policy_prior
from grl_ppl.model.problem import Problem, remembered
from grl_ppl.model.worlds import solved_worlds


@remembered
def default_temperatures(problem: Problem) -> Floats:
    """(S,) a quarter of the prior spread of each state's advantages; inf where there is none.

    The spread is an interquartile range, because the variance of Q* can be infinite. Where the
    advantages are constant over most of the prior, as when a safe action lies ahead, that range is
    0 although the opinion is informative, and a wider one takes its place.
    """
    draws = int(np.clip(2e7 / (len(problem.mdp.state) + len(problem.states) ** 2), 200, 4000))
    logs, rho = prior_worlds(problem, generator(0, "temperature"), draws)
    value, q, _ = solved_worlds(problem, np.exp(logs), rho)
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


def state_temperatures(problem: Problem) -> Floats:
    """(S,) t_s: the problem's own temperature if it is for this coupling, or the default."""
    if problem.coupling == "per_state" and problem.temperature is not None:
        return np.full(len(problem.states), problem.temperature)
    return default_temperatures(problem)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PerState:
    """The coupling for one problem."""

    mdp: Layout
    temperature: Array
    """(S,) t_s. A state with inf drops out of the tilt."""
    opinion: Array
    """(S, A) m̄; uniform over the available actions where there is no opinion."""
    log_factorials: Array
    """Σ_s log A_s!, the constant of the Dirichlet densities."""
    comparisons: Comparisons | None = None
    """The statements that one action is better than another, which share t_s."""

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """At the problem's temperature."""
        factorials = gammaln(problem.available.sum(1) + 1).sum()
        temperatures, comparisons = state_temperatures(problem), Comparisons.of(problem)
        return cls(problem.mdp, temperatures, problem.mean_opinions, factorials, comparisons)

    def choice(self, q: Array) -> Array:
        """Q* (..., S, A) -> σ."""
        xp, available = namespace(q, self.mdp.available), self.mdp.available
        top = xp.where(available, q, -xp.inf).max(-1, keepdims=True)
        weight = available * xp.exp(xp.where(available, q - top, 0) / self.temperature[:, None])
        return weight / xp.where(available.any(-1), weight.sum(-1), 1)[..., None]

    def agreement(self, q: Array, policy: Array) -> Array:
        """(..., S) Σ_a σ_sa · policy_sa, and 1 in terminal states."""
        xp = namespace(q, self.mdp.available)
        return xp.where(self.mdp.available.any(-1), (self.choice(q) * policy).sum(-1), 1)

    def log_tilt_at(self, q: Array) -> Array:
        """Log w, less a constant, from Q* (..., S, A)."""
        return self._log_weight(q, self.opinion)

    def _log_weight(self, q: Array, policy: Array) -> Array:
        opinions = namespace(q, self.mdp.available).log(self.agreement(q, policy)).sum(-1)
        if self.comparisons is None:
            return opinions
        return opinions + self.comparisons.log_terms(q, self.temperature).sum(-1)

    def log_tilt(self, theta: Array) -> Array:
        """Log w(θ), less a constant."""
        return self.log_tilt_at(optimum(self.mdp, theta).q)

    def log_conditional(self, theta: Array, pi: Array) -> Array:
        """Log P(π | θ), for π (S, A)."""
        return self._log_weight(optimum(self.mdp, theta).q, pi) + self.log_factorials


def draw_policies(
    rng: np.random.Generator, problem: Problem, coupling: PerState, q: Floats
) -> Floats:
    """π (n, S, A) given each Q* (n, S, A): Dir(m_s + e_a), with a drawn in proportion to σ·m̄."""
    below = (coupling.choice(q) * coupling.opinion).cumsum(-1)
    best = (rng.random(q.shape[:2]) * below[..., -1] >= np.moveaxis(below, -1, 0)).sum(0)
    prior, available = policy_prior(problem).mixture, problem.available
    alpha = prior.concentration + (best[..., None] == np.arange(q.shape[2]))[:, available]
    pi = np.zeros_like(q)
    pi[:, available] = np.exp(dirichlet.log_draws(rng, prior.rows, alpha))
    return pi
