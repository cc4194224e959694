"""The mixture as a NumPyro distribution, which any NumPyro sampler explores in its chart."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints, transforms
from numpyro.distributions.util import validate_sample

from grl_ppl.arrays import Array, ByBlock, Key, broadcasting, namespace, on_host
from grl_ppl.model.priors.chart import RowChart
from grl_ppl.model.priors.dirichlet import log_beta
from grl_ppl.model.priors.mixture import Mixture


class _Charted:
    """A NumPyro pytree whose only content is a chart."""

    def __init__(self, chart: RowChart) -> None:
        self.chart = chart

    def tree_flatten(self) -> Any:
        return (self.chart,), (("chart",), {})


class Simplexes(_Charted, constraints.Constraint):  # type: ignore[misc]
    """Values whose rows each sum to one."""

    @property
    def event_dim(self) -> int:
        """The number of axes of one value."""
        return len(self.chart.shape)

    def __call__(self, value: Array) -> Array:
        """Whether each value is inside."""
        entries = self.chart.entries(value)
        xp = namespace(entries, self.chart.rows.index)
        entries = xp.exp(entries) if self.chart.in_logs else entries
        return (entries >= 0).all(-1) & (xp.abs(self.chart.rows.sum(entries) - 1) < 1e-4).all(-1)

    def feasible_like(self, prototype: Array) -> Array:
        """A value inside."""
        return jnp.broadcast_to(self.chart.value(jnp.zeros(self.chart.z_shape)), prototype.shape)


class _ChartTransform(_Charted, transforms.Transform):  # type: ignore[misc]
    domain = constraints.real_vector

    @property
    def codomain(self) -> Simplexes:
        return Simplexes(self.chart)

    def __call__(self, z: Array) -> Array:
        return _over(z.shape[:-1], self.chart.value)(self._paired(z))

    def _inverse(self, value: Array) -> Array:
        shape = self.inverse_shape(value.shape)
        return _over(shape[:-1], self.chart.coordinates)(value).reshape(shape)

    def log_abs_det_jacobian(self, z: Array, value: Array, intermediates: None = None) -> Array:
        return _over(z.shape[:-1], self.chart.log_jacobian)(self._paired(z), value)

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[:-1] + self.chart.shape

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[: len(shape) - len(self.chart.shape)], 2 * self.chart.z_shape[1])

    def _paired(self, z: Array) -> Array:
        return z.reshape(z.shape[:-1] + self.chart.z_shape)


def _over(batch: tuple[int, ...], function: Any) -> Any:
    for _ in batch:
        function = jax.vmap(function)
    return function


transforms.biject_to.register(Simplexes, lambda support: _ChartTransform(support.chart))


class DirichletMixture(Distribution):  # type: ignore[misc]
    """A factored mixture over θ. `chart` says how a value is laid out, and guides samplers."""

    # One field: NumPyro orders several by their hashes, which defeats the compilation cache.
    pytree_data_fields = ("_parts",)

    def __init__(self, mixture: Mixture, chart: RowChart | None = None) -> None:
        chart = chart or RowChart.of(mixture.rows, mixture.nearest_dirichlet())
        normalisers = mixture.blocks.sum(log_beta(mixture.rows, mixture.concentration))
        self._parts = mixture, chart, mixture.log_weight - normalisers
        super().__init__(event_shape=chart.shape)

    @property
    def mixture(self) -> Mixture:
        """The concentrations and the weights."""
        return self._parts[0]

    @property
    def chart(self) -> RowChart:
        """The layout of a value, and the coordinates that samplers use."""
        return self._parts[1]

    @property
    def support(self) -> Simplexes:
        """Values whose rows each sum to one."""
        return Simplexes(self.chart)

    @property
    def mean(self) -> Array:
        """E[θ]."""
        mixture = self.mixture
        return self._average(mixture.rows.normalise(mixture.concentration))

    @property
    def variance(self) -> Array:
        """Of each entry of θ."""
        rows, alpha = self.mixture.rows, self.mixture.concentration
        if on_host(alpha):  # This keeps the digits of a probability near 1.
            return np.square(self.mixture.std())
        means, totals = rows.normalise(alpha), rows.spread(rows.sum(alpha))
        return self._average(means * (1 - means) / (totals + 1) + (means - self.mean[None]) ** 2)

    def _average(self, by_component: Array) -> Array:
        weights = namespace(self.mixture.log_weight).exp(self.mixture.log_weight)
        return (self.mixture.per_parameter(weights) * by_component).sum(0)

    @broadcasting
    def component_log_probs(self, value: Array) -> ByBlock:
        """(..., K, B) log c_k + log Dir(θ; α_k) for each component of each block."""
        mixture, chart, log_scale = self._parts
        logs, exponent = chart.to_logs(jnp.asarray(value))[..., None, :], mixture.concentration - 1
        by_row = mixture.rows.sum(exponent * jnp.where(exponent == 0, 0, logs))
        return log_scale + mixture.blocks.sum(by_row)

    @validate_sample  # type: ignore[untyped-decorator]
    def log_prob(self, value: Array) -> Array:
        """The log density of θ."""
        terms = self.component_log_probs(value)
        return (terms[..., 0, :] if terms.shape[-2] == 1 else jax.nn.logsumexp(terms, -2)).sum(-1)

    @broadcasting
    def sample(self, key: Key, sample_shape: tuple[int, ...] = ()) -> Array:
        """Draw values."""
        mixture = self.mixture
        component_key, gamma_key = jax.random.split(key)
        shape = (*sample_shape, mixture.blocks.count)
        component = jax.random.categorical(component_key, mixture.log_weight.T, shape=shape)
        parameters = jnp.arange(mixture.concentration.shape[1])
        alpha = jnp.asarray(mixture.concentration)[mixture.per_parameter(component), parameters]
        log_gamma = jax.random.loggamma(gamma_key, alpha)
        return self.chart.from_logs(mixture.rows.log_normalise(log_gamma))
