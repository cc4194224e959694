"""The Bayes-adaptive MDP of a problem, to walk through, solve exactly and draw."""

from collections import Counter
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from grl_ppl.agents.context import Context
from grl_ppl.agents.planners import forward_search
from grl_ppl.agents.planners.budget import SECONDS_TO_DECIDE
from grl_ppl.agents.planners.hyperstates import Dynamics, HyperState, acting_state
from grl_ppl.agents.planners.tree import Task, Tree
from grl_ppl.arrays import in_float64
from grl_ppl.beliefs.belief import Belief
from grl_ppl.errors import InputError
from grl_ppl.model.counts import CountsLike
from grl_ppl.model.problem import Problem
from grl_ppl.options import between, whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_DRAWN, MOST_DRAWN_STEPS = 80, 8
"""Hyper-states in a plot, and its depth."""


class Successor(NamedTuple):
    """One thing that can follow an action."""

    probability: float
    reward: float
    at: HyperState


class BayesAdaptiveMDP:
    """The MDP whose states are a state and a belief. Its optimal policy explores optimally.

    Wherever a hyper-state is taken, a state's name stands for that state with nothing seen, and
    None for the likeliest start.

    Args:
        problem: a problem, or the belief at the root.
        counts: transitions seen before the root.
        seed: for fitting the belief, if the problem has an expert.
    """

    @in_float64
    def __init__(self, problem: Problem | Belief, counts: CountsLike = None, seed: int = 0) -> None:
        context = Context.of(problem, counts, seed)
        self.problem = context.problem
        self._dynamics = Dynamics(self.problem.mdp, context.planning_tracker.mixture)

    def _located(self, at: object) -> HyperState:
        if not isinstance(at, HyperState):
            return HyperState(acting_state(self.problem, at))
        entries = all(0 <= entry < len(self.problem.prior) for each in at.seen for entry in each)
        if not (entries and 0 <= at.state < len(self.problem.states)):
            raise InputError(
                "this hyper-state belongs to another problem. Take one from successors."
            )
        return at

    def actions(self, at: object = None) -> list[str]:
        """Those available; none in a terminal state."""
        return [self.problem.actions[a] for a in self._dynamics.actions[self._located(at).state]]

    def successors(self, at: object, action: object) -> list[Successor]:
        """One for each possible next state, in the states' order."""
        here, number = self._located(at), self.problem.number("action", action)
        if number not in self._dynamics.actions[here.state]:
            pair = self.problem.describe(here.state, number)
            raise InputError(f"{pair} is not available. Choose a pair that is.")
        moves, chances, _ = self._dynamics.forecast(here, number)
        return [Successor(p, m.reward, here.after(m)) for m, p in zip(moves, chances, strict=True)]

    def mean(self, at: object = None) -> xr.DataArray:
        """(parameter,) the mean of θ under the hyper-state's belief."""
        mean = self._dynamics.mean_model(self._located(at))[: len(self.problem.prior)]
        return xr.DataArray(mean, {"parameter": self.problem.labels}, "parameter", "theta")

    def describe(self, at: object = None) -> list[str]:
        """The state's name, and then each observation with its count."""
        here, labels = self._located(at), self.problem.labels
        names = Counter(" or ".join(labels[entry] for entry in each) for each in here.seen)
        seen = (name + f" ×{count}" * (count > 1) for name, count in names.items())
        return [self.problem.states[here.state], *seen]

    def _tree(self, at: object, depth: int, most_seconds: float) -> Tree:
        depth, nothing = whole_number("depth", depth, 1), np.zeros(len(self.problem.states))
        most_seconds = between("most_seconds", most_seconds, 0, np.inf)
        forward_search.require_room("a search", self.problem, depth, most_seconds)
        return forward_search.grow(Task(self._dynamics, self._located(at), nothing), depth)

    def q(
        self, depth: int, at: object = None, *, most_seconds: float = SECONDS_TO_DECIDE
    ) -> pd.Series[float]:
        """By action: the exact Bayes-optimal return over `depth` steps, by forward search."""
        found = self._tree(at, depth, most_seconds).root.q
        values = {self.problem.actions[action]: lower for action, (lower, _) in found.items()}
        return pd.Series(values, dtype=float, name="q").rename_axis("action")

    def plot(self, depth: int = 2, at: object = None) -> Figure:
        """Every hyper-state within `depth` steps, with its value. The best actions are bold."""
        from grl_ppl.agents.planners.plot import plot_levels  # Matplotlib is slow to import.

        levels = [[self._located(at)]]
        for _ in range(whole_number("depth", depth, 1)):
            ahead = (s for h in levels[-1] for a in self.actions(h) for s in self.successors(h, a))
            levels.append(list(dict.fromkeys(successor.at for successor in ahead)))
            if (size := sum(map(len, levels))) > MOST_DRAWN or len(levels) > MOST_DRAWN_STEPS + 1:
                raise InputError(
                    f"depth: {len(levels) - 1} steps reach {size:,} hyper-states, and a plot holds "
                    f"{MOST_DRAWN} over {MOST_DRAWN_STEPS} steps. Lower the depth, or use a "
                    "smaller problem."
                )
        return plot_levels(
            levels, self._tree(at, depth, np.inf), self.problem.actions, self.describe
        )

    def __repr__(self) -> str:
        return f"<Bayes-adaptive MDP of {self.problem.name}>"
