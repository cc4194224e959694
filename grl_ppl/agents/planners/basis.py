"""The space of polynomials in which BEETLE works, and how multiplying by θ_j acts on it.

A product that leaves the space is projected back by least squares under the root belief:

    A c = d,    A_il = E[f_i f_l],    d_i = E[f_i · θ_j α]

Integrals with no weight, as in the paper, diverge at concentrations of 1/2 or less. Here the f_i
are monomials scaled to E[f_i²] = 1, and coordinates are orthonormal, from A's Cholesky factor.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from grl_ppl.agents.planners.monomials import Monomials, beliefs_after, one_more
from grl_ppl.agents.tracker import Statistics, Tracker
from grl_ppl.arrays import ByParameter, Floats, Ints

INDEPENDENT = 1e-7
"""The least share of a monomial's square that those before it must leave unexplained."""


def _independent(tracker: Tracker, candidates: Ints, most: int) -> tuple[list[int], Floats, Floats]:
    """Pivoted Cholesky: the candidates chosen, the logs of their scales, and A's factor.

    It prefers low degrees, which say more about the beliefs that are not in the basis.
    """
    seen, log_mean = beliefs_after(tracker, candidates)
    log_scale = -beliefs_after(tracker, 2 * candidates)[1] / 2
    chosen: list[int] = []
    factor, unexplained = np.zeros((len(candidates), 0)), np.ones(len(candidates))
    while len(chosen) < most and unexplained.max() > INDEPENDENT:
        merit = (unexplained > INDEPENDENT) * unexplained / (1.0 + candidates.sum(1)) ** 2
        chosen.append(new := int(merit.argmax()))
        logs = Monomials.of(tracker, candidates[[new]]).log_means(tracker, seen)[:, 0]
        column = np.exp(logs + log_mean + log_scale + log_scale[new]) - factor @ factor[new]
        factor = np.column_stack([factor, column / np.sqrt(unexplained[new])])
        unexplained -= factor[:, -1] ** 2
    return chosen, log_scale[chosen], factor[chosen]


@dataclass(frozen=True, eq=False)
class Basis:
    """A polynomial with coordinates c is c · mixing · f. The first monomial is the constant."""

    tracker: Tracker
    exponents: ByParameter[Ints]
    """(m, D)"""
    log_scale: Floats
    """(m,)"""
    mixing: Any
    """(m, m)"""
    one: Floats
    """(m,) the coordinates of the constant."""
    times: list[Any]
    """For each entry of θ, the (m, m) matrix that multiplies by it, on the right of coordinates."""

    @cached_property
    def _monomials(self) -> Monomials:
        return Monomials.of(self.tracker, self.exponents)

    def means(self, seen: Statistics) -> Floats:
        """(P, m) such that E[α] is the product of a belief's line with α's coordinates."""
        scaled = np.exp(self._monomials.log_means(self.tracker, seen) + self.log_scale)
        return np.asarray(scaled @ self.mixing.T)

    @classmethod
    def projecting(cls, tracker: Tracker, candidates: ByParameter[Ints], most: int) -> Self:
        """On at most `most` of the (n, D) monomials, among which is the constant."""
        candidates = np.unique(candidates, axis=0)
        chosen, log_scale, factor = _independent(tracker, candidates, most)
        mixing = solve_triangular(factor, np.eye(len(chosen)), lower=True)
        basis = cls(tracker, candidates[chosen], log_scale, mixing, factor[0], [])
        seen, log_mean = beliefs_after(tracker, basis.exponents)
        for entry in range(candidates.shape[1]):
            after, chance = one_more(tracker, seen, entry)
            weight = np.exp(log_mean + log_scale) * chance
            basis.times.append(mixing @ (weight[:, None] * basis.means(after)))
        return basis

    @classmethod
    def complete(cls, tracker: Tracker, degree: int) -> Self:
        """Every monomial up to `degree`, which holds that many backups with no projection."""
        entries = range(len(tracker.mixture.rows.index))
        products = (p for d in range(degree + 1) for p in combinations_with_replacement(entries, d))
        place = {product: i for i, product in enumerate(products)}
        lower, size = [product for product in place if len(product) < degree], len(place)
        raised = ([place[tuple(sorted((*product, j)))] for product in lower] for j in entries)
        ones, sources = np.ones(len(lower)), np.arange(len(lower))
        times = [sparse.csr_array((ones, (sources, to)), shape=(size, size)) for to in raised]
        exponents = np.array([np.bincount(np.array(p, int), minlength=len(entries)) for p in place])
        one = np.eye(1, size)[0]
        return cls(tracker, exponents, np.zeros(size), sparse.eye_array(size), one, times)
