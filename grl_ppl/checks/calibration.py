"""Simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

Draw a world from the prior, simulate a log from it, and infer. If the inference is right, the
world's rank among the posterior's draws is uniform, for any function of θ and the log.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from arviz_stats.base import array_stats

from grl_ppl.arrays import Bools, Floats, Ints, generator
from grl_ppl.beliefs.belief import Belief
from grl_ppl.beliefs.fitting.fit import fit_with_health
from grl_ppl.checks.simulated import simulated_logs
from grl_ppl.errors import InputError
from grl_ppl.mdp.bellman import Optimum
from grl_ppl.model.counts import Counts, as_counts
from grl_ppl.model.factors.choices import draw_scales, median_scale
from grl_ppl.model.problem import Problem
from grl_ppl.model.program import Coupling, coupling_near
from grl_ppl.sampling.draws import optimum_of, pooled
from grl_ppl.sampling.health import ATTEMPTS
from grl_ppl.sampling.rejection import prior_by_rejection
from grl_ppl.sampling.samplers import Method, Sample, direct, sample_chains
from grl_ppl.validation.verdict import FALSE_ALARMS, Verdict

type Subject = Literal["sampler", "nuts", "update", "belief"]

DRAWS = 99
SPACING = 5
"""Steps between the draws that are ranked, at first."""
MOST_AUTOCORRELATION = 0.1
MOST_PARAMETERS, MOST_STATES = 40, 10
"""Of more, a random sample is ranked."""


@dataclass(frozen=True)
class Ranks:
    """One subject's ranks, as (rank + U) / (DRAWS + 1): uniform on (0, 1) if it is right."""

    subject: Subject
    sampler: str
    labels: list[str]
    positions: Floats
    """(replicates, quantities)"""
    p_values: Floats
    """(quantities,) of ArviZ's test of uniformity."""
    autocorrelation: float
    """The largest between consecutive draws. Correlated draws pile ranks up at the ends."""

    @property
    def limit(self) -> float:
        """The p-value below which a quantity fails."""
        return FALSE_ALARMS / len(self.labels)

    @property
    def verdict(self) -> Verdict:
        """Of this subject alone."""
        if not self.autocorrelation <= MOST_AUTOCORRELATION or np.isnan(self.p_values).any():
            return "inconclusive"
        return "fail" if self.p_values.min() < self.limit else "pass"


@dataclass(frozen=True)
class Worlds:
    """Draws of θ, each with a simulated log."""

    problem: Problem
    logs: Floats
    """(replicates, D) log θ."""
    seen: Floats
    """(replicates, D) counts."""
    rho: Floats | None = None
    scale: Floats | None = None
    records: Sequence[Counts] = ()
    """The whole of each log, where the problem needs more than `seen`."""

    @classmethod
    def observed(
        cls,
        problem: Problem,
        logs: Floats,
        observations: int,
        rng: np.random.Generator,
        rho: Floats | None = None,
    ) -> "Worlds":
        """With `observations` of every unknown row and reward, and the choices made afresh."""
        if problem.ambiguity or problem.unknown_rewards or problem.has_choices:
            scale = draw_scales(problem, rng, len(logs))
            records = simulated_logs(problem, (np.exp(logs), rho, scale), observations, rng)
            seen = np.array([record.by_parameter for record in records])
            return cls(problem, logs, seen, rho, scale, records)
        each = np.split(np.exp(logs), problem.rows.starts[1:], axis=1)
        rows = [rng.multinomial(observations, row) for row in each]
        return cls(problem, logs, np.concatenate(rows, axis=1).astype(float))

    def _quantities(
        self, sample: Sample, solved: Optimum | None, parameters: Ints, states: Ints
    ) -> dict[str, Floats]:
        """Each is (replicates, draws)."""
        problem, labels = self.problem, self.problem.parameters.index
        logs = np.log(sample.theta) if sample.logs is None else sample.logs
        odds = problem.rows.log_odds(logs)
        found = {f"theta[{labels[i]}]": odds[..., i] for i in parameters}
        found["log likelihood"] = np.einsum("rnd,rd->rn", logs, self.seen)
        if sample.rho is not None:
            some = np.sort(
                generator(0, "rewards").permutation(sample.rho.shape[2])[:MOST_PARAMETERS]
            )
            found |= {f"reward[{problem.reward_labels[i]}]": sample.rho[..., i] for i in some}
        if sample.scale is not None:
            found["scale"] = sample.scale
        if solved is not None:
            found |= {f"value[{problem.states[s]}]": solved.value[..., s] for s in states}
        if solved is not None and problem.available.sum(1).max() > 1:
            # The couplings act through the gaps between actions, so faults in them show here first.
            gaps = (solved.value[..., None] - solved.q) * problem.available
            found["action gap"] = gaps.sum((-2, -1))
        return found

    def rank(self, subject: Subject, sample: Sample, rng: np.random.Generator) -> Ranks:
        """Rank each world among its own chain of `sample`."""
        problem, rows = self.problem, self.problem.rows
        pick = generator(0, "quantities")
        parameters = np.sort(pick.permutation(rows.unmirrored)[:MOST_PARAMETERS])
        states = np.sort(pick.permutation(np.flatnonzero(~problem.mdp.ended))[:MOST_STATES])
        logs, rho, scale = (
            None if a is None else a[:, None] for a in (self.logs, self.rho, self.scale)
        )
        world = Sample("direct", np.exp(self.logs[:, None]), logs, rho=rho, scale=scale)
        of_world = of_draws = None
        if problem.discount is not None:
            of_world = optimum_of(problem, world)
            of_draws = optimum_of(problem, sample)
        truths = self._quantities(world, of_world, parameters, states)
        truth = np.stack(list(truths.values()), -1)
        drawn = np.stack(list(self._quantities(sample, of_draws, parameters, states).values()), -1)

        # A value that does not depend on θ differs between draws by rounding alone.
        tied = np.abs(drawn - truth) <= 1e-11 * np.abs(truth) + 1e-300
        below = ((drawn < truth) & ~tied).sum(1)
        positions = (below + rng.random(below.shape) * (tied.sum(1) + 1)) / (drawn.shape[1] + 1)
        p_values = array_stats.uniformity_test(positions.T)[0]
        correlation = 0.0 if sample.sampler == "direct" else _autocorrelation(drawn, tied)
        return Ranks(subject, sample.sampler, list(truths), positions, p_values, correlation)


