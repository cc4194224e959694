"""Discount 1: which optimal values are finite, and where policy iteration can start.

Both depend only on which edges are possible. An *end component* is a set of pairs within which a
policy can stay for ever (de Alfaro 1997). None may pay more than nothing on average. A state's
value is then finite if some policy is sure to reach a terminal state or an end component without
rewards. Any other state is a *trap*, worth minus infinity. The layout makes every pair that can
lead to a trap unavailable, so the kernels meet only finite numbers and hold 0 for the traps.
"""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.optimize import linprog
from scipy.sparse import csgraph

from grl_ppl.arrays import Bools, ByEdge, ByPair, ByState, Ints
from grl_ppl.mdp.layout import KNOWN, REST, Layout


class InfiniteValueError(Exception):
    """The optimal value of `state` is plus infinity, or has no limit."""

    def __init__(self, state: int, *, gains: bool) -> None:
        super().__init__(state)
        self.state = state
        self.gains = gains
        """True if reward can be collected for ever, False if rewards and costs cancel for ever."""


def _graph(size: int, sources: Ints, targets: Ints) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(sources)), (sources, targets)), shape=(size, size))


def _crossing(mdp: Layout, pairs: ByPair[Bools]) -> ByEdge[Bools]:
    """The edges that join two strongly connected components of the graph of `pairs`."""
    kept = mdp.spread(pairs)
    graph = _graph(len(pairs), mdp.state[kept], mdp.next_state[kept])
    _, component = csgraph.connected_components(graph, connection="strong")
    return np.asarray(component[mdp.state] != component[mdp.next_state])


def end_components(mdp: Layout, pairs: ByPair[Bools]) -> ByPair[Bools]:
    """Those of `pairs` that lie in an end component made of `pairs`."""
    while True:
        leaves = mdp.sum_by_pair(_crossing(mdp, pairs)) > 0
        if not (pairs & leaves).any():
            return pairs
        pairs = pairs & ~leaves


def unrewarded_cycles(mdp: Layout) -> ByPair[Bools]:
    """The pairs with which a policy can go on for ever and collect nothing."""
    return end_components(mdp, mdp.available & (mdp.sum_by_pair(mdp.reward != 0) == 0))


def repeats_rewards(mdp: Layout) -> bool:
    """Whether a reward lies on a cycle. If none does, the values are bounded."""
    return bool(mdp.reward[mdp.spread(mdp.available) & ~_crossing(mdp, mdp.available)].any())


def _toward(
    mdp: Layout, pairs: ByPair[Bools], goals: ByState[Bools], *, reverse: bool = False
) -> ByState[Ints]:
    """A next state on a shortest path by `pairs` to `goals`: S at a goal, negative if none."""
    size, kept = len(goals), mdp.spread(pairs)
    tails, heads = (mdp.next_state, mdp.state) if reverse else (mdp.state, mdp.next_state)
    sources = np.append(heads[kept], np.full(goals.sum(), size))
    backward = _graph(size + 1, sources, np.append(tails[kept], np.flatnonzero(goals)))
    return csgraph.breadth_first_order(backward, size)[1][:size].astype(np.int64)


def can_reach(mdp: Layout, pairs: ByPair[Bools], goals: ByState[Bools]) -> ByState[Bools]:
    """The states from which `pairs` can lead to one of `goals`."""
    return _toward(mdp, pairs, goals) >= 0


def reachable(mdp: Layout, pairs: ByPair[Bools], sources: ByState[Bools]) -> ByState[Bools]:
    """The states to which `pairs` can lead from one of `sources`."""
    return _toward(mdp, pairs, sources, reverse=True) >= 0


def _refuse_endless_gain(mdp: Layout, pairs: ByPair[Bools], *, or_balance: bool = False) -> None:
    """Find the best long-run average reward of `pairs` by a linear program over stationary flows.

    A Dirichlet row can put nearly all its mass on any outcome, so each of its edges is a choice.
    """
    edges = np.flatnonzero(mdp.spread(end_components(mdp, pairs)))
    if not (mdp.reward[edges] > 0).any():
        return
    owner = np.where(mdp.parameter[edges] == KNOWN, mdp.pair[edges], -1 - edges)
    _, first, choice = np.unique(owner, return_index=True, return_inverse=True)
    weight, shape = mdp.known[edges], (mdp.shape[0], len(first))
    outflow = sparse.csr_array((weight, (mdp.state[edges], choice)), shape=shape)
    inflow = sparse.csr_array((weight, (mdp.next_state[edges], choice)), shape=shape)
    reward = np.bincount(choice, weight * mdp.reward[edges]) / np.abs(mdp.reward[edges]).max()
    # A balance is a flow that collects some reward, and loses nothing on average.
    aim = np.bincount(choice, mdp.reward[edges] > 0) if or_balance else reward
    loss = -reward[None] * or_balance
    best = linprog(-aim, loss, [0], outflow - inflow, np.zeros(shape[0]), bounds=(0, 1))
    if best.x is not None and aim @ best.x > 1e-12:
        rewarded = edges[first[np.argmax(aim * best.x)]]
        raise InfiniteValueError(int(mdp.state[rewarded]), gains=not or_balance)


def strictly_discounted(mdp: Layout, discount: float = 1 - 1e-7) -> Layout:
    """`mdp`, with this discount if it has none and a policy can go on for ever.

    Otherwise an action that only delays the end would tie with the best one.
    """
    return replace(mdp, discount=np.float64(discount)) if mdp.can_cycle else mdp


def without_discount(mdp: Layout) -> Layout:
    """Rule out the traps. Fill in where `mdp` can rest, and a first policy sure to get there."""
    _refuse_endless_gain(mdp, mdp.available)
    can_rest = ~mdp.available.any(1) | unrewarded_cycles(mdp).any(1)
    safe = mdp.available
    while True:
        step = _toward(mdp, safe, can_rest)
        risky = safe & (mdp.sum_by_pair(step[mdp.next_state] < 0) > 0)
        if not risky.any():
            break
        safe = safe & ~risky
    _refuse_endless_gain(mdp, mdp.available & (step < 0)[:, None], or_balance=True)
    nearer = safe * mdp.sum_by_pair(mdp.next_state == step[mdp.state])
    ended = ~can_reach(mdp, safe, (safe * mdp.sum_by_pair(mdp.reward != 0)).any(1))
    return replace(
        mdp,
        available=safe,
        can_rest=can_rest | ended,
        ended=ended,
        first_policy=np.where(can_rest | ended, REST, nearer.argmax(1)),
        can_cycle=bool(end_components(mdp, safe & ~ended[:, None]).any()),
    )
