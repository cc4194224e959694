"""The transitions of the Bayes-adaptive MDP (Duff 2002), whose states also hold the belief.

A hyper-state is a state and all that was seen since the root. Its belief is the root's mixture
after those observations, and it moves by that belief's predictive distribution:

    P(s' | s, seen, a) = E[θ(s, a, s') | seen]

Where several outcomes of a shared row explain a transition, the belief sums over which it was.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate, groupby, product
from math import prod
from typing import Any, NamedTuple

import numpy as np

from grl_ppl.arrays import Floats, Ints
from grl_ppl.errors import InputError
from grl_ppl.mdp.layout import KNOWN, Layout
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.problem import Problem

type Observation = tuple[int, ...]
"""The entries of θ that explain a transition: usually one, and none in a known row."""
type Observations = tuple[Observation, ...]
"""Sorted, since their order does not matter to the belief."""


class HyperState(NamedTuple):
    """A state's number, and what was seen on the way to it."""

    state: int
    seen: Observations = ()

    def after(self, move: "Move") -> "HyperState":
        """One step later."""
        seen = tuple(sorted((*self.seen, move.observation))) if move.observation else self.seen
        return HyperState(move.next_state, seen)


class Move(NamedTuple):
    """One of the next states of a pair."""

    next_state: int
    reward: float
    observation: Observation


class Forecast(NamedTuple):
    """A pair's moves at some hyper-state."""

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
"""For each way of explaining some observations: its probability with each component, (K,)."""


class Dynamics:
    """From one root belief. It remembers what it has worked out."""

    def __init__(self, mdp: Layout, mixture: Mixture) -> None:
        self.mdp, self.mixture, self.discount = mdp, mixture, float(mdp.discount)
        self.actions = [[a for a, can in enumerate(row) if can] for row in mdp.available.tolist()]
        self._totals, self._weight = (
            mixture.rows.sum(mixture.concentration),
            np.exp(mixture.log_weight),
        )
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

    def _means(self, entries: Ints, counted: tuple[int, ...]) -> Floats:
        """(K, n) each component's mean of some entries of one row, with more entries counted."""
        row, added = self._row[entries[0]], np.array(counted, int)
        alpha = self.mixture.concentration[:, entries] + (entries[:, None] == added).sum(1)
        return np.asarray(alpha / (self._totals[:, row, None] + (self._row[added] == row).sum()))

    def _split(self, block: int, seen: Observations) -> _Split:
        """Bayes's rule, one observation of the block at a time."""
        split: _Split = {(): self._weight[:, block]}
        if len(self._weight) == 1 and sum(map(len, seen)) == len(seen):
            return {sum(seen, ()): split[()]}
        for count, observation in enumerate(seen, 1):
            if seen[:count] not in self._splits:
                joint: dict[tuple[int, ...], Any] = defaultdict(float)
                for counted, weight in split.items():
                    means = self._means(np.array(observation), counted)
                    for entry, mean in zip(observation, means.T, strict=True):
                        joint[tuple(sorted((*counted, entry)))] += weight * mean
                evidence = sum(weight.sum() for weight in joint.values())
                self._splits[seen[:count]] = {way: p / evidence for way, p in joint.items()}
            split = self._splits[seen[:count]]
        return split

    def mean(self, entries: Ints, seen: Observations) -> Floats:
        """E[θ | seen] for some entries of one row. All of `seen` must be linked to them."""
        split = self._split(self._block[entries[0]], seen)
        return np.asarray(sum(weight @ self._means(entries, way) for way, weight in split.items()))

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

    def mean_model(self, at: HyperState) -> Floats:
        """(D,) E[θ | all that was seen]."""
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
            yield tuple(entries), prod(joint.sum() for _, joint in parts)

    def belief(self, at: HyperState, rng: np.random.Generator) -> Mixture:
        """The hyper-state's mixture, given a draw of the explanation where there are several."""
        alpha, weight = self.mixture.concentration.copy(), self._weight.copy()
        for block, seen in self._grouped(at):
            ways = list(self._split(block, seen).items())
            way, joint = ways[
                rng.choice(len(ways), p=[p.sum() for _, p in ways]) if ways[1:] else 0
            ]
            np.add.at(alpha.T, list(way), 1)
            weight[:, block] = joint / joint.sum()
        with np.errstate(divide="ignore"):
            return replace(self.mixture, concentration=alpha, log_weight=np.log(weight))


def require_known_rewards(problem: Problem, planner: str) -> None:
    """A hyper-state holds no belief about rewards."""
    if problem.unknown_rewards:
        raise InputError(
            f"{planner} needs known rewards, and this problem has unknown ones. Give them as "
            "known, or use an agent that learns them, such as psrl."
        )


def acting_state(problem: Problem, state: object) -> int:
    """The number of a state that has actions; by default, of the likeliest such start."""
    acts = problem.available.any(1)
    number = (
        int((problem.start * acts).argmax()) if state is None else problem.number("state", state)
    )
    problem.require_actions(number, "Give one that has actions.")
    return number
