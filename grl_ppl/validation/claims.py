"""What a closed form claims: independent sites, a NumPyro guide, or one joint density."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from grl_ppl.arrays import Floats
from grl_ppl.errors import InputError, listing
from grl_ppl.validation.arguments import Arguments, called_like
from grl_ppl.validation.laws import (
    Density,
    Law,
    NumPyroLaw,
    OwnLaw,
    as_law,
    is_distribution,
    unit_log_probs,
)
from grl_ppl.validation.online import as_online
from grl_ppl.validation.program import Program, in_chunks
from grl_ppl.validation.subject import (
    Box,
    Subject,
    Values,
    count,
    in_64_bits,
    quick_jit,
    stacked,
    take,
)
from grl_ppl.validation.variates import Rng

type Moments = dict[str, tuple[Floats, Floats]]


class ImproperError(Exception):
    """The claim is no probability distribution. That is a verdict on it, and not bad input."""


@dataclass(frozen=True, eq=False)
class Claim(ABC):
    """A distribution over some or all of a model's latent sites."""

    model: Program
    laws: dict[str, Law]
    """Of each site. In a guide, they are those given one draw of the earlier sites."""

    @property
    def sites(self) -> list[str]:
        """In the order in which they are drawn."""
        return list(self.laws or self.model.sites)

    @property
    def has_own_sampler(self) -> bool:
        """If so, its draws need not follow its density, and that need not be normalised."""
        return any(isinstance(law, OwnLaw) for law in self.laws.values())

    @property
    def single_precision(self) -> bool:
        """Whether it holds any float32 numbers."""
        return any(law.single_precision for law in self.laws.values())

    def draw(self, n: int, rng: Rng, given: Values | None = None) -> Values:
        """Independent draws, each with its own of the `given` values of some sites."""
        drawn = self._draw(n, rng, given or {})
        for name in set(self.model.discrete) & set(drawn):
            if np.any(drawn[name] % 1):
                raise InputError(f"closed_form: {name!r} is discrete in the model. Make it so too.")
        return self.model.typed(drawn)

    @abstractmethod
    def _draw(self, n: int, rng: Rng, given: Values) -> Values: ...

    @abstractmethod
    def log_densities(self, points: Values) -> Values:
        """(n, *batch_shape) for each site."""

    def log_density(self, points: Values) -> Floats:
        """The log density of each point."""
        return total(self.log_densities(points))

    def laws_at(self, point: Values) -> dict[str, Law]:
        """The law of each site, given this point's values of the earlier sites."""
        return self.laws

    def moments(self) -> Moments:
        """The means and variances of the sites for which formulas give them."""
        return {name: both for name, law in self.laws.items() if (both := law.moments())}


def total(terms: Values) -> Floats:
    """The sum for each point."""
    with np.errstate(invalid="ignore"):
        return np.asarray(sum(term.reshape(len(term), -1).sum(1) for term in terms.values()))


class Independent(Claim):
    """A law for each site."""

    def _draw(self, n: int, rng: Rng, given: Values) -> Values:
        return {s: given[s] if s in given else law.draw(n, rng) for s, law in self.laws.items()}

    def log_densities(self, points: Values) -> Values:
        """(n, *batch_shape) for each site."""
        return {name: law.log_density(points[name]) for name, law in self.laws.items()}


@partial(quick_jit, static_argnums=0)
def _guide_terms(subject: Subject, data: Box, points: Values) -> Values:
    def at(values: Values) -> Values:
        trace = subject.trace(data, values)[1]
        return {name: unit_log_probs(trace[name]["fn"], values[name]) for name in values}

    terms: Values = jax.lax.map(at, points)
    return terms


@dataclass(frozen=True, eq=False)
class Guide(Claim):
    """A NumPyro function that samples each site given the earlier ones."""

    guide: Program

    @property
    def single_precision(self) -> bool:
        """Whether it holds any float32 numbers."""
        return self.guide.single_precision

    def _draw(self, n: int, rng: Rng, given: Values) -> Values:
        return self.guide.draw(n, rng, given)

    def laws_at(self, point: Values) -> dict[str, Law]:
        """The law of each site, given this point's values of the earlier sites."""
        trace = self.guide.run(np.random.default_rng(0), point)
        return {name: NumPyroLaw(trace[name]["fn"], law.shape) for name, law in self.laws.items()}

    def log_densities(self, points: Values) -> Values:
        """(n, *batch_shape) for each site."""
        points = {name: points[name] for name in self.laws}
        if self.guide.traceable:
            data, subject = self.guide.compiled
            return dict(in_chunks(partial(_guide_terms, subject, data), points))
        return stacked([self._terms(take(points, i)) for i in range(count(points))])

    def _terms(self, point: Values) -> Values:
        with suppress(ValueError, ArithmeticError):  # A far point can break its linear algebra.
            laws = self.laws_at(point)
            return {name: law.log_density(point[name][None])[0] for name, law in laws.items()}
        return {name: np.full(law.batch_shape, np.nan) for name, law in self.laws.items()}

    def moments(self) -> Moments:
        """Only the first site's law is its marginal, and not if a loop draws its entries."""
        first, loops = self.sites[0], self.guide.worth_compiling(1)
        return {first: both} if not loops and (both := self.laws[first].moments()) else {}