def _autocorrelation(drawn: Floats, tied: Bools) -> float:
    """Of being above the chain's median, at lag 1, pooled over replicates."""
    above = drawn > np.median(drawn, axis=1, keepdims=True)
    centred = (above - above.mean(1, keepdims=True)) * ~tied.all(1, keepdims=True)
    lagged = (centred[:, 1:] * centred[:, :-1]).sum((0, 1))
    return float((lagged / np.maximum(np.square(centred).sum((0, 1)), 1)).max())


def exact_worlds(
    problem: Problem, replicates: int, observations: int, seed: int
) -> tuple[Worlds, Literal["rejection", "nuts"]]:
    """From the tilted prior: by rejection or, where that is out of reach, by thinned NUTS."""
    rng, coupling = generator(seed, "worlds"), coupling_near(problem, problem.prior)
    prior = replace(problem, choices=None) if problem.choices else problem
    found = prior_by_rejection(prior, coupling, rng, replicates)
    if found is not None:
        logs, rest = np.split(found, [len(problem.prior)], axis=1)
        return Worlds.observed(
            problem, logs, observations, rng, rest if rest.size else None
        ), "rejection"
    nothing, draws = np.zeros((4, len(problem.prior))), -(-replicates // 4)
    sample = sample_chains(prior, coupling, nothing, rng, draws=draws, method="nuts", spacing=20)
    assert sample.logs is not None
    rho = None if sample.rho is None else pooled(sample.rho)[:replicates]
    return Worlds.observed(
        problem, pooled(sample.logs)[:replicates], observations, rng, rho
    ), "nuts"


def rank_sampler(worlds: Worlds, coupling: Coupling | None, method: Method, seed: int) -> Ranks:
    """One chain for each world, spaced wider until its draws are nearly independent."""
    rng = generator(seed, f"ranks of {method}")
    for attempt in range(ATTEMPTS):
        options = {"draws": DRAWS, "spacing": SPACING * 2**attempt}
        sample = sample_chains(
            worlds.problem,
            coupling,
            worlds.seen,
            rng,
            method=method,
            logs=worlds.records,
            **options,
        )
        ranks = worlds.rank("nuts" if method == "nuts" else "sampler", sample, rng)
        if ranks.verdict != "inconclusive":
            break
    return ranks


def rank_belief(subject: Subject, worlds: Worlds, prior: Belief, seed: int) -> Ranks:
    """Draws of `prior`, updated in closed form by each world's log. It takes no choices."""
    rng = generator(seed, f"ranks of {subject}")
    beliefs = [prior.update(record) for record in worlds.records]
    mixtures = [each.mixture for each in beliefs] or [prior.mixture.update(n) for n in worlds.seen]
    sample = direct(mixtures, rng, DRAWS, [each.rewards for each in beliefs])
    scale = draw_scales(worlds.problem, rng, len(mixtures) * DRAWS)
    sample = sample if scale is None else replace(sample, scale=scale.reshape(-1, DRAWS))
    return worlds.rank(subject, sample, rng)


def calibrate_subjects(
    problem: Problem, subjects: list[Subject], replicates: int, observations: int, seed: int
) -> tuple[list[Ranks], str]:
    """The ranks of each subject, and how the exact prior was drawn from."""
    if not (len(problem.prior) or problem.unknown_rewards or problem.infers_scale):
        raise InputError("Every row is known, so there is nothing to calibrate. Give one a prior.")
    if problem.choices:  # Every world's problem then has the same, without working it out.
        problem = replace(problem, choices=replace(problem.choices, scale=median_scale(problem)))
    worlds, source = exact_worlds(problem, replicates, observations, seed)
    coupling, results = coupling_near(problem, problem.prior), []
    if "sampler" in subjects:
        results.append(rank_sampler(worlds, coupling, "auto", seed))
    if "nuts" in subjects and not (results and results[0].sampler == "nuts"):
        results.append(rank_sampler(worlds, coupling, "nuts", seed))
    if {"update", "belief"} & set(subjects):
        prior = replace(problem, choices=None) if problem.choices else problem
        belief = fit_with_health(as_counts(prior, None), "em", seed)[0]
    if "update" in subjects:
        rng = generator(seed, "worlds of the belief")
        logs = belief.mixture.log_draws(rng, replicates)
        rho = belief.rewards.draws(rng, replicates) if belief.rewards else None
        own = Worlds.observed(problem, logs, observations, rng, rho)
        results.append(rank_belief("update", own, belief, seed))
    if "belief" in subjects:
        results.append(rank_belief("belief", worlds, belief, seed))
    return results, source
