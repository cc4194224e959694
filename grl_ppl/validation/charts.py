"""Unconstrained coordinates z for NUTS: one map, or *chart*, from z to each site's value.

A chart takes its scale from the claim. That affects only how fast the chains mix: whatever the
chart, they follow the model's own density.
"""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to

from grl_ppl.arrays import STATIC, Array, Floats
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors.chart import GammaChart, RowChart, lowest_log
from grl_ppl.model.priors.dirichlet import maximum_likelihood
from grl_ppl.model.priors.distribution import DirichletMixture

LEAST = 1e-240
MOST = 1 - 1e-14
"""Probabilities from the claim and from NUTS are both clipped to these, so that ties agree."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class UnitChart:
    """Probabilities p, each as the Dirichlet row (p, 1 - p)."""

    pairs: RowChart

    @property
    def z_shape(self) -> tuple[int, ...]:
        """The shape of z."""
        return self.pairs.z_shape

    def value(self, z: Array) -> Array:
        """The site's value."""
        return jnp.minimum(self.pairs.value(z)[..., 0], 1 - 1e-15)

    def log_jacobian(self, z: Array, value: Array) -> Array:
        """As `RowChart.log_jacobian`."""
        return self.pairs.log_jacobian(z, jnp.stack([value, 1 - value], -1))

    def coordinates(self, value: Array, key: Array) -> Array:
        """A draw of z given the value."""
        return self.pairs.coordinates(jnp.stack([value, 1 - value], -1), key)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class PositiveChart:
    """Positive numbers, each as a Gamma variable over a rate."""

    gammas: GammaChart
    rate: Array
    shape: tuple[int, ...] = field(metadata=STATIC)

    @property
    def z_shape(self) -> tuple[int, ...]:
        """The shape of z."""
        return 2, len(self.rate)

    def value(self, z: Array) -> Array:
        """The site's value."""
        logs = self.gammas.logs(z) - jnp.log(self.rate)
        return jnp.exp(jnp.maximum(logs, lowest_log(logs))).reshape(self.shape)

    def log_jacobian(self, z: Array, value: Array) -> Array:
        """As `RowChart.log_jacobian`."""
        reference = dist.Gamma(self.gammas.concentration, self.rate).log_prob(value.ravel())
        return self.gammas.log_density(z) - reference.sum()

    def coordinates(self, value: Array, key: Array) -> Array:
        """A draw of z given the value."""
        return self.gammas.coordinates(jnp.log(value.ravel() * self.rate), key)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class StandardChart:
    """NumPyro's own bijection, centred and scaled."""

    support: Any
    centre: Array
    scale: Array

    @property
    def z_shape(self) -> tuple[int, ...]:
        """The shape of z."""
        return np.shape(self.centre)

    def value(self, z: Array) -> Array:
        """The site's value."""
        return biject_to(self.support)(self.centre + self.scale * z)

    def log_jacobian(self, z: Array, value: Array) -> Array:
        """Log |∂ value / ∂z|, less a constant."""
        free = self.centre + self.scale * z
        return jnp.sum(biject_to(self.support).log_abs_det_jacobian(free, value))

    def coordinates(self, value: Array, key: Array) -> Array:
        """The z that gives the value."""
        return (biject_to(self.support).inv(value) - self.centre) / self.scale


type Chart = RowChart | UnitChart | PositiveChart | StandardChart


def base_distribution(claim: Any) -> Any:
    """A distribution without the wrappers that only reshape it."""
    while isinstance(claim, dist.Independent | dist.ExpandedDistribution):
        claim = claim.base_dist
    return claim


def chart_for(claim: Any, draws: Floats) -> tuple[Chart, bool]:
    """A chart suited to `claim`, from its draws (n, ...); and whether floats can represent it.

    Mass beyond the smallest float follows the chart's own Dirichlet, which is right only if that
    is the claim itself.
    """
    base, shape = base_distribution(claim), draws.shape[1:]
    support = base.support
    while isinstance(support, constraints.independent) and support.event_dim:
        support = support.base_constraint

    def rows_of(values: Floats, alpha: Array | None) -> tuple[RowChart, bool]:
        full = values.shape[1:]
        rows = Groups.of(np.arange(np.prod(full)) // full[-1])
        if alpha is not None:
            return RowChart.of(
                rows, np.broadcast_to(np.asarray(alpha, float), full).ravel(), full
            ), True
        logs = np.log(np.maximum(values, LEAST)).mean(0).ravel()
        fitted = maximum_likelihood(rows, logs)
        return RowChart.of(rows, fitted, full), bool((values <= LEAST).mean(0).max() < 1e-3)

    if isinstance(base, DirichletMixture):
        chart = base.chart
        single = len(base.mixture.concentration) == 1
        return chart, chart.in_logs or single or bool((chart.entries(draws) <= LEAST).mean() < 1e-4)
    if support is constraints.simplex:
        return rows_of(draws, base.concentration if isinstance(base, dist.Dirichlet) else None)
    if support is constraints.unit_interval or isinstance(base, dist.Beta):
        pairs = np.stack([draws, np.where(draws < MOST, 1 - draws, 0)], -1)
        alpha = None
        if isinstance(base, dist.Beta):
            alpha = np.stack(np.broadcast_arrays(base.concentration1, base.concentration0), -1)
        chart, representable = rows_of(pairs, alpha)
        return UnitChart(chart), representable
    if isinstance(base, dist.Gamma):
        alpha, rate = (
            np.broadcast_to(np.asarray(p, float), shape).ravel()
            for p in (base.concentration, base.rate)
        )
        return PositiveChart(GammaChart.of(alpha), rate, shape), True
    free = np.asarray(biject_to(base.support).inv(draws))
    low, centre, high = np.nanquantile(np.clip(free, -1e300, 1e300), [0.16, 0.5, 0.84], axis=0)
    standard = StandardChart(base.support, centre, (high - low) / 2)
    return standard, bool(np.isfinite(free).mean() > 1 - 1e-4)


def on_log_scale(chart: Chart, values: Floats) -> Array:
    """Each scalar of the values, on a scale that keeps apart those near 0 and 1."""
    match chart:
        case RowChart():
            entries = chart.entries(values)
            logs = entries if chart.in_logs else np.log(np.maximum(entries, LEAST))
            return np.maximum(
                chart.rows.log_odds(logs), -np.inf if chart.in_logs else np.log(LEAST)
            )
        case UnitChart():
            inside = np.clip(values, LEAST, MOST)
            return np.log(inside) - np.log1p(-inside)
        case PositiveChart():
            return np.log(np.maximum(values, LEAST))
        case StandardChart():
            return values


def well_inside(chart: Chart, values: Floats) -> Floats:
    """Points moved in from the edge, where NumPyro's densities clamp their arguments."""
    match chart:
        case RowChart(in_logs=False):
            logs = chart.rows.log_normalise(np.log(np.maximum(chart.entries(values), 1e-12)))
            return np.asarray(chart.from_logs(logs))
        case UnitChart():
            return np.where((values >= 0) & (values <= 1), np.clip(values, 1e-12, 1 - 1e-9), values)
        case PositiveChart():
            return np.where(values >= 0, np.maximum(values, 1e-100), values)
    return values
