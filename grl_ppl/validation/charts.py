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
from grl_ppl.validation.subject import base_distribution
from grl_ppl.validation.variates import base_support

LEAST = 1e-240
MOST = 1 - 1e-14
"""Probabilities from the claim and from NUTS are both clipped to these, so that ties agree."""
MOST_WHITENED = 300
"""Up to this size, a site's coordinates also undo the claimed correlations."""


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
    root: Array | None = None
    """A square root of the covariance of the flattened coordinates."""

    @property
    def z_shape(self) -> tuple[int, ...]:
        """The shape of z."""
        return np.shape(self.centre)

    def value(self, z: Array) -> Array:
        """The site's value."""
        return biject_to(self.support)(self._free(z))

    def _free(self, z: Array) -> Array:
        mixed = z if self.root is None else (self.root @ z.ravel()).reshape(z.shape)
        return self.centre + self.scale * mixed

    def log_jacobian(self, z: Array, value: Array) -> Array:
        """Log |∂ value / ∂z|, less a constant."""
        return jnp.sum(biject_to(self.support).log_abs_det_jacobian(self._free(z), value))

    def coordinates(self, value: Array, key: Array) -> Array:
        """The z that gives the value."""
        z = (biject_to(self.support).inv(value) - self.centre) / self.scale
        return z if self.root is None else jnp.linalg.solve(self.root, z.ravel()).reshape(z.shape)


type Chart = RowChart | UnitChart | PositiveChart | StandardChart


def _standard_chart(support: Any, draws: Floats) -> tuple[Chart, bool]:
    free = np.asarray(biject_to(support).inv(draws))
    finite = bool(np.isfinite(free).mean() > 1 - 1e-4)
    low, centre, high = np.nanquantile(np.clip(free, -1e300, 1e300), [0.16, 0.5, 0.84], axis=0)
    scale, flat = (high - low) / 2, (free - centre).reshape(len(free), -1)
    light_tails = np.abs(flat).max(0) < 20 * scale.ravel()
    if not (1 < scale.size <= MOST_WHITENED and light_tails.all()):
        return StandardChart(support, centre, scale), finite
    root = np.linalg.qr(flat - flat.mean(0), "r").T / np.sqrt(len(flat))
    return StandardChart(support, centre, np.ones(scale.shape), root), finite


def chart_for(claim: Any, draws: Floats) -> tuple[Chart, bool]:
    """A chart suited to `claim`, from its draws (n, ...); and whether floats can represent it.

    Mass beyond the smallest float follows the chart's own Dirichlet, which is right only if that
    is the claim itself.
    """
    base, shape = base_distribution(claim), draws.shape[1:]
    support = base_support(base.support)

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
    return _standard_chart(base.support, draws)


def on_log_scale(chart: Chart | None, values: Floats) -> Array:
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
    return values
