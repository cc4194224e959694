"""Climbing a measure of the return over stationary, stochastic policies.

By the policy gradient theorem (Sutton, McAllester, Singh and Mansour 2000), the derivative of a
weighted sum of returns Σ_i w_i J_i by π(a | s) is Σ_i w_i d_i(s) Q_i(s, a), with d the visits.
Steps of policy iteration on that average Q settle the clear choices, and L-BFGS-B finds the mixes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import Bounds, minimize

from grl_ppl.arrays import Floats, Ints
from grl_ppl.decisions.measures import Measure
from grl_ppl.decisions.worlds import Worlds, endless
from grl_ppl.mdp.bellman import best_actions
from grl_ppl.model.problem import Problem
from grl_ppl.progress import progress

UNVISITED = 1e-9
"""Added to the visits, so that a state that is never reached has an average Q too."""
LEAST_PROBABILITY = 1e-6
TOLERANCE = 1e-10


class Slope(NamedTuple):
    """An objective at one policy. Its gradient is visits[:, None] · q."""

    score: float
    visits: Floats
    """(S,)"""
    q: Floats
    """(S, A)"""


type Objective = Callable[[Floats], Slope]


def slope_in(world: Worlds, policy: Floats, score: float, visits: Floats) -> Slope:
    """Of an objective that is, near `policy`, the return in one world."""
    return Slope(score, visits + UNVISITED, world.q(world.values(policy))[0])


def on_draws(worlds: Worlds, measure: Measure) -> Objective:
    """The measure of the returns in fixed worlds."""

    def objective(policy: Floats) -> Slope:
        returns, visits = worlds.follow(policy)
        weights = measure.weights(returns)
        score = float(weights @ returns)
        if worlds.share_moves:
            rewards = np.tensordot(weights, worlds.rewards, 1)[None]
            world = Worlds(worlds.problem, worlds.probability, rewards)
            return slope_in(world, policy, score, visits[0])
        weighty = np.flatnonzero(weights > 1e-6 * weights.max())
        mass = weights[:, None] * (visits + UNVISITED)

        def pull(part: Worlds, at: Ints) -> Floats:
            return np.asarray(np.einsum("ns,nsa->sa", mass[at], part.q(part.values(policy))))

        total = mass[weighty].sum(0)
        return Slope(score, total, np.sum(worlds.in_parts(pull, weighty), 0) / total[:, None])

    return objective


def _tidy(weights: Floats) -> Floats:
    """Probabilities, without the negligible ones."""
    kept = np.where(weights > LEAST_PROBABILITY * weights.sum(1, keepdims=True), weights, 0)
    return np.asarray(kept / np.maximum(kept.sum(1, keepdims=True), 1e-300))


class _Climb:
    """The best policy so far, and the trials that are left."""

    def __init__(self, problem: Problem, objective: Objective, policy: Floats, trials: int) -> None:
        self.problem, self.objective, self.trials = problem, objective, trials
        self.policy, self.slope = policy, objective(policy)

    def attempt(self, policy: Floats, slack: float = 0) -> Slope | None:
        """Keep the policy if it is better, or worse by less than `slack`. None without a value."""
        self.trials -= 1
        if endless(self.problem, policy).any():
            return None
        slope = self.objective(policy)
        if slope.score > self.slope.score - slack:
            self.policy, self.slope = policy, slope
        return slope if np.isfinite(slope.score) and np.isfinite(slope.q).all() else None

    @property
    def negligible(self) -> float:
        """A change of the score that may be rounding."""
        return TOLERANCE * abs(self.slope.score)

    def greedy_step(self, *, everywhere: bool) -> bool:
        """Take the best actions, everywhere or only where the policy never goes."""
        before = self.policy
        changes = everywhere | (self.slope.visits < 2 * UNVISITED)
        greedy = best_actions(self.slope.q, self.problem.available)
        policy = np.where(changes[:, None], greedy, before)
        if self.trials > 0 and (policy != before).any():
            self.attempt(policy, 0 if everywhere else self.negligible)
        return self.policy is not before

    def quasi_newton(self) -> None:
        """L-BFGS-B on weights from 0 to 1, which each state normalises.

        Scaled by the root of the visits, its first step follows the natural gradient.
        """
        available, first, origin = self.problem.available, self.policy, self.slope
        gain = np.where(available, origin.q - (first * origin.q).sum(1, keepdims=True), 0).max(1)
        if self.trials <= 0 or not (unit := 3 * origin.visits @ gain) > 10 * self.negligible:
            return
        free = available & (available.sum(1, keepdims=True) > 1)
        share = origin.visits / (origin.visits @ (gain > 0))
        scale = np.sqrt(np.maximum(share, 1e-4 * share.max()))[free.nonzero()[0]]

        def loss(x: Floats) -> tuple[float, Floats]:
            weights = first.copy()
            weights[free] = x / scale + 1e-12 * first[free]
            policy = _tidy(weights)
            if (slope := self.attempt(policy)) is None:
                return 1.0, np.zeros(len(x))
            advantage = slope.q - (policy * slope.q).sum(1, keepdims=True)
            gradient = (slope.visits[:, None] * advantage)[free] / weights.sum(1)[free.nonzero()[0]]
            return (origin.score - slope.score) / unit, -gradient / (unit * scale)

        minimize(
            loss,
            first[free] * scale,
            method="L-BFGS-B",
            jac=True,
            bounds=Bounds(0, scale),
            options={"maxfun": self.trials, "maxls": 12, "ftol": 1e-9, "gtol": 1e-7},
        )


def ascend(
    problem: Problem, objective: Objective, start: Floats, trials: int
) -> tuple[Floats, float]:
    """A local optimum from `start` and its score, or the best that about `trials` policies find."""
    with progress("Improving the policy", trials) as advance:

        def counted(policy: Floats) -> Slope:
            advance(1)
            return objective(policy)

        climb, score = _Climb(problem, counted, start, trials), -np.inf
        while climb.trials > 0 and climb.slope.score > score + 100 * climb.negligible:
            while climb.greedy_step(everywhere=True) or climb.greedy_step(everywhere=False):
                pass
            score = climb.slope.score
            climb.quasi_newton()
        climb.trials = 5
        while climb.greedy_step(everywhere=False):
            pass
    return climb.policy, climb.slope.score
