"""Statements with a confidence c, as factors of the tilt.

    factor = c · h / p + (1 - c) · (1 - h) / (1 - p)

h is 1 where the statement holds and 0 where it does not, with a soft edge, and p is the probability
that it holds by chance. So where the prior knows nothing, it then holds with probability c. Like an
opinion's, the factor is bounded, and enough data overrule it.
"""

from dataclasses import dataclass
from typing import Self

import jax
import numpy as np
from scipy.special import betainc, expit, logit

from grl_ppl.arrays import Array, Floats, namespace
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.knowledge import Statement
from grl_ppl.model.priors.dirichlet import special_functions
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.problem import Problem

EDGE = 0.05
"""The width of a bound's soft edge in log odds, and at most this share of an interval.

Where a flat row's density rises steeply outside a bound, it is narrower in proportion. Otherwise
most of the statement's weight would end up just outside.
"""


@dataclass(frozen=True, eq=False)
class Claims:
    """n statements of one kind."""

    factors: Array
    """(2, n) where each fails, and where it holds."""

    @staticmethod
    def factors_of(statements: list[Statement]) -> Array:
        """(2, n)."""
        c, p = np.array([(each.confidence, each.chance) for each in statements]).T
        return np.array([(1 - c) / (1 - p), c / p])

    def log_factors(self, holds: Array) -> Array:
        """From h (..., n)."""
        xp = namespace(holds, self.factors)
        return xp.log(self.factors[0] * (1 - holds) + self.factors[1] * holds)

    @property
    def log_bounds(self) -> Array:
        """(n,) the largest that each can be."""
        return np.log(self.factors.max(0))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Comparisons(Claims):
    """That one action is better than another: h = sigmoid((Q*(s, a) - Q*(s, b)) / t_s)."""

    state: Array
    better: Array
    worse: Array

    @classmethod
    def of(cls, problem: Problem) -> Self | None:
        """None if the problem has none."""
        if not (found := [each for each in problem.claims if each.kind == "better"]):
            return None
        columns = np.array([(each.state, *each.these, *each.those) for each in found]).T
        return cls(cls.factors_of(found), *columns)

    def lead(self, q: Array) -> Array:
        """Q* (..., S, A) -> (..., n)."""
        return q[..., self.state, self.better] - q[..., self.state, self.worse]

    def log_terms(self, q: Array, temperature: Array) -> Array:
        """(..., n) each factor's log."""
        lead = self.lead(q) / temperature[self.state]
        return self.log_factors(special_functions(lead).expit(lead))


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Shares(Claims):
    """That the log odds of some outcomes of a row, against some others, lie between two bounds."""

    entries: Array
    """Of θ."""
    sides: Groups
    """Of the entries: 2i for the outcomes of statement i, and 2i + 1 for those against."""
    low: Array
    high: Array
    edge: Array
    row: Array

    @classmethod
    def of(cls, problem: Problem) -> Self | None:
        """None if the problem has none."""
        if not (found := [each for each in problem.claims if each.kind == "share"]):
            return None
        sides = [side for each in found for side in (each.these, each.those)]
        groups = Groups.of(np.repeat(np.arange(len(sides)), [len(side) for side in sides]))
        bounds, (a, b) = np.array([each.bounds for each in found]).T, groups.sizes.reshape(-1, 2).T
        low, high = np.clip(logit(bounds), -1e30, 1e30)
        rise = np.maximum((a + b) * bounds[0] - a, a - (a + b) * bounds[1])
        edge = EDGE * np.minimum(high - low, 1 / np.maximum(rise, 1))
        row = problem.rows.index[[side[0] for side in sides[::2]]]
        return cls(cls.factors_of(found), np.concatenate(sides), groups, low, high, edge, row)

    def log_odds(self, log_theta: Array) -> Array:
        """(..., D) -> (..., n)."""
        logs, sides = log_theta[..., self.entries], self.sides
        xp, top = namespace(logs), sides.max(logs)
        totals = top + xp.log(sides.sum(xp.exp(logs - sides.spread(top))))
        return totals[..., ::2] - totals[..., 1::2]

    def log_terms(self, log_theta: Array) -> Array:
        """(..., n) each factor's log."""
        odds = self.log_odds(log_theta)
        above, below = (odds - self.low) / self.edge, (self.high - odds) / self.edge
        sigmoid = special_functions(odds).expit
        return self.log_factors(sigmoid(above) * sigmoid(below))

    def betas(self, mixture: Mixture) -> tuple[Floats, Floats]:
        """(K, n) a and b. In each component, a statement's share is Beta(a, b)."""
        sums = self.sides.sum(mixture.concentration[:, self.entries])
        return sums[:, ::2], sums[:, 1::2]

    def mean_holds(self, mixture: Mixture) -> Floats:
        """(n,) E[h], by quadrature, since draws would miss a rare event with a large factor.

        A soft edge is a hard one that is shifted by logistic noise.
        """
        (a, b), shifts = self.betas(mixture), np.linspace(-40, 40, 321)
        density, inside = expit(shifts) * expit(-shifts), np.zeros(a.shape)
        for shift, weight in zip(shifts, density / density.sum(), strict=True):
            low, high = (betainc(a, b, expit(u + shift * self.edge)) for u in (self.low, self.high))
            inside += weight * (high - low)
        weights = np.exp(mixture.log_weight[:, mixture.blocks.index[self.row]])
        return np.asarray(np.clip((weights * inside).sum(0), 0, 1))
