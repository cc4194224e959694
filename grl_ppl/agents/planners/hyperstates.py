"""The transitions of the Bayes-adaptive MDP (Duff 2002), whose states also hold the belief.

A hyper-state is a state and all that was seen since the root. Its belief is the root's mixture
after those observations, and it moves by that belief's predictive distribution:

    P(s' | s, seen, a) = E[θ(s, a, s') | seen]

Where several outcomes of a shared row explain a transition, the belief sums over which it was.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, groupby, product
from math import prod
from typing import NamedTuple

import numpy as np

from grl_ppl.arrays import ByParameter, Floats, Ints
from grl_ppl.mdp.layout import KNOWN, Layout
from grl_ppl.model.priors.mixture import Mixture, log_joint
from grl_ppl.model.problem import Problem

type Observation = tuple[int, ...]
"""The entries of θ that explain a transition: usually one, and none in a known row."""
type Observations = tuple[Observation, ...]
"""Sorted, since their order does not matter to the belief."""


class HyperState(NamedTuple):
    """A state's number, and what was seen on the way to it."""

    state: int
    seen: Observations = ()

    def after(self, move: Move) -> HyperState:
        """One step later."""
        seen = tuple(sorted((*self.seen, move.observation))) if move.observation else self.seen
        return HyperState(move.next_state, seen)


class Move(NamedTuple):
    """One of the next states of a pair."""

    next_state: int
    reward: float
    observation: Observation


class Forecast(NamedTuple):
    """The predictive distribution over a pair's moves, at some hyper-state."""

    moves: list[Move]
    probability: list[float]
    below: list[float]
    """Running sums of the probabilities."""


class _Pair(NamedTuple):
    moves: list[Move]
    edges: slice
    starts: list[int]
    """Of each move's edges, among the pair's."""
    linked: set[int]
    """The entries of θ whose observation changes its forecast."""


type _Split = dict[tuple[int, ...], Floats]
"""The exact posterior of a block. For each multiset of entries of θ that explains its observations,
the log probability (K,) of that explanation together with each component."""


