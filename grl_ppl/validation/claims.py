"""What a closed form claims: a distribution for each latent site."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from scipy.special import gammaln, logsumexp

from grl_ppl.arrays import Array, Floats, jax_key
from grl_ppl.errors import InputError, listing
from grl_ppl.model.priors.distribution import DirichletMixture
from grl_ppl.validation.charts import Chart, base_distribution, chart_for
from grl_ppl.validation.subject import Box, Subject, Values, boxed

DRAWS = 20_000


def log_claimed(claims: Box, values: Values) -> Array:
    """The claimed log density, which is -inf outside the claimed support."""
    return sum(
        jnp.where(claim.support(values[name]).all(), claim.log_prob(values[name]).sum(), -jnp.inf)
        for name, claim in claims.content.items()
    )


def draw_claimed(claims: Box, key: Array, shape: tuple[int, ...] = ()) -> Values:
    """Draws of every site."""
    keys = jax.random.split(key, len(claims.content))
    sites = zip(sorted(claims.content), keys, strict=True)
    return {name: claims.content[name].sample(own, shape).astype(float) for name, own in sites}


_draws = jax.jit(partial(draw_claimed, shape=(DRAWS,)))


def _is_mixture(claim: Any) -> bool:
    if isinstance(claim, DirichletMixture):
        return len(claim.mixture.concentration) > 1
    return isinstance(claim, dist.MixtureSameFamily | dist.MixtureGeneral)


@jax.jit
def _responsibilities(claims: Box, values: Values) -> Values:
    def of(claim: Any, value: Array) -> Array:
        terms = claim.component_log_probs(value)
        return jax.nn.softmax(terms.T if isinstance(claim, DirichletMixture) else terms)

    return {
        name: jax.lax.map(partial(of, base_distribution(claim)), values[name], batch_size=100)
        for name, claim in claims.content.items()
        if _is_mixture(base_distribution(claim))
    }


def _parts(claim: Any) -> Iterator[Any]:
    """A distribution and all those inside it."""
    yield claim
    for inner in jax.tree.leaves(vars(claim), lambda node: isinstance(node, dist.Distribution)):
        if isinstance(inner, dist.Distribution):
            yield from _parts(inner)


def matched(subject: Subject, claimed: object) -> dict[str, Any]:
    """Check that `claimed` has a distribution of the right shape for each latent site."""
    names = [name for name, _ in subject.sites]
    if not isinstance(claimed, Mapping) or set(claimed) != set(names):
        got = listing(list(map(repr, claimed))) if isinstance(claimed, Mapping) else "no dict"
        raise InputError(
            f"closed_form: it returned {got or 'an empty dict'}. Return a dict with a distribution "
            f"for each of the model's latent sites: {listing(list(map(repr, names)))}."
        )
    for name, shape in subject.sites:
        if not isinstance(claimed[name], dist.Distribution):
            raise InputError(f"closed_form: {name!r} is not a NumPyro distribution. Give one.")
        if claimed[name].shape() != shape:
            raise InputError(
                f"closed_form: {name!r} has the shape {claimed[name].shape()}, and the model's "
                f"site has {shape}. Make them agree; a mixture's components may need .to_event."
            )
    return dict(claimed)


def improper(claimed: Mapping[str, Any]) -> str | None:
    """Why the claim is no probability distribution, if it is not."""
    for name, claim in claimed.items():
        for part in _parts(claim):
            try:
                part.validate_args()
            except ValueError as error:
                return f"{name}: {error}"
            if isinstance(part, DirichletMixture):
                if not (part.mixture.concentration > 0).all():
                    return f"{name}: a concentration is not positive."
                if not np.allclose(logsumexp(part.mixture.log_weight, 0), 0, atol=1e-9):
                    return f"{name}: the weights of a block do not sum to 1."
    return None


@dataclass(frozen=True)
class Claims:
    """The claimed distributions, with independent draws of them."""

    box: Box
    draws: dict[str, Floats]
    charts: dict[str, Chart]
    representable: bool
    """Whether floats can represent the claim, so that a disagreement is the claim's fault."""
    labels: Mapping[str, Sequence[str]]

    @classmethod
    def of(
        cls, claimed: dict[str, Any], rng: np.random.Generator, labels: Mapping[str, Sequence[str]]
    ) -> Self:
        """Draw from the claims, and choose the coordinates in which NUTS will sample each site."""
        key = jax_key(rng)

        def draw(box: Box) -> Values:
            if all(isinstance(claim, DirichletMixture) for claim in claimed.values()):
                # NumPy draws Dirichlets many times faster than JAX does.
                return {
                    name: claim.chart.from_logs(claim.mixture.log_draws(rng, DRAWS))
                    for name, claim in claimed.items()
                }
            return dict(_draws(box, key))

        box, drawn = boxed(claimed, draw)
        draws = {name: np.asarray(drawn[name]) for name in claimed}
        charts = {name: chart_for(claim, draws[name]) for name, claim in claimed.items()}
        representable = all(representable for _, representable in charts.values())
        return cls(
            box, draws, {n: chart for n, (chart, _) in charts.items()}, representable, labels
        )

    @property
    def _parts(self) -> list[Any]:
        return [part for claim in self.box.content.values() for part in _parts(claim)]

    @property
    def has_mixture(self) -> bool:
        """Whether chains could stick in one mode."""
        return any(map(_is_mixture, self._parts))

    def names(self, site: str) -> list[str]:
        """A label for each scalar of a site."""
        shape = self.draws[site].shape[1:]
        return list(self.labels.get(site) or (_indexed(site, at) for at in np.ndindex(shape)))

    def responsibilities(self, values: Values) -> Iterator[tuple[str, str, Floats]]:
        """For each claimed component: its site, its label, and its share (n,) of each value."""
        for site, shares in _responsibilities(self.box, values).items():
            shares, claim = np.asarray(shares), base_distribution(self.box.content[site])
            used = np.ones(shares.shape[1:], dtype=bool)
            if isinstance(claim, DirichletMixture):
                used = np.isfinite(claim.mixture.log_weight.T)
            for *at, component in np.argwhere(used & (used.sum(-1, keepdims=True) > 1)).tolist():
                place = f"block {at[0]}" if isinstance(claim, DirichletMixture) else None
                label = f"{place or _indexed(site, at)}, component {component}"
                yield site, label, np.moveaxis(shares, 0, -1)[*at, component]

    def conditioning(self) -> float:
        """By how much inverting a claimed covariance can have magnified rounding errors."""
        conditions = [1.0]
        for part in self._parts:
            if "scale_tril" in vars(part):
                root = np.asarray(part.scale_tril, float)
                unit = root / np.linalg.norm(root, axis=-1, keepdims=True)
                conditions.append(np.max(np.linalg.cond(unit)) ** 2)
        return float(max(conditions))

    def largest_log_gamma(self) -> float:
        """The size of the largest log-gamma term in the claimed densities."""
        totals = [np.ones(1)]
        for part in self._parts:
            if isinstance(part, DirichletMixture):
                totals.append(part.mixture.rows.sum(part.mixture.concentration))
            elif isinstance(part, dist.Dirichlet):
                totals.append(np.sum(part.concentration, -1))
            else:
                totals += [
                    vars(part)[name] for name in ("concentration", "df") if name in vars(part)
                ]
        return max(float(np.abs(gammaln(np.asarray(total, float))).max()) for total in totals)


def _indexed(site: str, at: Sequence[Any]) -> str:
    return f"{site}[{', '.join(map(str, at))}]" if len(at) else site
