"""The usual prior: independent Dirichlet rows."""

from dataclasses import dataclass
from typing import Self

import jax
import numpy as np
import numpyro
from scipy import sparse
from scipy.sparse import csgraph

from grl_ppl.arrays import Array, ByParameter
from grl_ppl.mdp.groups import Groups
from grl_ppl.mdp.layout import KNOWN
from grl_ppl.model.counts import Counts
from grl_ppl.model.priors.ambiguity import Absorbed, absorb
from grl_ppl.model.priors.chart import RowChart
from grl_ppl.model.priors.distribution import DirichletMixture
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.problem import Problem


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class RowPrior:
    """θ ~ Π_rows Dir(α)."""

    distribution: DirichletMixture

    @classmethod
    def of(cls, log: Counts, concentration: ByParameter | None = None) -> Self:
        """With coordinates for NUTS that suit the posterior after `log`."""
        problem = log.problem
        alpha = problem.prior.copy() if concentration is None else concentration
        near = alpha + log.by_parameter
        if problem.ambiguity:
            within = problem.ambiguity.sets * near[..., None, :]
            near += (log.by_set[..., None] * within / within.sum(-1, keepdims=True)).sum(-2)
        # A batch of logs shares one set of coordinates. The widest suits them all.
        chart = RowChart.of(problem.rows, near.min(tuple(range(near.ndim - 1))))
        return cls(DirichletMixture(Mixture.single(problem.rows, alpha), chart))

    @property
    def concentration(self) -> ByParameter:
        """α."""
        return self.distribution.mixture.concentration[0]

    def sample(self) -> tuple[ByParameter, dict[str, Array]]:
        """The site `theta`, and no others."""
        return numpyro.sample("theta", self.distribution), {}


def state_blocks(problem: Problem) -> Groups:
    """The block of each row: the rows of one state, joined with any that it shares rows with."""
    mdp, rows = problem.mdp, problem.rows
    unknown = mdp.parameter != KNOWN
    links = rows.index[mdp.parameter[unknown]], rows.count + mdp.state[unknown]
    size = rows.count + len(problem.states)
    graph = sparse.csr_array((np.ones(unknown.sum()), links), shape=(size, size))
    return Groups.of(csgraph.connected_components(graph, directed=False)[1][: rows.count])


def conjugate(log: Counts) -> Absorbed:
    """The Dirichlet rows after the log's transitions, ambiguous or not."""
    problem = log.problem
    alpha = problem.prior + log.by_parameter
    if problem.ambiguity is None or (seen := log.ambiguous) is None:
        return Absorbed(Mixture.single(problem.rows, alpha), 0.0, exact=True)
    mixture = Mixture.single(problem.rows, alpha, state_blocks(problem))
    return absorb(mixture, problem.ambiguity.sets, seen)
