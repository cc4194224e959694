"""Coordinates in which NUTS samples Dirichlet rows well, from concentration 1e-4 to 1e12.

Stick-breaking is biased at small concentrations, with no diagnostic to show it. Here a row is
θ = softmax(log g), and each g ~ Gamma(β) is made of two variables of about unit scale:

    log g = y + log_sigmoid(u) / β        exp(y) ~ Gamma(β + 1),  u ~ Logistic

The map has more inputs than outputs, so in place of a Jacobian it has the density of (y, u) over
Dir(θ; β). Any β gives the right distribution of θ; a β near the target's gives it quickly.
"""

from dataclasses import dataclass, field
from typing import Self

import jax
import jax.numpy as jnp

from grl_ppl.arrays import STATIC, Array, ByParameter, Key, Scalar, namespace
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors.dirichlet import log_beta, special_functions

LOGISTIC_SCALE = 1.8
"""The logistic distribution's standard deviation."""


def lowest_log(x: Array) -> Array:
    """Probabilities stay above exp of this, so that their reciprocals in gradients are finite."""
    xp = namespace(x)
    return 0.8 * xp.log(xp.finfo(x.dtype).tiny)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class GammaChart:
    """z (2, n) -> log g (n,), with g ~ Gamma(β) when z has the density `log_density`."""

    concentration: Array
    log_constant: Array

    @classmethod
    def of(cls, concentration: Array) -> Self:
        """Tuned to β."""
        xp, a = namespace(concentration), concentration + 1
        terms = (a - 0.5) * xp.log(a) - a - special_functions(a).gammaln(a)
        return cls(concentration, (terms + xp.log(LOGISTIC_SCALE)).sum())

    def logs(self, z: Array) -> Array:
        """Log g."""
        a = self.concentration + 1
        y = jnp.log(a) + z[0] / jnp.sqrt(a)
        return y + jax.nn.log_sigmoid(LOGISTIC_SCALE * z[1]) / self.concentration

    def log_density(self, z: Array) -> Array:
        """Of z."""
        a = self.concentration + 1
        step, u = z[0] / jnp.sqrt(a), LOGISTIC_SCALE * z[1]
        terms = a * (step - jnp.expm1(step)) + 2 * jax.nn.log_sigmoid(u) - u
        return terms.sum() + self.log_constant

    def coordinates(self, log_g: Array, key: Key | None) -> Array:
        """A z that gives log g: a draw given g, for which exp(y) - g ~ Exp(1), or a typical one."""
        a = self.concentration + 1
        gap = 1.0 if key is None else jax.random.exponential(key, a.shape)
        excess = jax.nn.softplus(jnp.log(gap) - log_g)
        log_sigmoid = -self.concentration * excess
        u = log_sigmoid - jnp.log(-jnp.expm1(log_sigmoid))
        return jnp.stack([(log_g + excess - jnp.log(a)) * jnp.sqrt(a), u / LOGISTIC_SCALE])


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class RowChart:
    """z (2, D) -> a site's value, which holds Dirichlet rows."""

    rows: Groups
    gammas: GammaChart
    log_normaliser: Array
    cells: ByParameter | None
    """Where the rows' entries lie in the flattened value, if they do not fill it."""
    shape: tuple[int, ...] = field(metadata=STATIC)
    """The value's."""
    in_logs: bool = field(metadata=STATIC)
    """Whether the value is log θ, which never underflows. Densities are those of θ either way."""

    @classmethod
    def of(
        cls,
        rows: Groups,
        concentration: ByParameter,
        shape: tuple[int, ...] | None = None,
        cells: ByParameter | None = None,
        *,
        in_logs: bool = False,
    ) -> Self:
        """Tuned to Dir(`concentration`)."""
        gammas, normaliser = GammaChart.of(concentration), log_beta(rows, concentration).sum()
        shape = concentration.shape if shape is None else shape
        return cls(rows, gammas, normaliser, cells, shape, in_logs)

    @property
    def z_shape(self) -> tuple[int, ...]:
        """The shape of z."""
        return 2, len(self.rows.index)

    def log_entries(self, z: Array) -> ByParameter:
        """Log θ."""
        return self.rows.log_normalise(self.gammas.logs(z))

    def from_logs(self, logs: ByParameter) -> Array:
        """The site's value."""
        xp, batch = namespace(logs), logs.shape[:-1]
        entries = logs if self.in_logs else xp.exp(xp.maximum(logs, lowest_log(logs)))
        if self.cells is not None:
            empty = jnp.zeros(batch + self.shape, entries.dtype).reshape(*batch, -1)
            entries = empty.at[..., self.cells].set(entries)
        return entries.reshape(batch + self.shape)

    def entries(self, value: Array) -> ByParameter:
        """The entries of θ in the site's value, after any batch axes."""
        batch = value.shape[: value.ndim - len(self.shape)]
        if self.cells is None:
            return value.reshape(*batch, len(self.rows.index))
        return value.reshape(*batch, -1)[..., self.cells]

    def to_logs(self, value: Array) -> ByParameter:
        """Log θ, from the site's value."""
        entries = self.entries(value)
        return entries if self.in_logs else namespace(entries).log(entries)

    def value(self, z: Array) -> Array:
        """The site's value."""
        return self.from_logs(self.log_entries(z))

    def log_jacobian(self, z: Array, value: Array) -> Scalar:
        """What to add to the log density of the value to get that of z.

        It is taken at the value as rounded, like the model's own terms. Beyond what a float can
        hold, the two then stay in a constant ratio, and θ follows Dir(β).
        """
        reference = ((self.gammas.concentration - 1) * self.to_logs(value)).sum()
        return self.gammas.log_density(z) - (reference - self.log_normaliser)

    def coordinates(self, value: Array, key: Key | None = None) -> Array:
        """A z that gives the value: a draw given it or, with no key, a typical one."""
        total = self.rows.sum(self.gammas.concentration)
        if key is None:
            log_total = jnp.log(total)
        else:
            key, total_key = jax.random.split(key)
            log_total = jax.random.loggamma(total_key, total)
        return self.gammas.coordinates(self.to_logs(value) + self.rows.spread(log_total), key)
