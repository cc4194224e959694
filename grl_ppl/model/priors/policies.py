"""Distributions over stochastic policies π (S, A)."""

import numpy as np
from scipy.stats import qmc

from grl_ppl.arrays import Bools, ByPair, Floats
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors.chart import RowChart
from grl_ppl.model.priors.distribution import DirichletMixture
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.problem import Problem


def policy_prior(problem: Problem) -> DirichletMixture:
    """P̄(π) = Π_s Dir(m_s), with Dir(1) over the available actions where there is no opinion."""
    available = problem.available
    rows = Groups.of(np.nonzero(available)[0])
    m = np.where(problem.advised[:, None], problem.opinions, 1)[available]
    chart = RowChart.of(rows, m, available.shape, np.flatnonzero(available))
    return DirichletMixture(Mixture.single(rows, m), chart)


def even_policies(rng: np.random.Generator, available: ByPair[Bools], count: int) -> ByPair[Floats]:
    """(count, S, A) policies spread evenly over all of them, by a scrambled Sobol sequence."""
    later = available[:, ::-1].cumsum(1)[:, ::-1] - available
    free = available & (later > 0)
    # Stick-breaking: an action leaves a share distributed as Beta(later, 1) to the later ones.
    left = np.tile(1.0 - available, (count, 1, 1))
    left[:, free] = qmc.Sobol(int(free.sum()), rng=rng).random(count) ** (1 / later[free])
    return -np.diff(left.cumprod(2), axis=2, prepend=1)
