"""Independent draws of θ given all that bears on one row at a time.

That is the counts, ambiguous or not, and the statements about probabilities. The rows stay
independent, so each one with statements is drawn by rejection from its own closed form. Where
that keeps few, some proposals are aimed at the statement that rejects most.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import betaln, expit, log_expit

from grl_ppl.arrays import Floats, Ints, generator
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.factors.shares import Shares
from grl_ppl.model.priors import dirichlet
from grl_ppl.model.priors.mixture import Mixture

PILOT = 20_000
LEAST_ACCEPTANCE, GOOD_ACCEPTANCE = 1e-3, 0.05
NUMBERS_IN_A_ROUND = 2**20


@dataclass(frozen=True, eq=False)
class _Proposal:
    """One row's closed form, and the statements `about` it."""

    row: Mixture
    about: Shares

    def offers(self, rng: np.random.Generator, n: int) -> tuple[Floats, Floats]:
        """Draws of the row's log θ, and the log probability of keeping each."""
        logs = self.row.log_draws(rng, n)
        return logs, (self.about.log_factors(self.about.inside(logs)) - self.about.log_bounds).sum(
            -1
        )

    def acceptance(self, rng: np.random.Generator) -> float:
        """The share that are kept."""
        return float(np.exp(self.offers(rng, PILOT)[1]).mean())


@dataclass(frozen=True, eq=False)
class _Aimed(_Proposal):
    """For one Dirichlet, where a statement's share x ~ Beta(a, b) is independent of the rest.

    With its factors f0 and f1, and m and n at most 1 / edge,

        factor ≤ f0 + f1 · C · x^m (1 - x)^n

    if the last term is f1 or more at both bounds. So x is offered from Beta(a, b), or from
    Beta(a + m, b + n).
    """

    @cached_property
    def _aim(self) -> tuple[int, Floats, Floats, float, float]:
        """The statement; (a, b); the best (m, n); log f1 · C; and the log mass of that term."""
        about = self.about
        i = int((about.log_factors(about.mean_holds(self.row)) - about.log_bounds).argmin())
        beta = np.array(about.betas(self.row))[:, 0, i]
        grid = np.append(0, np.geomspace(0.1, 1 / about.edge[i], 40))
        powers = np.array(np.meshgrid(grid, grid)).reshape(2, -1).T
        at_bounds = powers @ log_expit(np.outer([1, -1], [about.low[i], about.high[i]]))
        # A bound of 0 or 1 is no bound, but it allows no power of x, or of 1 - x.
        log_scale = np.log(about.factors[1, i]) - at_bounds.min(1)
        log_mass = log_scale + betaln(*(beta + powers).T) - betaln(*beta)
        best = log_mass.argmin()
        return i, beta, powers[best], log_scale[best], log_mass[best]

    def offers(self, rng: np.random.Generator, n: int) -> tuple[Floats, Floats]:
        """The same, with x drawn again."""
        (i, beta, powers, log_scale, log_mass), about = self._aim, self.about
        logs, log_floor = self.row.log_draws(rng, n), np.log(about.factors[0, i])
        aimed = rng.random((n, 1)) < expit(log_mass - log_floor)
        new = dirichlet.log_draws(rng, Groups.of([0, 0]), beta + aimed * powers)
        moves = new - log_expit(np.outer(about.log_odds(logs)[:, i], [1, -1]))
        for side in 0, 1:
            logs[:, about.entries[about.sides.index == 2 * i + side]] += moves[:, [side]]
        envelope = np.logaddexp(log_floor, log_scale + new @ powers)
        terms = about.log_factors(about.inside(logs))
        return logs, terms.sum(-1) - np.delete(about.log_bounds, i).sum() - envelope


def _proposal(row: Mixture, about: Shares, rng: np.random.Generator) -> tuple[_Proposal, float]:
    """The better one, and its acceptance."""
    plain, aimed = _Proposal(row, about), _Aimed(row, about)
    acceptance = plain.acceptance(rng)
    if acceptance >= GOOD_ACCEPTANCE or np.ptp(row.concentration, axis=0).any():
        return plain, acceptance
    better = aimed.acceptance(rng)
    return (aimed, better) if better > acceptance else (plain, acceptance)


@dataclass(frozen=True, eq=False)
class Tilted:
    """`mixture`, which must be a product over rows, times the factors of `shares`."""

    mixture: Mixture
    shares: Shares

    @cached_property
    def _rows(self) -> list[tuple[_Proposal, float, Ints]]:
        """Each row with statements: its proposal, the share that it keeps, and its entries of θ."""
        mixture, shares, rng, found = self.mixture, self.shares, generator(0, "pilot"), []
        for row in np.unique(shares.row):
            at, own = mixture.rows.members(row), shares.row == row
            weights = mixture.log_weight[:, [mixture.blocks.index[row]]]
            marginal = Mixture(
                Groups.of(at * 0), Groups.of([0]), mixture.concentration[:, at], weights
            )
            entries = own[shares.sides.index // 2]
            about = replace(
                shares,
                entries=np.searchsorted(at, shares.entries[entries]),
                sides=Groups.of(shares.sides.index[entries]),
                row=0 * shares.row[own],
                **{
                    name: getattr(shares, name)[..., own]
                    for name in ("factors", "low", "high", "edge")
                },
            )
            found.append((*_proposal(marginal, about, rng), at))
        return found

    @property
    def practical(self) -> bool:
        """Whether enough are kept."""
        return min(acceptance for _, acceptance, _ in self._rows) >= LEAST_ACCEPTANCE

    @property
    def concentration(self) -> Floats:
        """Those of the proposals."""
        return np.asarray(self.mixture.concentration)

    def log_draws(self, rng: np.random.Generator, n: int) -> Floats:
        """(n, D) draws of log θ."""
        logs = self.mixture.log_draws(rng, n)
        for proposal, acceptance, at in self._rows:
            kept = np.zeros((0, len(at)))
            most = NUMBERS_IN_A_ROUND // max(proposal.row.concentration.shape)
            while len(kept) < n:
                needed = int(1.2 * (n - len(kept)) / acceptance)
                offers, log_chance = proposal.offers(rng, min(needed, most) + 8)
                taken = log_chance > -rng.standard_exponential(len(offers))
                kept = np.vstack([kept, offers[taken]])
            logs[:, at] = kept[:n]
        return logs
