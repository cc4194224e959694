"""The opinions and statements that the prior and the log contradict (section 6.1 of the thesis).

A statement's evidence is the log of its factor's mean, given the prior and the log alone. As for an
opinion, zero is no better than chance.
"""

from dataclasses import dataclass, replace

import numpy as np

from grl_ppl.arrays import Floats, generator, in_float64
from grl_ppl.beliefs.belief import Belief
from grl_ppl.checks.expert import CONFLICT, ExpertEvidence, margins, weigh_expert
from grl_ppl.checks.sensitivity import afresh, clear_changes
from grl_ppl.model.counts import Counts, CountsLike, as_counts
from grl_ppl.model.factors.opinions import PerState, state_temperatures
from grl_ppl.model.factors.shares import Comparisons, Shares
from grl_ppl.model.knowledge import Statement
from grl_ppl.model.problem import Problem
from grl_ppl.sampling.draws import Draws, affordable, belief_draws, pooled

UNLIKELY = 0.02
"""A statement that holds this many times as often as by chance is a conflict at any confidence."""
LEAST_ESS, MOST_TO_RESAMPLE = 200, 4


def plain_draws(counts: Counts, seed: int) -> Draws:
    """From the prior updated by the log alone."""
    rng = generator(seed, "without the expert")
    return belief_draws(Belief.conjugate(counts), rng, 4, affordable(counts.problem, 2000))


@dataclass(frozen=True)
class Judged:
    """A statement under some draws."""

    log_factor: Floats
    holds: float
    """The probability that it does."""
    size: Floats
    """The share that it is about, or the better action's lead, in each draw."""
    evidence: float
    """Meaningful only if the draws are without the expert."""


def judge(draws: Draws) -> dict[Statement, Judged]:
    """Each of the problem's claims, in order."""
    problem, found = draws.problem, dict[Statement, Judged]()
    if comparisons := Comparisons.of(problem):
        q = pooled(draws.optimum.q)
        leads, terms = comparisons.lead(q), comparisons.log_terms(q, state_temperatures(problem))
        ties = 1e-9 * np.abs(q[:, comparisons.state, comparisons.better])
        holds = ((leads > ties).mean(0) + (leads >= -ties).mean(0)) / 2
        # Where the lead is certain the factor is 1, but the statement can still be plainly false.
        certain = np.isinf(state_temperatures(problem)[comparisons.state])
        evidence = np.where(certain, comparisons.log_factors(holds), np.log(np.exp(terms).mean(0)))
        those = (each for each in problem.claims if each.kind == "better")
        found |= dict(zip(those, map(Judged, terms.T, holds, leads.T, evidence), strict=True))
    if shares := Shares.of(problem):
        logs = pooled(draws.log_theta)
        odds, terms = shares.log_odds(logs), shares.log_terms(logs)
        holds, sizes = (
            ((odds > shares.low) & (odds < shares.high)).mean(0),
            np.exp(-np.logaddexp(0, -odds)),
        )
        evidence = shares.log_factors(shares.mean_holds(Belief.conjugate(draws.counts).mixture))
        those = (each for each in problem.claims if each.kind == "share")
        found |= dict(zip(those, map(Judged, terms.T, holds, sizes.T, evidence), strict=True))
    return {each: found[each] for each in problem.claims}


@dataclass(frozen=True)
class Conflict:
    """An opinion or a statement that is contradicted."""

    text: str
    evidence: float
    state: int | None
    """Where it is about actions."""
    statement: Statement | None
    """None for an opinion."""


def find_conflicts(without_expert: Draws, expert: ExpertEvidence | None) -> list[Conflict]:
    """Worst first. A near-tie between two actions is no conflict."""
    problem, found = without_expert.problem, []
    for s in np.flatnonzero(expert.conflict).tolist() if expert else ():
        assert expert is not None
        favourite = " or ".join(problem.actions[a] for a in np.flatnonzero(expert.favourite[s]))
        text = f"{favourite} is best in {problem.states[s]}"
        found.append(Conflict(text, float(expert.evidence[s]), s, None))
    for each, judged in judge(without_expert).items():
        evidence, state = float(judged.evidence), each.state if each.kind == "better" else None
        # The evidence of a statement that holds UNLIKELY times as often as by chance.
        least = np.log(1 - (1 - UNLIKELY) * (each.confidence - each.chance) / (1 - each.chance))
        rare = judged.holds < UNLIKELY * each.chance if each.kind == "better" else evidence < least
        if evidence >= -1e-9 or not (evidence < CONFLICT or rare):
            continue
        if state is None or abs(judged.size.mean()) > margins(without_expert)[state]:
            found.append(Conflict(each.text, evidence, state, each))
    return sorted(found, key=lambda conflict: conflict.evidence)


