"""Draws from a problem's exact posterior, with their values and their health."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from grl_ppl.arrays import Bools, Floats
from grl_ppl.beliefs.belief import Belief
from grl_ppl.mdp.batches import verified
from grl_ppl.mdp.bellman import Optimum, best_actions
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.counts import Counts
from grl_ppl.model.priors.dirichlet import unresolved
from grl_ppl.model.problem import Problem
from grl_ppl.model.program import Coupling, coupling_near
from grl_ppl.model.worlds import solved_worlds
from grl_ppl.sampling.health import ATTEMPTS, LEAST_ESS, Health
from grl_ppl.sampling.samplers import Method, Sample, direct, sample_chains

MOST_WATCHED = 500
"""With more parameters, health is judged on the slowest rows, and on the values."""
NUMBERS_FOR_A_CHECK = 160_000_000
"""Large problems get fewer draws than a check would like, down to LEAST_DRAWS a chain."""
LEAST_DRAWS = 400


def pooled(draws: Floats) -> Floats:
    """(chain, draw, ...) -> (chain · draw, ...)."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def _mean(theta: Floats) -> Floats:
    """A plain sum of many numbers near 1 would lose the digits in which they differ."""
    return np.asarray(theta[0] + (theta - theta[0]).mean(0))


@dataclass(frozen=True, eq=False)
class Draws:
    """Chains that all saw `counts`. Every array starts with (chain, draw)."""

    counts: Counts
    sample: Sample
    coupling: Coupling | None = None

    @property
    def problem(self) -> Problem:
        """What the draws are about."""
        return self.counts.problem

    @property
    def theta(self) -> Floats:
        """(chain, draw, D)."""
        return self.sample.theta

    @property
    def rho(self) -> Floats:
        """(chain, draw, K) the unknown rewards, as in `problem.reward_labels`. K may be 0."""
        return self.theta[..., :0] if self.sample.rho is None else self.sample.rho

    @property
    def unknowns(self) -> Floats:
        """(chain, draw, D + K) θ, and then ρ."""
        return np.concatenate([self.theta, self.rho], -1) if self.rho.size else self.theta

    @cached_property
    def unresolved(self) -> Bools:
        """(D,) the entries of θ whose moments lie in events too rare for these draws."""
        problem, theta = self.problem, pooled(self.theta)
        alpha = problem.prior + self.counts.by_parameter
        return unresolved(problem.rows, alpha, _mean(theta), len(theta))

    @cached_property
    def moments(self) -> tuple[Floats, Floats]:
        """(D,) the mean and the sd of θ. Where they are `unresolved`, those without the tilt."""
        theta = pooled(self.theta)
        mean = _mean(theta)
        sd = theta.std(0, mean=mean[None])
        if (rare := self.unresolved).any():
            plain = Belief.conjugate(self.counts).mixture
            mean[rare], sd[rare] = plain.mean()[rare], plain.std()[rare]
        return mean, sd

    @cached_property
    def rewards(self) -> Floats:
        """(chain, draw, S, A) each pair's expected reward, with its known and unknown parts."""
        mdp, unknown = self.problem.mdp, self.problem.unknown_rewards
        known, by_pair = (
            (unknown.known, unknown.known_by_pair) if unknown else (mdp.reward, mdp.pair_reward)
        )
        shape = *self.theta.shape[:2], *mdp.shape
        if by_pair is None:
            each = [mdp.sum_by_pair(mdp.probabilities(one) * known) for one in pooled(self.theta)]
            by_pair = np.reshape(each, shape)
        return np.broadcast_to(by_pair + (unknown.by_pair(self.rho) if unknown else 0), shape)

    def logs(self, parameters: Any = slice(None)) -> Floats:
        """Log θ, of all the parameters or of some."""
        if self.sample.logs is None:
            return np.log(self.theta[..., parameters])
        return self.sample.logs[..., parameters]

    @property
    def log_theta(self) -> Floats:
        """(chain, draw, D)."""
        return self.logs()

    @cached_property
    def optimum(self) -> Optimum:
        """V*, Q* and the optimal policy of each draw."""
        return optimum_of(self.problem, self.sample)

    @cached_property
    def best(self) -> Floats:
        """(chain, draw, S, A) 1 for the best action, shared among ties."""
        return np.asarray(best_actions(self.optimum.q, self.problem.available))

    @cached_property
    def p_best(self) -> Floats:
        """(S, A) the probability that each action is best."""
        return np.asarray(self.best.mean((0, 1)))

    @cached_property
    def health(self) -> Health:
        """On the log odds of θ, the unknown rewards and the scale of the choices."""
        return self._health(MOST_WATCHED)

    @property
    def quick_health(self) -> Health:
        """The same, in a small part of the time that the sampler took."""
        return self._health(2) if self.sample.sampler == "gibbs" else self.health

    def _health(self, most: int) -> Health:
        sample, rows = self.sample, self.problem.rows
        if sample.sampler == "direct":
            return Health.independent(self.theta.shape[0] * self.theta.shape[1])
        if not rows.count:
            watched = sample.stats["lp"][..., None]
        elif self.theta.shape[2] <= most:
            watched = rows.log_odds(self.logs())
        else:
            order = np.arange(rows.count) if sample.slow_rows is None else sample.slow_rows
            each = [self._log_odds(row)[..., -1:] for row in order[: most // 2]]
            watched = np.concatenate([*each, self._varying_values(most // 2)], -1)
        others = [self.rho] + ([] if sample.scale is None else [sample.scale[..., None]])
        watched = np.concatenate([watched, *others], -1)
        return Health.of(watched, int(np.sum(sample.stats.get("diverging", 0))))

    def _log_odds(self, row: int) -> Floats:
        members = self.problem.rows.members(row)
        return np.asarray(Groups.of(np.zeros(len(members))).log_odds(self.logs(members)))

    def _varying_values(self, most: int) -> Floats:
        if self.problem.discount is None:
            return self.theta[..., :0]
        value: Floats = self.optimum.value
        value = value / (np.abs(value).max() or 1)  # Their squares might not be floats.
        spread = value.std((0, 1))
        states = np.argsort(-spread)[:most]
        return value[..., states[spread[states] > 1e-9 * np.abs(value[0, 0, states]) + 1e-300]]


def optimum_of(problem: Problem, sample: Sample) -> Optimum:
    """(chain, draw, ...) the solution for each draw."""
    if sample.solved is not None:
        return verified(problem.mdp, sample.solved)
    rho = None if sample.rho is None else pooled(sample.rho)
    solved = solved_worlds(problem, pooled(sample.theta), rho)
    return Optimum(*(a.reshape(sample.theta.shape[:2] + a.shape[1:]) for a in solved))


def affordable(problem: Problem, draws: int, chains: int = 4) -> int:
    """`draws` a chain, or as many as a check has memory for."""
    numbers = chains * (len(problem.prior) + 3 * problem.available.size)
    return min(draws, max(NUMBERS_FOR_A_CHECK // numbers, LEAST_DRAWS))


def belief_draws(belief: Belief, rng: np.random.Generator, chains: int, draws: int) -> Draws:
    """Independent draws from a closed-form belief."""
    return Draws(
        belief.counts, direct([belief.mixture] * chains, rng, draws, [belief.rewards] * chains)
    )


def draw(
    counts: Counts,
    rng: np.random.Generator,
    *,
    chains: int,
    draws: int,
    method: Method = "auto",
    coupling: Coupling | None = None,
    **options: int,
) -> Draws:
    """Sample the posterior once. `coupling` replaces the problem's own."""
    problem, seen = counts.problem, counts.by_parameter
    coupling = coupling or coupling_near(problem, problem.prior + seen)
    each, logs = np.tile(seen, (chains, 1)), [counts] * chains
    sample = sample_chains(
        problem, coupling, each, rng, draws=draws, method=method, logs=logs, **options
    )
    return Draws(counts, sample, coupling)


def draw_until_healthy(
    counts: Counts,
    rng: np.random.Generator,
    *,
    draws: int,
    chains: int = 4,
    ess: float = LEAST_ESS,
    method: Method = "auto",
    coupling: Coupling | None = None,
) -> Draws:
    """Run chains twice as long, up to three times, until they are healthy and reach `ess`.

    Where memory does not allow more draws, the longer chains are thinned, and health is enough.
    """
    diverged, first, attempt = 0, affordable(counts.problem, draws, chains), 0
    if first == LEAST_DRAWS < draws:  # So few draws pass on R-hat only if nearly independent.
        first *= 2
    while True:
        kept = affordable(counts.problem, first * 2**attempt, chains)
        options = {"attempt": diverged, "spacing": -(-first * 2**attempt // kept)}
        result = draw(
            counts, rng, chains=chains, draws=kept, method=method, coupling=coupling, **options
        )
        health, coupling, attempt = result.health, result.coupling, attempt + 1
        enough = health.ess >= ess or affordable(counts.problem, 2 * kept, chains) < 2 * kept
        if (enough and not health.faults) or attempt == ATTEMPTS:
            return result
        diverged += health.divergences > 0
        del result  # These draws and the next may not fit in memory together.
