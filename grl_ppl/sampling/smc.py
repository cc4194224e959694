"""Sequential Monte Carlo (Del Moral, Doucet and Jasra 2006), which weighs distant modes rightly.

Particles start from a wide reference q, and pass through q^(1 - β) · p^β as β rises from 0 to 1.
The log and the expert come in together, so every mode is in view from the start. At each β the
particles are resampled, and then take three kinds of Metropolis step:

- fresh draws of some rows and coordinates from q;
- the difference of two other particles, at a random scale (ter Braak 2006);
- draws from a mixture of normals that is fitted to the particles, which carries them between modes.

Several independent runs go side by side, so that their agreement can be judged as that of chains.
"""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.optimize import brentq
from scipy.special import logsumexp, softmax

from grl_ppl.arrays import Floats, Ints
from grl_ppl.progress import progress
from grl_ppl.sampling.space import Points, Reference

KEPT = 0.5
"""The share of the particles that each rise of β leaves effective."""
MOST_STAGES, MOST_ROUNDS = 80, 12
MOVES, LAST_MOVES = 1.5, 5.0
"""How often a particle should have moved before β rises, and at the end."""
CLUSTERS = 12


class Particles(NamedTuple):
    """Of all the runs, one after another. Within a run, relatives are neighbours."""

    points: Points
    log_evidence: Floats
    """(runs,) NaN if β did not reach 1."""


