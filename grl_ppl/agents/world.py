"""The simulated world in which an agent runs."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr

from grl_ppl.agents.tracker import widest
from grl_ppl.arrays import STATIC, Array, Floats, generator
from grl_ppl.errors import InputError, unknown
from grl_ppl.mdp.bellman import best_actions
from grl_ppl.mdp.layout import Layout
from grl_ppl.mdp.step import Step
from grl_ppl.model.counts import Counts
from grl_ppl.model.problem import Problem
from grl_ppl.model.registry import is_conjugate
from grl_ppl.model.solve import solve
from grl_ppl.sampling.draws import pooled
from grl_ppl.sampling.exact import draw_until_healthy

Origin = Literal["auto", "truth", "prior"]

SPACING = 10
"""Between the sampler's draws, so that the runs' worlds are independent."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Rules:
    """All of a world but its θ and its unknown rewards. `mdp` pays the known ones."""

    mdp: Layout
    terminal: Array
    """(S,)"""
    start: Array
    """(S,) cumulative probabilities."""
    step_limit: Array
    width: int = field(metadata=STATIC)

    @classmethod
    def of(cls, problem: Problem) -> Self:
        """An episode that would start in a terminal state has no steps, and is skipped."""
        terminal = ~problem.available.any(1)
        start = (problem.start * ~terminal).cumsum()
        if not start[-1]:
            raise InputError("start: every episode would start in a terminal state. Give another.")
        limit = problem.step_limit or np.iinfo(np.int64).max
        mdp, rewards = problem.mdp, problem.unknown_rewards
        mdp = rewards.paying(mdp, 0 * rewards.mean) if rewards else mdp
        return cls(mdp, terminal, start / start[-1], np.int64(limit), widest(mdp))

    def thresholds(self, theta: Floats) -> Floats:
        """θ (n, D) -> (n, 1 + E + width) the running sum of the edges' probabilities, from 0."""
        padded = np.pad(self.mdp.probabilities(theta), [(0, 0), (1, self.width)])
        return np.asarray(padded.cumsum(1))

    def first_state(self, uniform: Array) -> Array:
        """Where an episode starts."""
        return (self.start <= uniform).sum()

    def step(self, below: Array, state: Array, action: Array, age: Array, uniform: Array) -> Step:
        """Take an action, `age` steps into an episode, under the thresholds `below`."""
        mdp, pair = self.mdp, state * self.mdp.shape[1] + action
        first, end = mdp.first_edge[pair], mdp.first_edge[pair + 1]
        nearby = jax.lax.dynamic_slice_in_dim(below, first, self.width + 1)
        edge = jnp.minimum(first + (nearby[1:] <= nearby[0] + uniform).sum(), end - 1)
        reached = mdp.next_state[edge]
        terminated = self.terminal[reached]
        truncated = ~terminated & (age + 1 >= self.step_limit)
        return Step(state, action, mdp.reward[edge], reached, terminated, truncated)


def paid(payout: Array, step: Step, key: Array) -> Step:
    """`step`, with a draw of the unknown part of its reward. See `Worlds.payouts`."""
    (mean, noise), z = payout[step.state, step.action], jax.random.normal(key)
    coin = jnp.sign(mean) * (ndtr(z) < jnp.abs(mean))
    return step._replace(reward=step.reward + jnp.where(jnp.isnan(noise), coin, mean + noise * z))


def true_thetas(counts: Counts, worlds: Origin, runs: int, seed: int) -> tuple[Origin, Floats]:
    """Which worlds `auto` means, and their θ: (1, D) for the truth, and otherwise (runs, D).

    The prior here is all that is known at the start: the expert and the counts are part of it.
    Where rewards are unknown, each θ is followed by that world's ρ, and by each pair's noise.
    """
    problem, rewards = counts.problem, counts.problem.unknown_rewards
    if worlds not in get_args(Origin):
        raise InputError(f"worlds: {unknown('choice', str(worlds), get_args(Origin))}")
    truth = problem.truth if len(problem.prior) else problem.prior
    if rewards and truth is not None:
        rho = problem.true_rewards
        truth = None if rho is None else np.concatenate([truth, rho, rewards.noise])
    if truth is not None and (worlds != "prior" or not len(truth)):
        return "truth", truth[None]
    if worlds == "truth":
        raise InputError("worlds: the problem has no truth. Add one, or draw them from the prior.")
    each = -(-runs // 4) if is_conjugate(problem) else max(SPACING * runs // 4, 250)
    rng = generator(seed, "worlds")
    drawn = pooled(draw_until_healthy(counts, rng, draws=each).unknowns)
    drawn = drawn[np.linspace(0, len(drawn) - 1, runs).astype(int)]
    if rewards is None:
        return "prior", drawn
    noise = rewards.update(counts.rewards).noise_given(rng, drawn[:, len(problem.prior) :])
    return "prior", np.hstack([drawn, noise])


class Worlds(NamedTuple):
    """n worlds with the same rules."""

    rules: Rules
    thetas: Floats
    """(n, D)"""
    below: Floats
    """Their thresholds."""
    gaps: Floats
    """(n, S, A) V*(s) - Q*(s, a): the value that an action gives up."""
    rho: Floats | None = None
    payouts: Floats | None = None
    """(n, S, A, 2) the mean of each reward's unknown part, and its noise; NaN if it is 0 or 1."""

    @classmethod
    def of(cls, problem: Problem, thetas: Floats) -> Self:
        """Solve each world of `true_thetas`."""
        rho = payouts = None
        if rewards := problem.unknown_rewards:
            thetas, rho, noise = np.split(thetas, [len(problem.prior), -rewards.unknown.size], 1)
            noise = np.where(rewards.binary, np.nan, np.nan_to_num(noise, posinf=0))
            payouts = np.stack([rewards.by_pair(rho), noise.reshape(-1, *problem.mdp.shape)], -1)
        rules, solved = Rules.of(problem), solve(problem, thetas, rho)
        q, value = solved.q.to_numpy(), solved.value.to_numpy()
        for _, state, action in np.argwhere(np.isneginf(q) != problem.trapping)[:1].tolist():
            raise InputError(
                f"worlds: at discount 1, the prior and the world to simulate disagree on whether "
                f"{problem.describe(state, action)} can lead to costs without end, because that "
                "world gives a possible transition the probability 0. Give it more, or use a "
                "discount below 1."
            )
        q, value = np.where(problem.available, q, 0), np.where(problem.traps, 0, value)
        gaps = np.where(best_actions(q, problem.available) > 0, 0, value[..., None] - q)
        return cls(rules, thetas, rules.thresholds(thetas), gaps, rho, payouts)
