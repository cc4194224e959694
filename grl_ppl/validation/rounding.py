"""How far apart rounding alone can put the two sides of the identity.

Evaluating the densities costs a few digits of their largest term. The closed form's own arithmetic
is hidden, but the model shows what can magnify its errors: a vague Gaussian prior, whose variance
a Kalman filter subtracts from itself; a jitter added to a small variance before inverting it; and
float32 numbers. Those give the claim's parameters a relative error, which moves its log density in
proportion to the *depth* of a point: how far the log density there is below its highest.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from grl_ppl.arrays import Bools, Floats
from grl_ppl.validation.claims import Claim, total
from grl_ppl.validation.program import Densities
from grl_ppl.validation.subject import Values, take

POINTS = 32
"""Test points of each kind. The first so many are always draws of the claim."""
EPSILON = float(np.finfo(float).eps)
ABSOLUTE, RELATIVE = 1e-9, 1e-13
SINGLE_ABSOLUTE, SINGLE_RELATIVE = 1e-5, 1e-6
JITTER, MOST_FROM_JITTER = 1e-8, 1e-5
"""Libraries add about 1e-9 to a covariance's diagonal."""
MOST_MAGNIFIED = 1e-3
FLOOR = -16.0
"""Below this log probability of a discrete value, 1 - p has too few digits to compare in logs."""


@dataclass(frozen=True)
class Sides:
    """The two sides of the identity at n points."""

    truth: Floats
    """The log posterior, up to a constant."""
    claimed: Floats
    floored: Bools
    """Where `claimed` is only an upper bound, since it holds a negligible probability."""
    size: Floats
    """Of the terms that were added up."""
    sensitivity: Floats

    @classmethod
    def of(cls, claim: Claim, points: Values, densities: Densities) -> Self:
        """Of a claim about all the sites."""
        terms = claim.log_densities(points)
        scalars = [
            s for s in claim.model.discrete if s in terms and terms[s].shape == points[s].shape
        ]
        low = {site: terms[site] < FLOOR for site in scalars}
        terms |= {site: np.maximum(terms[site], FLOOR) for site in scalars}
        size = densities.size
        floored = np.broadcast_to(total(low) > 0, size.shape)
        truth, claimed = densities.joint, total(terms)
        if claim.has_own_sampler:  # Its draws show its support, which its formula may not.
            claimed[POINTS:][np.isneginf(truth[POINTS:])] = np.nan
        return cls(truth, claimed, floored, size, densities.sensitivity)

    @property
    def usable(self) -> Bools:
        """Where both sides are known."""
        return np.asarray(np.isfinite(self.truth) & np.isfinite(self.claimed) & ~self.floored)

    @property
    def spilled(self) -> Bools:
        """Where the claim has mass that is not negligible, and the posterior has none."""
        likely = (np.arange(len(self.truth)) < POINTS) | (self.depth < -FLOOR) & ~self.floored
        return np.asarray(likely & np.isfinite(self.claimed) & np.isneginf(self.truth))

    @property
    def gap(self) -> Floats:
        """The log evidence, at every point, if the claim is right."""
        with np.errstate(invalid="ignore"):
            return self.truth - self.claimed

    @property
    def depth(self) -> Floats:
        """How far the claimed log density is below its highest."""
        return np.asarray(np.abs(self.claimed[self.usable].max(initial=-1e300) - self.claimed))


@dataclass(frozen=True)
class Rounding:
    """The tolerances for one claim about one model."""

    absolute: float
    relative: float
    least_size: float
    dimension: int
    observations: int
    magnified: float = 0.0
    """The relative error of the claim's parameters that a vague prior or a jitter explains."""
    single: bool = False

    @classmethod
    def of(cls, claim: Claim, draws: Values, densities: Densities) -> Self:
        """From draws of the claim, and the model's densities at or near them."""
        model, laws = claim.model, claim.laws.values()
        observations = max(sum(map(np.size, model.observed.values())), 1)
        floats = [v for v in take(draws, slice(POINTS)).values() if v.dtype.kind == "f"]
        with np.errstate(all="ignore"):
            least = np.median(densities.least_variance[:POINTS])
            narrowest = min([least, *(observations * np.var(v, 0).min() for v in floats)])
            vagueness = np.median(densities.greatest_variance[:POINTS]) / narrowest
            magnified = 16 * EPSILON * vagueness + min(JITTER / least, MOST_FROM_JITTER)
        return cls(
            ABSOLUTE + 8 * EPSILON * np.exp(-FLOOR) * bool(model.discrete),
            RELATIVE + 10 * EPSILON * (max([1, *(law.conditioning() for law in laws)]) - 1),
            max([0, *(law.largest_log_gamma() for law in laws)]),
            sum(values[0].size for values in draws.values()),
            observations,
            min(float(np.nan_to_num(magnified)), MOST_MAGNIFIED),
            model.single_precision or claim.single_precision,
        )

    def of_evaluation(self, sides: Sides) -> Floats:
        """What evaluating the two sides in float64 explains."""
        size = np.fmax(np.fmax(sides.size, sides.sensitivity), self.least_size)
        return np.asarray(self.absolute + self.relative * size)

    def in_float64(self, sides: Sides) -> Floats:
        """With what the closed form's own float64 arithmetic explains."""
        own = self.magnified * (self.dimension**0.5 + sides.depth)
        return np.asarray(self.of_evaluation(sides) + own)

    def allowed(self, sides: Sides) -> Floats:
        """With what float32 numbers explain, if there are any."""
        single = SINGLE_ABSOLUTE + SINGLE_RELATIVE * np.fmax(sides.depth, sides.sensitivity)
        return np.asarray(self.in_float64(sides) + (single if self.single else 0))
