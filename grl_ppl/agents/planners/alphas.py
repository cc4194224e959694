"""BEETLE's point-based backups (Poupart, Vlassis, Hoey and Regan 2006).

The value of a belief is the upper envelope of polynomials: V(s, b) = max_{α in Γ_s} E_b[α(θ)]. To
back up a point (s, b), take for each (a, s') the α that is best at the updated belief. Then, for
the best a,

    α_new(θ) = Σ_s' θ(s, a, s') · [R(s, a, s') + γ α_{a,s'}(θ)]

Without projection each α is the value of a plan, so the envelope is at most forward search's value.
"""

from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
from scipy import sparse

from grl_ppl.agents.planners.basis import Basis
from grl_ppl.agents.planners.monomials import beliefs_after, one_more
from grl_ppl.arrays import ByParameter, ByState, Floats, Ints
from grl_ppl.mdp.layout import KNOWN, Layout


class Alphas(NamedTuple):
    """Γ_s: the n polynomials of one state, in the coordinates of a basis."""

    coordinates: Floats
    """(n, m)"""
    action: Ints
    """(n,) with which each plan starts."""


class Points(NamedTuple):
    """P states with beliefs. Ambiguous transitions make a belief a blend of those after counts."""

    state: Ints
    """(P,)"""
    counts: ByParameter[Ints]
    """(W, D)"""
    shares: sparse.csr_array
    """(P, W) the probability of each line of counts."""


class _Successor(NamedTuple):
    """One (a, s') of a state, from each of the state's P points."""

    edges: list[int]
    chance: Floats
    """(P,)"""
    means: Floats
    """(P, m) the basis's means at the updated belief, times the chance."""


def _successors(
    mdp: Layout, basis: Basis, state: int, points: Points
) -> dict[int, list[_Successor]]:
    """For each action of a state, its successors as seen from the state's points."""
    shares = points.shares[points.state == state]
    used = np.unique(shares.indices)
    shares = shares[:, used]
    seen, _ = beliefs_after(basis.tracker, points.counts[used])

    def along(edge: int) -> tuple[Floats, Floats]:
        after, chance = seen, np.full(len(used), mdp.known[edge])
        if mdp.parameter[edge] != KNOWN:
            after, chance = one_more(basis.tracker, seen, mdp.parameter[edge])
        return shares @ chance, shares @ (chance[:, None] * basis.means(after))

    successors: dict[int, list[_Successor]] = {}
    own = np.flatnonzero((mdp.state == state) & mdp.available[state, mdp.action]).tolist()
    for (action, _), ways in groupby(own, lambda edge: (mdp.action[edge], mdp.next_state[edge])):
        edges = list(ways)
        chance, means = (np.sum(each, 0) for each in zip(*map(along, edges), strict=True))
        successors.setdefault(int(action), []).append(_Successor(edges, chance, means))
    return successors


def _back_up(
    mdp: Layout,
    basis: Basis,
    successors: dict[int, list[_Successor]],
    sets: list[Alphas],
    rng: np.random.Generator,
) -> Alphas:
    """One α for each distinct plan that some point of the state prefers."""

    def best_ahead(successor: _Successor) -> tuple[Floats, Ints]:
        edge = successor.edges[0]
        offers = successor.means @ sets[mdp.next_state[edge]].coordinates.T
        best = offers.argmax(1)
        ahead = offers[np.arange(len(best)), best]
        return successor.chance * mdp.reward[edge] + mdp.discount * ahead, best

    def polynomials(action: int, plans: Ints) -> Iterator[Floats]:
        for successor, chosen in zip(successors[action], plans.T, strict=True):
            for edge in successor.edges:
                ahead = sets[mdp.next_state[edge]].coordinates[chosen]
                worth, entry = (
                    mdp.reward[edge] * basis.one + mdp.discount * ahead,
                    mdp.parameter[edge],
                )
                yield mdp.known[edge] * worth if entry == KNOWN else worth @ basis.times[entry]

    found = {a: list(zip(*map(best_ahead, each), strict=True)) for a, each in successors.items()}
    q = np.array([np.sum(gains, 0) for gains, _ in found.values()])
    tied = q >= q.max(0) - 1e-12 * np.abs(q.max(0))
    preferred = np.array(list(found))[(tied * rng.random(q.shape)).argmax(0)]
    parts = []
    for action, (_, choices) in found.items():
        plans = np.unique(np.transpose(choices)[preferred == action], axis=0)
        parts.append(
            Alphas(np.asarray(sum(polynomials(action, plans))), np.full(len(plans), action))
        )
    return Alphas(*map(np.concatenate, zip(*parts, strict=True)))


def sweeps(
    mdp: Layout, basis: Basis, leaf: ByState[Floats], points: Points, rng: np.random.Generator
) -> Iterator[list[Alphas]]:
    """Γ by state after 1, 2, … sweeps, from the constants `leaf`."""
    successors = {s: _successors(mdp, basis, s, points) for s in set(points.state.tolist())}
    sets = [Alphas(value * basis.one[None], np.zeros(1, int)) for value in leaf]
    while True:
        sets = [
            _back_up(mdp, basis, successors[state], sets, rng) if state in successors else old
            for state, old in enumerate(sets)
        ]
        yield sets
