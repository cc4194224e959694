"""Draws from a problem's exact posterior, as plain arrays."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, get_args

import numpy as np
from numpyro.infer.util import potential_energy

from grl_ppl.arrays import Array, Floats
from grl_ppl.beliefs.belief import Belief
from grl_ppl.errors import InputError, unknown
from grl_ppl.generative.boltzmann import Boltzmann
from grl_ppl.generative.model import Coupling, Model, coupling_near
from grl_ppl.mdp.batches import optima
from grl_ppl.mdp.bellman import Optimum, best_actions
from grl_ppl.problem.counts import Counts
from grl_ppl.problem.problem import Problem
from grl_ppl.sampling.health import ATTEMPTS, LEAST_ESS, Health
from grl_ppl.sampling.nuts import run_nuts

Method = Literal["auto", "nuts"]


@dataclass(frozen=True, eq=False)
class Draws:
    """Every array starts with (chain, draw)."""

    counts: Counts
    log_theta: Floats
    health: Health
    sampler: str
    coupling: Coupling | None = None
    pi: Floats | None = None
    """The expert's policy, if the sampler did not integrate it out."""
    stats: dict[str, Array] = field(default_factory=dict)

    @property
    def problem(self) -> Problem:
        """What the draws are about."""
        return self.counts.problem

    @cached_property
    def theta(self) -> Floats:
        """(chain, draw, D)."""
        return np.exp(self.log_theta)

    @cached_property
    def optimum(self) -> Optimum:
        """V*, Q* and the optimal policy of each draw."""
        solved = optima(self.problem.mdp, pooled(self.theta))
        return Optimum(*(a.reshape(self.theta.shape[:2] + a.shape[1:]) for a in solved))

    @cached_property
    def best(self) -> Floats:
        """(chain, draw, S, A) 1 for the best action, shared among ties."""
        return np.asarray(best_actions(self.optimum.q, self.problem.available))


def pooled(draws: Floats) -> Floats:
    """(chain, draw, ...) -> (chain · draw, ...)."""
    return draws.reshape(draws.shape[0] * draws.shape[1], *draws.shape[2:])


def belief_draws(belief: Belief, rng: np.random.Generator, chains: int, draws: int) -> Draws:
    """Independent draws from a closed-form belief."""
    logs = belief.mixture.log_draws(rng, chains * draws)
    health = Health.independent(chains * draws)
    return Draws(belief.counts, logs.reshape(chains, draws, logs.shape[1]), health, "direct")


@dataclass(frozen=True)
class _Posterior:
    """The model as a target for NUTS, in the coordinates of its sites' charts."""

    def potential(self, model: Model, z: dict[str, Array]) -> Array:
        flat = {name: coordinates.ravel() for name, coordinates in z.items()}
        return potential_energy(model, (), {"integrate_pi": True}, flat)

    def record(self, model: Model, z: dict[str, Array]) -> dict[str, Array]:
        kept = {"log_theta": model.theta_prior.chart.log_entries(z["theta"])}
        return kept | ({"pi": model.pi_prior.chart.value(z["pi"])} if "pi" in z else {})

    def jump(self, model: Model, z: Any, key: Array) -> None:
        return None


def draw(
    counts: Counts,
    rng: np.random.Generator,
    *,
    chains: int,
    draws: int,
    method: Method = "auto",
    coupling: Coupling | None = None,
    attempt: int = 0,
) -> Draws:
    """Sample the posterior once. `coupling` replaces the problem's own."""
    if method not in get_args(Method):
        raise InputError(f"method: {unknown('method', str(method), get_args(Method))}")
    problem, seen = counts.problem, counts.by_parameter
    coupling = coupling or coupling_near(problem, problem.prior + seen)
    with_pi = isinstance(coupling, Boltzmann)
    if not with_pi and ((method == "auto" and problem.is_conjugate) or not len(seen)):
        direct = belief_draws(Belief.conjugate(counts), rng, chains, draws)
        return Draws(counts, direct.log_theta, direct.health, direct.sampler, coupling)

    model = Model.of(problem, seen, coupling)
    shapes = {"theta": model.theta_prior.chart.z_shape}
    shapes |= {"pi": model.pi_prior.chart.z_shape} if with_pi else {}
    run = run_nuts(_Posterior(), model, shapes, rng, chains=chains, draws=draws, attempt=attempt)
    log_theta = run.draws["log_theta"]
    if isinstance(coupling, Boltzmann):
        coupling.verify(np.exp(pooled(log_theta)))
    watched = problem.rows.log_odds(log_theta) if len(seen) else run.stats["lp"][..., None]
    health = Health.of(watched, run.stats["diverging"].sum())
    return Draws(counts, log_theta, health, "nuts", coupling, run.draws.get("pi"), run.stats)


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
    """Double the draws, up to three times, until the chains are healthy and reach `ess`."""
    diverged = 0
    for attempt in range(ATTEMPTS):
        options: dict[str, Any] = {"method": method, "coupling": coupling, "attempt": diverged}
        result = draw(counts, rng, chains=chains, draws=draws * 2**attempt, **options)
        if not result.health.faults and result.health.ess >= ess:
            break
        coupling = result.coupling
        diverged += result.health.divergences > 0
    return result