@dataclass
class _Population:
    reference: Reference
    points: Points
    log_weight: Floats
    runs: int
    rng: np.random.Generator
    beta: float = 0.0
    refreshed: float = 1.0
    """The share of the rows and coordinates that one step draws afresh."""

    def __post_init__(self) -> None:
        space, entries = self.reference.space, self.reference.entries
        rows = space.rows.index[entries]
        order = np.lexsort((space.alpha[entries], rows))
        pivots = entries[order][np.diff(rows[order], append=-1) != 0]
        self._free = np.setdiff1d(entries, pivots)
        self._pivots = pivots[
            np.searchsorted(self.reference.wide_rows, space.rows.index[self._free])
        ]

    def _flat(self, points: Points) -> Floats:
        """The wide part as a vector. A rare move's log ratios span orders of magnitude."""
        ratios = points.logs[:, self._free] - points.logs[:, self._pivots]
        return np.hstack([np.arcsinh(ratios), points.z[:, self.reference.wide_z]])

    def _moved_to(self, flat: Floats) -> Points:
        logs, z, free = self.points.logs.copy(), self.points.z.copy(), len(self._free)
        logs[:, self._pivots], logs[:, self._free] = 0, np.sinh(flat[:, :free].clip(-40, 40))
        z[:, self.reference.wide_z] = flat[:, free:]
        return Points(self.reference.space.rows.log_normalise(logs) if free else logs, z)

    def _log_reference(self, points: Points, flat: Floats) -> Floats:
        ratios = flat[:, : len(self._free)]
        jacobian = np.where(np.abs(ratios) < 40, np.logaddexp(ratios, -ratios), -np.inf)
        return np.asarray(self.reference.log_density(points) + jacobian.sum(1))

    def _offer(self, points: Points, log_correction: Floats | float) -> float:
        """One Metropolis step. Returns the share that moved."""
        log_weight = self.reference.log_weight(points)
        with np.errstate(invalid="ignore"):
            ratio = self.beta * (log_weight - self.log_weight) + log_correction
        taken = ratio > -self.rng.standard_exponential(len(ratio))
        pairs = zip(points, self.points, strict=True)
        self.points = Points(*(np.where(taken[:, None], new, old) for new, old in pairs))
        self.log_weight = np.where(taken, log_weight, self.log_weight)
        return float(taken.mean())

    def _offer_flat(self, new: Floats, old: Floats, log_correction: Floats | float = 0) -> float:
        points = self._moved_to(new)
        change = self._log_reference(points, new) - self._log_reference(self.points, old)
        return self._offer(points, change + log_correction)

    def refresh(self) -> float:
        """Returns the share of the rows and coordinates that changed."""
        space, n, share = self.reference.space, len(self.log_weight), self.refreshed
        fresh, parts = self.reference.draw(self.rng, n), space.rows.count + space.coordinates
        draws = self.rng.random((n, parts))
        chosen = (draws < share) | (draws == draws.min(1, keepdims=True))
        masks = space.rows.spread(chosen[:, : space.rows.count]), chosen[:, space.rows.count :]
        moved = self._offer(Points(*map(np.where, masks, fresh, self.points, strict=True)), 0)
        self.refreshed = float(np.clip(share * np.exp(2 * (moved - 0.3)), 0.5 / parts, 1))
        return moved * float(chosen.mean())

    def differ(self) -> float:
        """Partners are of the same run, so that the runs stay independent."""
        flat = self._flat(self.points)
        size, dimension = len(flat) // self.runs, flat.shape[1]
        first = np.arange(len(flat)) // size * size
        one, other = first + self.rng.integers(size, size=(2, len(flat)))
        scale = np.minimum(np.exp(self.rng.uniform(-4, 0.5, (len(flat), 1))), 1)
        some = self.rng.random(flat.shape) < max(0.7, 1 / dimension)
        return self._offer_flat(flat + some * scale * (flat[one] - flat[other]), flat)

    def jump(self) -> float:
        """By a mixture for each run."""
        flat = self._flat(self.points)
        new, corrections = zip(*map(self._from_mixture, np.split(flat, self.runs)), strict=True)
        return self._offer_flat(np.vstack(new), flat, np.concatenate(corrections))

    def _from_mixture(self, flat: Floats) -> tuple[Floats, Floats]:
        centre, scale, dimension = flat.mean(0), flat.std(0) + 1e-12, flat.shape[1]
        old, count = (
            (flat - centre) / scale,
            int(np.clip(len(flat) // (40 * dimension), 1, CLUSTERS)),
        )
        with warnings.catch_warnings(action="ignore"):  # A cluster may come out empty.
            label = kmeans2(old, count, iter=4, minit="points", rng=self.rng)[1]
        groups = [old[label == k] for k in range(count) if np.sum(label == k) > 2 * dimension + 2]
        groups.append(old)
        means = np.array([group.mean(0) for group in groups])
        spreads = [2 * np.cov(group.T) + 1e-12 * np.eye(dimension) for group in groups]
        roots = np.linalg.cholesky(spreads)
        weights = np.array([len(group) for group in groups[:-1]] + [0.1 * len(old)])
        weights = weights / weights.sum()
        k = self.rng.choice(len(groups), len(old), p=weights)
        new = means[k] + np.einsum("nij,nj->ni", roots[k], self.rng.standard_normal(old.shape))

        def log_density(x: Floats) -> Floats:
            standard = (x - means[:, None]) @ np.linalg.inv(roots).mT
            log_sizes = np.log(weights) - np.log(np.diagonal(roots, 0, 1, 2)).sum(1)
            return np.asarray(np.logaddexp.reduce(log_sizes[:, None] - (standard**2).sum(-1) / 2))

        return centre + scale * new, log_density(old) - log_density(new)

    def move(self, wanted: float, rounds: int) -> None:
        """Until the wide part, and the rest, have each moved so many times."""
        space = self.reference.space
        dimension = len(self._free) + int(self.reference.wide_z.sum())
        wide = np.inf if dimension == 0 else 0.0
        rest = np.inf if dimension == space.dimension else 0.0
        for _ in range(rounds):
            rest += self.refresh()
            if wide < wanted:
                wide += self.differ() / 2 + self.jump()
            if wide >= wanted and rest >= wanted / 2:
                break

    def rise(self) -> Floats:
        """Raise β, and resample each run. Returns each one's log mean weight."""
        by_run = self.log_weight.reshape(self.runs, -1)
        alive = np.isfinite(by_run).mean()

        def effective(log_step: float) -> float:
            weights = softmax(np.exp(log_step) * by_run, axis=1)
            return float(np.mean(1 / np.square(weights).sum(1)) / by_run.shape[1] - KEPT * alive)

        step = 1 - self.beta
        if effective(np.log(step)) < 0:
            step = np.exp(brentq(effective, -80, np.log(step), xtol=0.02))
        self.beta, size = min(self.beta + step, 1), by_run.shape[1]
        spokes = (np.arange(size) + self.rng.random((self.runs, 1))) / size
        below = softmax(step * by_run, axis=1).cumsum(1)
        chosen: Ints = np.concatenate(
            [
                run * size + below[run].searchsorted(spokes[run]).clip(max=size - 1)
                for run in range(self.runs)
            ]
        )
        self.points, self.log_weight = self.points.take(chosen), self.log_weight[chosen]
        return np.asarray(logsumexp(step * by_run, axis=1) - np.log(size))


def tempered(
    reference: Reference, rng: np.random.Generator, runs: int, size: int, effort: int = 1
) -> Particles:
    """`runs` populations of `size` particles each. `effort` multiplies their moves."""
    points = reference.draw(rng, runs * size)
    population = _Population(reference, points, reference.log_weight(points), runs, rng)
    log_evidence = np.zeros(runs)
    if not np.isfinite(population.log_weight.reshape(runs, -1)).any(1).all():
        return Particles(points, log_evidence + np.nan)
    with progress("Weighing the modes by tempering"):
        for _ in range(MOST_STAGES):
            log_evidence += population.rise()
            if population.beta == 1:
                population.move(effort * LAST_MOVES, 3 * effort * MOST_ROUNDS)
                return Particles(population.points, log_evidence)
            population.move(effort * MOVES, effort * MOST_ROUNDS)
    return Particles(population.points, log_evidence + np.nan)
