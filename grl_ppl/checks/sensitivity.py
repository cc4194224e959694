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
from grl_ppl.generative.boltzmann import Boltzmann
from grl_ppl.generative.model import Coupling
from grl_ppl.generative.per_state import PerState
from grl_ppl.problem.counts import as_counts
from grl_ppl.problem.problem import Problem
from grl_ppl.sampling.draws import Draws, draw_until_healthy, pooled
from grl_ppl.sampling.importance import smoothed

MOST_PARAMETERS_TO_RESAMPLE = 10_000


@dataclass(frozen=True)
class Variation:
    """The posterior under one changed setting. The figures are None if it could not be had."""

    setting: str
    change: str
    mean_shift: float | None = None
    """The largest move of a mean of θ, in posterior standard deviations."""
    p_best_shift: float | None = None
    """The largest move of the probability that an action is best."""
    changed: tuple[int, ...] = ()
    """The states where another action becomes the recommended one, beyond Monte Carlo error."""


def _variants(draws: Draws) -> Iterator[tuple[str, str, Problem, Coupling | None]]:
    """The coupling is None where it has to be built again."""
    problem, coupling = draws.problem, draws.coupling
    for change, factor in ("halved", 0.5), ("doubled", 2):
        yield "prior's strength", change, replace(problem, prior=problem.prior * factor), coupling
    if problem.is_conjugate or coupling is None:
        return
    for change, power in ("halved", 0.5), ("doubled", 2):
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
    if isinstance(coupling, PerState) and isinstance(draws.coupling, PerState):
        q = pooled(draws.optimum.q)
        for sign, tilt in (1, coupling), (-1, draws.coupling):
            log_weights += sign * tilt.log_tilt_at(q)
    elif coupling is None or not np.array_equal(problem.opinions, draws.problem.opinions):
        return softmax(log_weights), 0
    weights, share = smoothed(log_weights)
    return weights, share * draws.health.ess


def _afresh(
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


def vary(draws: Draws, rng: np.random.Generator) -> list[Variation]:
    """Vary the prior's strength, the expert's confidence and the temperature, each both ways."""
    if not (draws.problem.has_decisions and len(draws.problem.prior)):
        return []
    mean, sd, p_best = draws.theta.mean((0, 1)), draws.theta.std((0, 1)), draws.best.mean((0, 1))
    states = np.arange(len(p_best))
    variations = []
    for setting, change, problem, coupling in _variants(draws):
        source = draws
        weights, ess = _reweighted(draws, problem, coupling)
        if ess < min(1000, draws.health.ess / 2):
            if (fresh := _afresh(draws, problem, coupling, rng)) is None:
                variations.append(Variation(setting, change))
                continue
            source = fresh
            weights, ess = np.full(source.health.draws, 1 / source.health.draws), source.health.ess
        shift = np.abs(weights @ pooled(source.theta) - mean) / np.where(sd > 0, sd, np.inf)
        new = np.tensordot(weights, pooled(source.best), 1)
        lead = new.max(1) - new[states, p_best.argmax(1)]
        changed = tuple(np.flatnonzero(lead > 3 * np.sqrt(1 / ess + 1 / draws.health.ess)).tolist())
        moves = float(shift.max()), float(np.abs(new - p_best).max())
        variations.append(Variation(setting, change, *moves, changed))
    return variations