def dropping(problem: Problem, conflicts: list[Conflict]) -> Problem:
    """`problem` without them."""
    opinions, gone = problem.opinions.copy(), {conflict.statement for conflict in conflicts}
    opinions[[c.state for c in conflicts if c.statement is None and c.state is not None]] = 0
    statements = tuple(each for each in problem.statements if each not in gone)
    dropped = (*problem.dropped, *(conflict.text for conflict in conflicts))
    return replace(problem, opinions=opinions, statements=statements, dropped=dropped)


@in_float64
def without_conflicts(problem: Problem, counts: CountsLike = None, seed: int = 0) -> Problem:
    """A copy without the opinions and statements that the prior and `counts` contradict.

    Its `dropped` names them. Hard rules always stay.
    """
    draws = plain_draws(as_counts(problem, counts), seed)
    conflicts = find_conflicts(draws, weigh_expert(draws) if problem.has_expert else None)
    return dropping(problem, conflicts) if conflicts else problem


@dataclass(frozen=True)
class Answer:
    """What a posterior says about the subject of a conflict."""

    p_best: Floats | None
    """(A,) in the conflict's state."""
    share: float | None
    """The mean of the share that a statement about probabilities bounds."""
    changed: tuple[int, ...]
    """The states where it clearly recommends another action than the full posterior does."""


def _answer(conflict: Conflict, full: Draws, draws: Draws, weights: Floats, ess: float) -> Answer:
    p_best, share, changed = None, None, tuple[int, ...]()
    even = np.ptp(weights) == 0
    if full.coupling:
        everywhere = draws.p_best if even else np.tensordot(weights, pooled(draws.best), 1)
        p_best = None if conflict.state is None else everywhere[conflict.state]
        changed = clear_changes(full, everywhere, ess)
    if conflict.state is None and (said := conflict.statement):
        these, those = (
            np.logaddexp.reduce(pooled(draws.logs(list(side))), 1)
            for side in (said.these, said.those)
        )
        share = float(weights @ np.exp(these - np.logaddexp(these, those)))
    return Answer(p_best, share, changed)


def answers(
    draws: Draws, conflicts: list[Conflict], seed: int
) -> list[tuple[Answer, Answer | None]]:
    """With each conflict, and without it alone; None where that would take too long.

    Dividing by its factor, which is bounded, reweights the draws. Failing that, it samples again.
    """
    if not conflicts:
        return []
    rng, coupling, judged = generator(seed, "conflicts"), draws.coupling, judge(draws)
    if isinstance(coupling, PerState):
        agreement = coupling.agreement(pooled(draws.optimum.q), coupling.opinion)
    found, resampled, size = [], 0, draws.health.draws
    for conflict in conflicts:
        weights, ess, without = np.ones(size), 0.0, None
        if conflict.statement or isinstance(coupling, PerState):
            said = conflict.statement
            weights = np.exp(-judged[said].log_factor) if said else 1 / agreement[:, conflict.state]
            ess = draws.health.ess * weights.mean() ** 2 / np.square(weights).mean()
        if ess >= LEAST_ESS:
            without = _answer(conflict, draws, draws, weights / weights.sum(), ess)
        elif (resampled := resampled + 1) <= MOST_TO_RESAMPLE:
            kept = None if isinstance(coupling, PerState) else coupling
            if fresh := afresh(draws, dropping(draws.problem, [conflict]), kept, rng):
                even = np.full(fresh.health.draws, 1 / fresh.health.draws)
                without = _answer(conflict, draws, fresh, even, fresh.health.ess)
        found.append((_answer(conflict, draws, draws, np.full(size, 1 / size), size), without))
    return found
