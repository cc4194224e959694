"""Transitions that several outcomes of a shared row explain: Σ_sets n · log Σ_{j in the set} θ_j.

`priors/ambiguity.py` takes them into a closed form.
"""

from dataclasses import dataclass, replace
from typing import Self

import jax
import numpy as np

from grl_ppl.arrays import Array, ByTerm, namespace
from grl_ppl.model.counts import Counts
from grl_ppl.model.factor import Factor, Reads
from grl_ppl.model.factors.transitions import with_moves
from grl_ppl.model.priors.dirichlet import special_functions
from grl_ppl.model.problem import Problem
from grl_ppl.model.world import World


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Ambiguous(Factor):
    """G sets of outcomes that a log cannot tell apart."""

    name, source, is_data = "ambiguous", "log", True

    sets: Array
    """(G, n) over the last n entries of θ, which are the shared rows'."""
    seen: ByTerm
    """(G,)"""

    @classmethod
    def reads(cls, problem: Problem) -> Reads | None:
        """The conjugate update splits a mixture's components for them."""
        return "counts" if problem.ambiguity and len(problem.ambiguity.sets) else None

    @classmethod
    def of(cls, log: Counts) -> Self:
        """The problem's sets, and how often the log has each."""
        assert log.problem.ambiguity is not None
        return cls(log.problem.ambiguity.sets[:, log.problem.first_shared :], log.by_set)

    def given(self, log: Counts) -> Self:
        """Its counts."""
        return replace(self, seen=log.by_set)

    def log_terms(self, world: World) -> ByTerm:
        """(..., G)."""
        logs = world.log_theta[..., None, -self.sets.shape[1] :]
        within = namespace(logs, self.sets).where(self.sets, logs, -np.inf)
        return self.seen * special_functions(within).logsumexp(within, axis=-1)

    def simulate(
        self, worlds: World, logs: list[Counts], observations: int, rng: np.random.Generator
    ) -> list[Counts]:
        """So many moves by one pair that has each set."""
        assert logs[0].problem.ambiguity is not None
        sets, first = np.unique(logs[0].problem.ambiguity.set_of_edge, return_index=True)
        return with_moves(worlds, logs, first[sets >= 0], observations, rng)
