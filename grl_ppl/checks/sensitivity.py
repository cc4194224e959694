"""Would other settings change the recommended actions?

One setting moves at a time, and the temperature stays fixed while the others do. The posterior's
draws are reweighted where Pareto-smoothed importance sampling (Vehtari et al. 2024) says that this
is reliable, and the changed model is sampled afresh where it is not.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from grl_ppl.arrays import Floats
from grl_ppl.errors import InputError
from grl_ppl.model.counts import as_counts
from grl_ppl.model.factors.boltzmann import Boltzmann
from grl_ppl.model.factors.choices import median_scale
from grl_ppl.model.factors.opinions import PerState
from grl_ppl.model.problem import Problem
from grl_ppl.model.program import Coupling
from grl_ppl.sampling.draws import Draws, draw_until_healthy, pooled
from grl_ppl.sampling.importance import smoothed

MOST_PARAMETERS_TO_RESAMPLE = 10_000
BOTH_WAYS = ("halved", 0.5), ("doubled", 2)


@dataclass(frozen=True)
class Variation:
    """The posterior under one changed setting. The figures are None if it could not be had."""

    setting: str
    change: str
    mean_shift: float | None = None
    """The largest move of a mean of θ or of an unknown reward, in posterior standard deviations."""
    p_best_shift: float | None = None
    """The largest move of the probability that an action is best."""
    changed: tuple[int, ...] = ()
    """The states where another action becomes the recommended one, beyond Monte Carlo error."""


def _variants(draws: Draws) -> Iterator[tuple[str, str, Problem, Coupling | None]]:
    """The coupling is None where it has to be built again."""
    problem, coupling = draws.problem, draws.coupling
    if problem.choices:  # Like the temperature, a default prior for the scale stays fixed.
        problem = replace(problem, choices=replace(problem.choices, scale=median_scale(problem)))
    for change, factor in BOTH_WAYS if len(problem.prior) else ():
        yield "prior's strength", change, replace(problem, prior=problem.prior * factor), coupling
    if rewards := problem.unknown_rewards:
        for change, factor in BOTH_WAYS:
            varied = replace(problem, unknown_rewards=rewards.strengthened(factor))
            yield "strength of the rewards' prior", change, varied, coupling
    if not problem.values_tilt or coupling is None:
        return
    for change, power in BOTH_WAYS if problem.has_expert else ():
        weights = problem.mean_opinions**power
        mean = weights / np.maximum(weights.sum(1, keepdims=True), 1e-300)
        varied = replace(problem, opinions=mean * problem.opinions.sum(1, keepdims=True))
        per_state = isinstance(coupling, PerState)
        tilt = replace(coupling, opinion=mean) if per_state else coupling  # type: ignore[arg-type]
        yield "expert's log odds", change, varied, tilt
    for change, factor in ("at t/4", 0.25), ("at 4t", 4):
        temperature = coupling.temperature * factor
        if isinstance(coupling, Boltzmann):
            yield "temperature", change, replace(problem, temperature=float(temperature)), None
        else:
            yield "temperature", change, problem, replace(coupling, temperature=temperature)


def _reweighted(draws: Draws, problem: Problem, coupling: Coupling | None) -> tuple[Floats, float]:
    """Weights for the draws, and the effective sample size that they leave; 0 if unreliable."""
    log_weights = np.zeros(draws.health.draws)
    if problem.prior is not draws.problem.prior:
        log_weights += pooled(draws.log_theta) @ (problem.prior - draws.problem.prior)
    if problem.unknown_rewards is not draws.problem.unknown_rewards:
        for sign, rewards in (1, problem.unknown_rewards), (-1, draws.problem.unknown_rewards):
            assert rewards is not None
            log_weights += sign * rewards.update(draws.counts.rewards).log_density(
                pooled(draws.rho)
            )
    if isinstance(coupling, PerState) and isinstance(draws.coupling, PerState):
        q = pooled(draws.optimum.q)
        for sign, tilt in (1, coupling), (-1, draws.coupling):
            log_weights += sign * tilt.log_tilt_at(q)
    elif coupling is None or not np.array_equal(problem.opinions, draws.problem.opinions):
        return softmax(log_weights), 0
    weights, share = smoothed(log_weights)
    return weights, share * draws.health.ess


def afresh(
    draws: Draws, problem: Problem, coupling: Coupling | None, rng: np.random.Generator
) -> Draws | None:
    """Healthy draws of the changed model, unless that would take too long or cannot be done."""
    if len(problem.prior) > MOST_PARAMETERS_TO_RESAMPLE and not problem.is_conjugate:
        return None
    try:
        counts = as_counts(problem, draws.counts)
        fresh = draw_until_healthy(counts, rng, draws=500, coupling=coupling)
    except InputError:
        return None
    return None if fresh.health.faults else fresh


def clear_changes(draws: Draws, p_best: Floats, ess: float) -> tuple[int, ...]:
    """The states where `p_best` (S, A) recommends another action, beyond Monte Carlo error."""
    lead = p_best.max(1) - p_best[np.arange(len(p_best)), draws.p_best.argmax(1)]
    return tuple(np.flatnonzero(lead > 3 * np.sqrt(1 / ess + 1 / draws.health.ess)).tolist())


def vary(draws: Draws, rng: np.random.Generator) -> list[Variation]:
    """Vary the prior's strength, the expert's confidence and the temperature, each both ways."""
    if not (draws.problem.has_decisions and draws.unknowns.size):
        return []
    mean, sd, p_best = draws.unknowns.mean((0, 1)), draws.unknowns.std((0, 1)), draws.p_best
    sd[np.flatnonzero(draws.unresolved)] = 0
    variations = []
    for setting, change, problem, coupling in _variants(draws):
        source = draws
        weights, ess = _reweighted(draws, problem, coupling)
        if ess < min(1000, draws.health.ess / 2):
            if (fresh := afresh(draws, problem, coupling, rng)) is None:
                variations.append(Variation(setting, change))
                continue
            source = fresh
            weights, ess = np.full(source.health.draws, 1 / source.health.draws), source.health.ess
        shift = np.abs(weights @ pooled(source.unknowns) - mean) / np.where(sd > 0, sd, np.inf)
        new = np.tensordot(weights, pooled(source.best), 1)
        changed = clear_changes(draws, new, ess)
        moves = float(shift.max()), float(np.abs(new - p_best).max())
        variations.append(Variation(setting, change, *moves, changed))
    return variations
