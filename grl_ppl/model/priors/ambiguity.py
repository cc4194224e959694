"""A mixture after observations that several outcomes of a shared row explain.

Each has the likelihood Σ_{j in its set} θ_j. Expanding their product gives one term for each way c
of sharing them out among the outcomes, so every component splits, and equal parts merge:

    α_k ← α_k + c        weight_k ← weight_k · ways(c) · B(α_k + c) / B(α_k)

Where a block would have more than MOST_COMPONENTS, it is refitted instead. Components of the exact
mixture are drawn, and each cluster of them is replaced by its nearest Dirichlet. If that would blur
the mixture, MOST_COMPONENTS of them are kept as they are.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp

from grl_ppl.arrays import Bools, Floats, Ints, generator
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors import dirichlet
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.priors.particles import PARTICLES, log_joint, particles

MOST_COMPONENTS = 1000
CLUSTER = 128
"""The most particles that one refitted component stands for."""
MOST_BLUR = 0.05
"""The error that clustering may add to a standard deviation."""


class Absorbed(NamedTuple):
    """The posterior after ambiguous observations."""

    mixture: Mixture
    log_evidence: float
    exact: bool
    """False if some block was refitted. The evidence is then an importance-sampling estimate."""


def shares(sets: Bools, seen: Floats, most: float) -> tuple[Floats, Floats] | None:
    """Each distinct c (M, n), and the log of its number of ways; None if there are over `most`."""
    counts, log_ways = np.zeros((1, sets.shape[1])), np.zeros(1)
    for outcomes, times in zip(sets, seen, strict=True):
        for _ in range(int(times)):  # Each one adds a term at least, so this soon ends.
            grown = counts[:, None] + np.eye(len(outcomes))[outcomes]
            counts, same = np.unique(grown.reshape(-1, len(outcomes)), axis=0, return_inverse=True)
            if len(counts) > most:
                return None
            parts, log_ways = log_ways.repeat(outcomes.sum()), np.full(len(counts), -np.inf)
            np.logaddexp.at(log_ways, same, parts)
    return counts, log_ways


def _clusters(points: Floats, members: Ints, most: int) -> list[Ints]:
    """Halve the members across their widest direction until they are few."""
    if len(members) <= most:
        return [members]
    centred = points[members] - points[members].mean(0)
    order = np.argsort(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1], kind="stable")
    halves = np.array_split(members[order], 2)
    return [part for half in halves for part in _clusters(points, half, most)]


def _equally_weighted(part: Mixture, alpha: Floats) -> Mixture:
    return replace(
        part, concentration=alpha, log_weight=np.full((len(alpha), 1), -np.log(len(alpha)))
    )


def _clustered(part: Mixture, component: Ints, alpha: Floats, most: int) -> tuple[Ints, Mixture]:
    """The nearest Dirichlet to each cluster of particles, and its parent."""
    clusters = [
        cluster
        for k in np.unique(component)
        for cluster in _clusters(np.sqrt(alpha), np.flatnonzero(component == k), most)
    ]
    logs = dirichlet.expected_logs(part.rows, alpha)
    fitted = dirichlet.maximum_likelihood(part.rows, np.array([logs[c].mean(0) for c in clusters]))
    log_weight = np.log([[len(cluster) / len(alpha)] for cluster in clusters])
    parents = component[[cluster[0] for cluster in clusters]]
    return parents, replace(part, concentration=fitted, log_weight=log_weight)


def _spreads(part: Mixture, sets: Bools) -> Floats:
    """The standard deviation of each outcome's probability, and of each set's."""
    rest = ~sets & (part.rows.index[sets.argmax(1), None] == part.rows.index)
    sides = np.stack([sets, rest], 1).reshape(-1, sets.shape[1])
    pairs, alpha = Groups.of(np.arange(len(sides)) // 2), part.concentration @ sides.T
    of_sets = Mixture(pairs, Groups.of(np.zeros(len(sets))), alpha, part.log_weight)
    return np.append(part.std(), of_sets.std())


def _refitted(part: Mixture, sets: Bools, seen: Floats) -> tuple[Ints, Floats, Floats]:
    """Like `_split`."""
    component, counts = particles(part, sets, seen)
    alpha = part.concentration[component] + counts
    parents, fitted = _clustered(part, component, alpha, CLUSTER)
    logs = fitted.log_draws(generator(0, "evidence"), 4 * PARTICLES)
    ratios = (part.log_densities(logs) - fitted.log_densities(logs))[:, 0]
    for outcomes, times in zip(sets, seen, strict=True):
        ratios += times * logsumexp(logs[:, outcomes], axis=1)
    evidence = logsumexp(ratios) - np.log(len(ratios))
    # A Dirichlet is round. Where the posterior is a thin ridge, it would blur what is well known.
    blurred, sharp = (_spreads(each, sets) for each in (fitted, _equally_weighted(part, alpha)))
    if not np.allclose(blurred, sharp, rtol=MOST_BLUR, atol=0):
        order = np.concatenate(_clusters(np.sqrt(alpha), np.arange(PARTICLES), 4))
        kept = order[np.linspace(0, PARTICLES - 1, MOST_COMPONENTS).round().astype(int)]
        parents, fitted = component[kept], _equally_weighted(part, alpha[kept])
    return parents, fitted.concentration, fitted.log_weight[:, 0] + evidence


def _split(part: Mixture, counts: Floats, log_ways: Floats) -> tuple[Ints, Floats, Floats]:
    """Each new component's parent, its α, and its log weight times the evidence."""
    log_weight = log_joint(part, counts) + log_ways[:, None]
    share, parent = np.indices(log_weight.shape).reshape(2, -1)
    return parent, part.concentration[parent] + counts[share], log_weight.ravel()


