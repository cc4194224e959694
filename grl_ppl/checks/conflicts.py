"""The opinions and statements that the prior and the log contradict (section 6.1 of the thesis).

A statement's evidence is the log of its factor's mean, given the prior and the log alone. As for an
opinion, zero is no better than chance.
"""

from dataclasses import dataclass, replace

import numpy as np

from grl_ppl.arrays import Floats, generator, in_float64
from grl_ppl.beliefs.belief import Belief
from grl_ppl.checks.expert import CONFLICT, ExpertEvidence, margins, weigh_expert
from grl_ppl.checks.sensitivity import clear_changes, reweighted
from grl_ppl.model.counts import Counts, CountsLike, as_counts
from grl_ppl.model.joint import Model
from grl_ppl.model.knowledge import Statement
from grl_ppl.model.problem import Problem
from grl_ppl.model.registry import is_conjugate, settled
from grl_ppl.model.statements import CLAIMS
from grl_ppl.sampling.draws import Draws, pooled
from grl_ppl.sampling.samplers import affordable, draw_until_healthy

UNLIKELY = 0.02
"""A statement that holds this many times as often as by chance is a conflict at any confidence."""
LEAST_ESS, MOST_TO_RESAMPLE = 200, 4


def plain_draws(counts: Counts, seed: int) -> Draws:
    """From the prior, the log and the user's own factors: all but the expert."""
    rng, plain = generator(seed, "without the expert"), counts.problem.without_expert()
    if is_conjugate(plain):
        return Belief.conjugate(counts).draws(rng, 4, affordable(plain, 2000))
    return replace(draw_until_healthy(as_counts(plain, counts), rng, draws=1000), counts=counts)


@dataclass(frozen=True)
class Judged:
    """A statement under some draws."""

    holds: float
    """The probability that it does."""
    evidence: float
    """Meaningful only if the draws are without the expert."""
    size: Floats
    """The share, the value or the lead that it is about, in each draw."""
    chance: float


def judge(draws: Draws) -> dict[Statement, Judged]:
    """Each of the problem's claims, in order."""
    problem, found = draws.problem, dict[Statement, Judged]()
    for kind in (kind for kind in CLAIMS.values() if kind.reads(problem)):
        claims = kind.of(draws.counts)
        worlds = draws.worlds.flat if kind.reads(problem) == "row" else draws.solved
        columns = (
            *claims.judge(worlds, draws.counts),
            claims.size(worlds).T,
            claims.chances(problem),
        )
        found |= dict(zip(kind.among(problem), map(Judged, *columns, strict=True), strict=True))
    return {each: found[each] for each in problem.statements if each in found}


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
        evidence, chance = float(judged.evidence), judged.chance
        state = None if CLAIMS[each.kind].measure else each.state
        # The evidence of a statement that holds UNLIKELY times as often as by chance.
        least = np.log(1 - (1 - UNLIKELY) * (each.confidence - chance) / (1 - chance))
        rare = evidence < least if state is None else judged.holds < UNLIKELY * chance
        if evidence >= -1e-9 or not (evidence < CONFLICT or rare):
            continue
        if state is None or abs(judged.size.mean()) > margins(without_expert)[state]:
            found.append(Conflict(each.text, evidence, state, each))
    return sorted(found, key=lambda conflict: conflict.evidence)


def dropping(problem: Problem, conflicts: list[Conflict]) -> Problem:
    """`problem` without them."""
    opinions, gone = (
        problem.opinions.copy(),
        [c.statement.content for c in conflicts if c.statement],
    )
    opinions[[c.state for c in conflicts if c.statement is None and c.state is not None]] = 0
    statements = tuple(each for each in problem.statements if each.content not in gone)
    dropped = (*problem.dropped, *(conflict.text for conflict in conflicts))
    return replace(problem, opinions=opinions, statements=statements, dropped=dropped)


@in_float64
def without_conflicts(problem: Problem, counts: CountsLike = None, seed: int = 0) -> Problem:
    """A copy without the opinions and statements that the prior and `counts` contradict.

    Its `dropped` names them. Hard rules always stay.
    """
    draws = plain_draws(as_counts(problem, counts), seed)
    conflicts = find_conflicts(draws, weigh_expert(draws) if problem.advised.any() else None)
    return dropping(problem, conflicts) if conflicts else problem


@dataclass(frozen=True)
class Answer:
    """What a posterior says about the subject of a conflict."""

    p_best: Floats | None
    """(A,) in the conflict's state."""
    size: float | None
    """Otherwise, the mean of the share or the value that its statement bounds."""
    changed: tuple[int, ...]
    """The states where it clearly recommends another action than the full posterior does."""


def _answer(conflict: Conflict, full: Draws, draws: Draws, weights: Floats, ess: float) -> Answer:
    p_best, size, changed = None, None, tuple[int, ...]()
    if full.problem.has_decisions:
        everywhere = (
            np.tensordot(weights, pooled(draws.best), 1) if np.ptp(weights) else draws.p_best
        )
        p_best = None if conflict.state is None else everywhere[conflict.state]
        changed = clear_changes(full, everywhere, ess)
    if conflict.state is None and conflict.statement:
        size = float(weights @ judge(replace(draws, counts=full.counts))[conflict.statement].size)
    return Answer(p_best, size, changed)


def answers(
    draws: Draws, conflicts: list[Conflict], rng: np.random.Generator | None
) -> list[tuple[Answer, Answer | None]]:
    """With each conflict, and without it alone; None where that would take too long."""
    if not conflicts:
        return []
    base, model, size = settled(draws.problem), Model.of(draws.counts), draws.health.draws
    found, resampled = [], 0
    for conflict in conflicts:
        stream = rng if resampled < MOST_TO_RESAMPLE else None
        without = reweighted(draws, model, dropping(base, [conflict]), stream, LEAST_ESS)
        resampled += without is None or without[0] is not draws
        with_it = _answer(conflict, draws, draws, np.full(size, 1 / size), size)
        found.append((with_it, without and _answer(conflict, draws, *without)))
    return found
