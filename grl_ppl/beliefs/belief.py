"""A closed-form belief about a problem's transitions."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import xarray as xr
from scipy import sparse
from scipy.sparse import csgraph

from grl_ppl.arrays import Floats, detached, generator
from grl_ppl.beliefs.distribution import DirichletMixture
from grl_ppl.beliefs.mixture import Mixture
from grl_ppl.errors import InputError, whole_number
from grl_ppl.mdp.groups import Groups
from grl_ppl.mdp.layout import KNOWN
from grl_ppl.problem.counts import Counts, CountsLike, as_counts, tally
from grl_ppl.problem.problem import Problem


def state_blocks(problem: Problem) -> Groups:
    """The block of each row: the rows of one state, joined with any that it shares rows with."""
    mdp, rows = problem.mdp, problem.rows
    unknown = mdp.parameter != KNOWN
    links = rows.index[mdp.parameter[unknown]], rows.count + mdp.state[unknown]
    size = rows.count + len(problem.states)
    graph = sparse.csr_array((np.ones(unknown.sum()), links), shape=(size, size))
    return Groups.of(csgraph.connected_components(graph, directed=False)[1][: rows.count])


@dataclass(frozen=True, eq=False, repr=False)
class Belief:
    """A mixture of Dirichlets over θ. It never changes: updating returns a new one.

    To refit it, call `fit(belief.problem, belief.counts)`.
    """

    mixture: Mixture
    counts: Counts
    """Everything that it has seen, before and after its fit."""
    method: str
    """How it was fitted."""
    since_fit: float = 0.0
    """How many of the transitions came after the fit."""
    details: Mapping[str, float] = field(default_factory=dict)
    """What the fit measured, and its settings: `zeta`, `epsilon` and so on."""

    @classmethod
    def conjugate(cls, counts: Counts) -> Self:
        """The prior updated by the counts, which is the posterior when there is no expert."""
        problem = counts.problem
        alpha = problem.prior + counts.by_parameter
        return cls(Mixture.single(problem.rows, alpha, state_blocks(problem)), counts, "conjugate")

    @property
    def problem(self) -> Problem:
        """What the belief is about."""
        return self.counts.problem

    def update(self, counts: CountsLike) -> Self:
        """The belief after more transitions. The update is exact for the mixture."""
        new = as_counts(self.problem, counts)
        return replace(
            self,
            mixture=self.mixture.update(new.by_parameter),
            counts=self.counts + new,
            since_fit=self.since_fit + new.total,
        )

    def observe(self, state: object, action: object, next_state: object = None) -> Self:
        """The belief after one transition. In a plain Markov chain, give just the two states."""
        problem = self.problem
        if next_state is None and not problem.actions:
            action, next_state = None, action
        source, target = (np.array([problem.number("state", s)]) for s in (state, next_state))
        taken = np.array([problem.number("action", action)])
        return self.update(tally(problem, source, taken, target, np.ones(1), lambda _: "observe"))

    def log_evidence(self, counts: CountsLike) -> float:
        """The log probability of these next states, in order, given their states and actions."""
        new = as_counts(self.problem, counts)
        known = float(new.by_edge @ np.log(self.problem.mdp.known))
        return self.mixture.log_evidence(new.by_parameter) + known

    def predictive(self, state: object, action: object = None) -> xr.DataArray:
        """(next_state,) the probability of each state after taking `action` in `state`."""
        problem = self.problem
        pair = problem.number("state", state), problem.number("action", action)
        if not problem.available[pair]:
            raise InputError(f"{problem.describe(*pair)} is not available. Choose a pair that is.")
        edges = problem.edges_of(*pair)
        probability = problem.mdp.probabilities(self.mixture.mean())[edges]
        by_state = np.bincount(problem.mdp.next_state[edges], probability, len(problem.states))
        return xr.DataArray(by_state, {"next_state": list(problem.states)}, name="predictive")

    def mean(self) -> xr.DataArray:
        """(parameter,) the mean of θ."""
        return self._labelled(self.mixture.mean())

    def std(self) -> xr.DataArray:
        """(parameter,) the standard deviation of θ."""
        return self._labelled(self.mixture.std())

    def sample(self, draws: int = 1000, seed: int = 0) -> xr.DataArray:
        """(draw, parameter) independent draws of θ."""
        logs = self.mixture.log_draws(generator(seed, "belief"), whole_number("draws", draws, 1))
        return self._labelled(np.exp(logs), "draw")

    def distribution(self) -> DirichletMixture:
        """The belief as a NumPyro distribution over θ (parameter,), for use in your own model."""
        return DirichletMixture(detached(self.mixture))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file. A failure leaves any earlier file at `path` as it was."""
        from grl_ppl.beliefs.storage import save_belief  # It builds Beliefs, so it imports this.

        save_belief(self, Path(path))

    def _labelled(self, values: Floats, *leading: str) -> xr.DataArray:
        labels = {"parameter": self.problem.labels}
        return xr.DataArray(values, labels, (*leading, "parameter"), name="theta")

    def __repr__(self) -> str:
        return (
            f"<Belief about {self.problem.name} ({self.method}): {self.mixture.blocks.count} "
            f"blocks of up to {len(self.mixture.concentration)} components, "
            f"{self.counts.total:,.0f} transitions seen>"
        )