class Dynamics:
    """The transition function of the hyper-states under one root belief, with a cache."""

    def __init__(self, mdp: Layout, mixture: Mixture) -> None:
        self.mdp, self.mixture, self.discount = mdp, mixture, float(mdp.discount)
        self.actions = [[a for a, can in enumerate(row) if can] for row in mdp.available.tolist()]
        self._totals = mixture.rows.sum(mixture.concentration)
        self._row, self._block = mixture.rows.index, mixture.blocks.index[mixture.rows.index]
        # Rows are independent unless a mixture links them.
        self._group = self._row if len(self._totals) == 1 else self._block
        self._pairs: dict[tuple[int, int], _Pair] = {}
        self._forecasts: dict[tuple[int, int, Observations], Forecast] = {}
        self._splits: dict[Observations, _Split] = {}

    def _pair(self, state: int, action: int) -> _Pair:
        mdp, pair = self.mdp, state * self.mdp.shape[1] + action
        edges, moves, starts = slice(*mdp.first_edge[pair : pair + 2]), [], [0]
        columns = (column[edges].tolist() for column in (mdp.next_state, mdp.reward, mdp.parameter))
        for (reached, reward), ways in groupby(zip(*columns, strict=True), lambda edge: edge[:2]):
            entries = sorted([way[2] for way in ways])
            moves.append(Move(reached, reward, () if entries[0] == KNOWN else tuple(entries)))
            starts.append(starts[-1] + len(entries))
        return _Pair(moves, edges, starts[:-1], self.linked(entries[0]))

    def linked(self, entry: int) -> set[int]:
        """The entries of θ that say something about this one."""
        if entry == KNOWN:
            return set()
        return set(np.flatnonzero(self._group == self._group[entry]).tolist())

    def _log_joint(self, entries: Ints, counted: tuple[int, ...], log_weight: Floats) -> Floats:
        """(K, n) the mixture's `log_joint` for some entries of one row, with more `counted`."""
        row, alpha = self._row[entries[0]], self.mixture.concentration.take(entries, 1)
        if own := [entry for entry in counted if self._row[entry] == row]:
            alpha = alpha + [own.count(entry) for entry in entries.tolist()]
        return np.asarray(log_joint(log_weight, alpha, self._totals[:, row] + len(own)))

    def _split(self, block: int, seen: Observations) -> _Split:
        """Bayes's rule, one observation of the block at a time."""
        split: _Split = {(): self.mixture.log_weight[:, block]}
        if len(self._totals) == 1 and sum(map(len, seen)) == len(seen):
            return {sum(seen, ()): split[()]}
        for count, observation in enumerate(seen, 1):
            if seen[:count] not in self._splits:
                joint: _Split = {}
                for counted, log_weight in split.items():
                    columns = self._log_joint(np.array(observation), counted, log_weight).T
                    for entry, column in zip(observation, columns, strict=True):
                        way = tuple(sorted((*counted, entry)))
                        joint[way] = np.logaddexp(joint[way], column) if way in joint else column
                evidence = np.logaddexp.reduce(list(joint.values()), axis=None)
                self._splits[seen[:count]] = {way: p - evidence for way, p in joint.items()}
            split = self._splits[seen[:count]]
        return split

    def mean(self, entries: Ints, seen: Observations) -> Floats:
        """E[θ | seen] for some entries of one row. All of `seen` must be linked to them."""
        split = self._split(self._block[entries[0]], seen)
        joint = [self._log_joint(entries, *each) for each in split.items()]
        return np.asarray(np.exp(joint).sum((0, 1)))

    def forecast(self, at: HyperState, action: int) -> Forecast:
        """The predictive distribution of an available action."""
        if (at.state, action) not in self._pairs:
            self._pairs[at.state, action] = self._pair(at.state, action)
        moves, edges, starts, linked = self._pairs[at.state, action]
        key = at.state, action, tuple([each for each in at.seen if each[0] in linked])
        if key not in self._forecasts:
            by_edge = (
                self.mean(self.mdp.parameter[edges], key[2]) if linked else self.mdp.known[edges]
            )
            probability = np.add.reduceat(by_edge, starts).tolist()
            self._forecasts[key] = Forecast(moves, probability, list(accumulate(probability)))
        return self._forecasts[key]

    def _grouped(self, at: HyperState) -> Iterator[tuple[int, Observations]]:
        """Observations that are linked to each other, with their block."""
        for group in {self._group[each[0]] for each in at.seen}:
            seen = tuple(each for each in at.seen if self._group[each[0]] == group)
            yield self._block[seen[0][0]], seen

    def mean_model(self, at: HyperState) -> ByParameter[Floats]:
        """E[θ | all that was seen]."""
        mean = self.mixture.mean().copy()
        for _, seen in self._grouped(at):
            for row in set(self._row[list(self.linked(seen[0][0]))]):
                entries = self.mixture.rows.members(row)
                mean[entries] = self.mean(entries, seen)
        return mean

    def explanations(self, at: HyperState) -> Iterator[tuple[tuple[int, ...], float]]:
        """Each multiset of entries of θ that explains what was seen, and its probability."""
        for parts in product(*(self._split(*each).items() for each in self._grouped(at))):
            entries = sorted(entry for way, _ in parts for entry in way)
            yield tuple(entries), prod(np.exp(joint).sum() for _, joint in parts)

    def belief(self, at: HyperState, rng: np.random.Generator) -> Mixture:
        """The hyper-state's mixture, given a draw of the explanation where there are several."""
        alpha, log_weight = self.mixture.concentration.copy(), self.mixture.log_weight.copy()
        for block, seen in self._grouped(at):
            ways, joints = zip(*self._split(block, seen).items(), strict=True)
            chances = np.exp(joints).sum(1)
            i = rng.choice(len(ways), p=chances) if ways[1:] else 0
            np.add.at(alpha.T, list(ways[i]), 1)
            log_weight[:, block] = joints[i] - np.log(chances[i])
        return replace(self.mixture, concentration=alpha, log_weight=log_weight)


def acting_state(problem: Problem, state: object) -> int:
    """The number of a state that has actions; by default, of the likeliest such start."""
    acts = problem.available.any(1)
    number = (
        int((problem.start * acts).argmax()) if state is None else problem.number("state", state)
    )
    problem.require_actions(number, "Give one that has actions.")
    return number
