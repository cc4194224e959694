"""Many draws of a claim, with what the sampling check needs to know about them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
from numpyro.distributions.transforms import biject_to

from grl_ppl.arrays import Array, Floats
from grl_ppl.model.priors.distribution import DirichletMixture
from grl_ppl.progress import progress
from grl_ppl.validation.charts import Chart, StandardChart, chart_for
from grl_ppl.validation.claims import Claim, Guide, Independent, Moments
from grl_ppl.validation.corrections import indexed
from grl_ppl.validation.laws import NumPyroLaw
from grl_ppl.validation.subject import Box, Values, base_distribution, boxed, parts_of
from grl_ppl.validation.variates import Rng, Shape

DRAWS, UNCOMPILED_DRAWS = 20_000, 8_000

type Labels = Mapping[str, Sequence[str]]


def log_claimed(laws: Box, values: Values) -> Array:
    """The claimed log density, which is -inf outside the claimed support."""
    return sum(
        jnp.where(law.support(values[name]).all(), law.log_prob(values[name]).sum(), -jnp.inf)
        for name, law in laws.content.items()
    )


def draw_claimed(laws: Box, key: Array) -> Values:
    """A draw of every site."""
    sites = zip(sorted(laws.content), jax.random.split(key, len(laws.content)), strict=True)
    return {name: laws.content[name].sample(own).astype(float) for name, own in sites}


def _is_mixture(law: Any) -> bool:
    if isinstance(law, DirichletMixture):
        return len(law.mixture.concentration) > 1
    return isinstance(law, dist.MixtureSameFamily | dist.MixtureGeneral)


@jax.jit
def _responsibilities(laws: Box, values: Values) -> Values:
    def of(law: Any, value: Array) -> Array:
        terms = law.component_log_probs(value)
        return jax.nn.softmax(terms.T if isinstance(law, DirichletMixture) else terms)

    return {
        name: jax.lax.map(partial(of, base_distribution(law)), values[name], batch_size=100)
        for name, law in laws.content.items()
        if _is_mixture(base_distribution(law))
    }


def _mixtures(claim: Claim) -> Box | None:
    """The distributions for compiled code, if they are independent NumPyro ones with a mixture."""
    laws = {name: law.given for name, law in claim.laws.items() if isinstance(law, NumPyroLaw)}
    whole = isinstance(claim, Independent) and len(laws) == len(claim.model.sites)
    if not whole or not any(_is_mixture(part) for law in laws.values() for part in parts_of(law)):
        return None
    return boxed(laws, lambda box: jax.eval_shape(draw_claimed, box, jax.random.key(0)))[0]


def _chart(support: Any, shape: Shape, draws: Floats | None) -> tuple[Chart, bool]:
    if draws is None:
        free = biject_to(support).inverse_shape(shape)
        return StandardChart(support, np.zeros(free), np.ones(free)), True
    return chart_for(dist.ImproperUniform(support, (), shape), draws)


@dataclass(frozen=True)
class Drawn:
    """Independent draws of a claim, and coordinates for NUTS at every continuous site."""

    claim: Claim
    draws: dict[str, Floats]
    charts: dict[str, Chart]
    representable: bool
    """Whether floats can represent the claim, so that a disagreement is the claim's fault."""
    mixtures: Box | None
    """If chains could stick in one mode."""
    moments: Moments
    labels: Labels
    marginals: bool
    """Whether the claim is silent on how its units depend on one another."""

    @classmethod
    def of(
        cls,
        claim: Claim,
        rng: Rng,
        labels: Labels,
        others: Values | None = None,
        *,
        marginals: bool = False,
    ) -> Self:
        """`others` are any draws of the posterior, for the charts of unclaimed sites."""
        slow = claim.has_own_sampler or (isinstance(claim, Guide) and not claim.guide.traceable)
        with progress("Drawing from the claim"):
            draws = claim.draw(UNCOMPILED_DRAWS if slow else DRAWS, rng)
        model, known = claim.model, (others or {}) | draws
        own = {s: law.given for s, law in claim.laws.items() if isinstance(law, NumPyroLaw)}
        found = {
            site: chart_for(own[site], draws[site])
            if site in own and isinstance(claim, Independent)
            else _chart(model.supports[site], shape, known.get(site))
            for site, shape in model.sites.items()
            if site not in model.discrete
        }
        charts = {site: chart for site, (chart, _) in found.items()}
        representable = all(found[site][1] for site in draws if site in found)
        mixtures, moments = _mixtures(claim), claim.moments()
        return cls(claim, draws, charts, representable, mixtures, moments, labels, marginals)

    def over_the_whole_support(self) -> Self:
        """For an approximation, whose support need not be the posterior's."""
        model, charts = self.claim.model, {}
        for site, shape in model.sites.items():
            support, draws = model.supports[site], self.draws.get(site)
            if draws is not None:
                draws = draws[np.reshape(support(draws), (len(draws), -1)).all(1)]
            charts[site] = _chart(
                support, shape, draws if draws is not None and len(draws) > 100 else None
            )[0]
        return replace(self, charts=charts)

    def names(self, site: str) -> list[str]:
        """A label for each scalar of a site."""
        shape = self.draws[site].shape[1:]
        return list(self.labels.get(site) or (indexed(site, at) for at in np.ndindex(shape)))

    def responsibilities(self, values: Values) -> Iterator[tuple[str, str, Floats]]:
        """For each claimed component: its site, its label, and its share (n,) of each value."""
        if self.mixtures is None:
            return
        for site, shares in _responsibilities(self.mixtures, values).items():
            shares, law = np.asarray(shares), base_distribution(self.mixtures.content[site])
            used = np.ones(shares.shape[1:], dtype=bool)
            if isinstance(law, DirichletMixture):
                used = np.isfinite(law.mixture.log_weight.T)
            for *at, component in np.argwhere(used & (used.sum(-1, keepdims=True) > 1)).tolist():
                place = f"block {at[0]}" if isinstance(law, DirichletMixture) else None
                label = f"{place or indexed(site, at)}, component {component}"
                yield site, label, np.moveaxis(shares, 0, -1)[*at, component]