def absorb(mixture: Mixture, sets: Bools, seen: Floats, most: int = MOST_COMPONENTS) -> Absorbed:
    """After each set of outcomes (G, D) was `seen` (G,) a whole number of times."""
    rows, sets, seen = mixture.rows, sets[seen > 0], seen[seen > 0]
    row_of_set = rows.index[sets.argmax(1)]
    block_of_set, changes, exact = mixture.blocks.index[row_of_set], {}, True
    for block in np.unique(block_of_set):
        here, live = (
            block_of_set == block,
            np.flatnonzero(np.isfinite(mixture.log_weight[:, block])),
        )
        at = rows.members(np.unique(row_of_set[here]))
        part = replace(
            Mixture.single(Groups.of(rows.index[at]), at),
            concentration=mixture.concentration[np.ix_(live, at)],
            log_weight=mixture.log_weight[live, block, None],
        )
        observed = sets[np.ix_(here, at)], seen[here]
        table = shares(*observed, most / len(live))
        parent, fitted, joint = _split(part, *table) if table else _refitted(part, *observed)
        changes[block], exact = (live[parent], at, fitted, joint), exact and table is not None

    size, old = max(len(parent) for parent, *_ in changes.values()), len(mixture.log_weight)
    padding = [(0, max(size - old, 0)), (0, 0)]
    alpha = np.pad(mixture.concentration, padding, "edge")
    log_weight, evidence = np.pad(mixture.log_weight, padding, constant_values=-np.inf), 0.0
    for block, (parent, at, new_alpha, joint) in changes.items():
        members = rows.members(mixture.blocks.members(block))
        alpha[: len(parent), members] = mixture.concentration[np.ix_(parent, members)]
        alpha[: len(parent), at] = new_alpha
        log_weight[:, block] = -np.inf
        log_weight[: len(parent), block] = (joint - joint.max()) - logsumexp(joint - joint.max())
        evidence += float(logsumexp(joint))
    return Absorbed(replace(mixture, concentration=alpha, log_weight=log_weight), evidence, exact)