@dataclass(frozen=True, eq=False)
class Joint(Claim):
    """A `Density` over dicts of all the sites."""

    density: Density

    @property
    def has_own_sampler(self) -> bool:
        """Always."""
        return True

    def _draw(self, n: int, rng: Rng, given: Values) -> Values:
        return stacked([self.density.sample(rng) for _ in range(n)])

    def log_densities(self, points: Values) -> Values:
        """One term for all the sites."""
        return {"": np.array([self.density.at(take(points, i)) for i in range(count(points))])}


def _require_sites(model: Program, names: Collection[str] | None, *, some: bool) -> None:
    if names and set(names) <= set(model.sites) and (some or len(names) == len(model.sites)):
        return
    got = "no dict" if names is None else listing(list(map(repr, names))) or "an empty dict"
    subset = names and set(names) < set(model.sites)
    raise InputError(
        f"closed_form: it returned {got}. Return a dict with a distribution for "
        f"{'some' if some else 'each'} of the model's latent sites: "
        f"{listing(list(map(repr, model.sites)))}."
        + " For a claim about some sites only, give marginals=True."
        * bool(subset)
    )


def _as_guide(model: Program, guide: Program) -> Guide:
    if set(guide.sites) < set(model.sites):
        missing = listing([repr(site) for site in model.sites if site not in guide.sites])
        raise InputError(
            f"closed_form: the guide does not sample {missing}. Add that, or return a dict of "
            "distributions and give marginals=True."
        )
    _require_sites(model, guide.sites, some=False)
    if guide.observed:
        name = next(iter(guide.observed))
        raise InputError(f"closed_form: a guide cannot observe, as it does {name!r}. Remove that.")
    trace = guide.run(np.random.default_rng(0))
    laws = {name: as_law(name, trace[name]["fn"], model.sites[name]) for name in guide.sites}
    return Guide(model, laws, guide)


def _as_claim(model: Program, returned: Any, *, some: bool) -> Claim:
    if isinstance(returned, Density):
        drawn = returned.sample(np.random.default_rng(0))
        if isinstance(drawn, Mapping):
            _require_sites(model, drawn, some=False)
            for name, shape in model.sites.items():
                as_law(name, Density(np.sum, lambda _, v=drawn[name]: v), shape)  # type: ignore[misc]
            return Joint(model, {}, returned)
    if is_distribution(returned) and len(model.sites) == 1:
        returned = dict.fromkeys(model.sites, returned)
    _require_sites(model, returned if isinstance(returned, Mapping) else None, some=some)
    return Independent(model, {n: as_law(n, d, model.sites[n]) for n, d in returned.items()})


def claim_of(model: Program, function: Callable[[Any], Any], *, some: bool = False) -> Claim:
    """Call a function of the model's data, which returns a claim or is a guide."""
    guide = Program(function, model.data)
    try:
        returned = function(in_64_bits(model.data))  # A copy, which it may change.
    except Exception as error:
        if "distribution got invalid" in str(error):
            raise ImproperError(error) from error
        sampled = False  # Outside a handler, a guide fails for want of a random key.
        with suppress(Exception):
            sampled = bool(guide.sites)
        if not sampled:
            raise
        claim: Claim = _as_guide(model, guide)
    else:
        claim = _as_claim(model, returned, some=some)
    for name, law in claim.laws.items():
        if fault := law.fault():
            raise ImproperError(f"{name}: {fault}")
    return claim


def claimed_evidence(model: Program, log_evidence: Callable[..., float]) -> float:
    """What a function gives as the log probability of the model's data."""
    claimed = called_like(model, log_evidence, "log_evidence")(model.data)
    if np.size(claimed) != 1 or claimed is None:
        raise InputError(f"log_evidence: it returned {claimed!r:.60}. Return one number.")
    return float(np.sum(claimed))


def read_claim(
    model: Program,
    closed_form: Any,
    some: bool,
    columns: list[Any] | None = None,
    cuts: Sequence[int] = (),
) -> Claim:
    """The claim of a function, a guide or an object with `.update`, on the model's data.

    It may be about `some` of the sites. `columns` and `cuts` are as for `Arguments` and `Online`.
    """
    if online := as_online(closed_form):
        return claim_of(
            model, lambda _: online.claim(Arguments.of(model, columns), cuts), some=some
        )
    return claim_of(model, called_like(model, closed_form, "closed_form"), some=some)
