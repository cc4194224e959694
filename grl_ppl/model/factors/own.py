"""Factors of the user's own: any JAX function of a world, which may sample NumPyro sites too."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from grl_ppl.arrays import STATIC, Array, Floats, detached, generator, in_float64, jax_key
from grl_ppl.errors import InputError
from grl_ppl.model.counts import Counts
from grl_ppl.model.factor import Factor, Reads
from grl_ppl.model.knowledge import Code
from grl_ppl.model.priors.own import prior_worlds
from grl_ppl.model.problem import Problem
from grl_ppl.model.tracing import as_code, log_probability, recorded
from grl_ppl.model.world import World, in_each_world


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class OwnFactors(Factor):
    """All of a problem's, in the order in which they were added."""

    name, noun, source, takes_batches = "own", "a factor of your own", "user", False

    codes: tuple[Code, ...] = field(metadata=STATIC)

    @classmethod
    def reads(cls, problem: Problem) -> Reads | None:
        """Nothing is known of them."""
        return "anything" if problem.knowledge.get(cls.name) else None

    @classmethod
    def of(cls, log: Counts) -> Self:
        """The problem's."""
        return cls(log.problem.knowledge[cls.name])

    def log_terms(self, world: World) -> Array:
        """(factors,) what each returns, summed. NumPyro sees their sites as they run."""
        returned = [code(world) for code in self.codes]
        return jnp.stack([jnp.sum(jnp.asarray(0 if r is None else r, float)) for r in returned])

    def replayed(self, world: World, key: Array) -> tuple[Array, dict[str, Array]]:
        """Outside any model: the terms with those of observed sites, and the sites' values."""
        with handlers.block(), handlers.trace() as trace:
            terms = handlers.substitute(handlers.seed(self.log_terms, key), world.sites)(world)
        observed = [site for site in trace.values() if site.get("is_observed")]
        total = sum((log_probability(site) for site in observed), 0.0)
        return jnp.append(terms, total), recorded(trace)

    def log_terms_on_host(self, worlds: World) -> Floats:
        """For worlds that have every site."""
        keys = np.zeros((int(np.prod(worlds.batch)), 2), np.uint32)
        terms = in_each_world(OwnFactors.replayed, self, worlds, keys)[0]
        if np.isnan(terms).any():
            name = [*(code.name for code in self.codes), "a factor"][
                np.argwhere(np.isnan(terms))[0, -1]
            ]
            raise InputError(
                f"{name}: its terms are NaN in some plausible worlds. Make them numbers."
            )
        return np.asarray(terms)

    def with_drawn_sites(self, worlds: World, rng: np.random.Generator) -> World:
        """By running them."""
        if all(name in worlds.sites for code in self.codes for name in code.sites):
            return worlds
        keys = np.array([jax_key(rng) for _ in worlds.theta])
        return worlds.with_sites(in_each_world(OwnFactors.replayed, self, worlds, keys)[1])


def own_code(problem: Problem) -> list[str]:
    """The names of the user's functions in a problem."""
    codes = problem.own_prior, *problem.knowledge.get(OwnFactors.name, ())
    return [code.name for code in codes if code]


@in_float64
def with_factor(problem: Problem, name: str, function: Callable[[World], Any]) -> Problem:
    """See `Problem.with_factor`."""
    if not (isinstance(name, str) and name and callable(function)):
        raise InputError("with_factor: give a name, and then a function of a world.")
    name, one = f"factor {name!r}", prior_worlds(problem, generator(0, "trial"), 1)
    code = as_code(
        name,
        function,
        problem,
        replace(one.map(lambda a: jnp.asarray(a[0])), process=detached(one.process)),
    )
    kept = (each for each in problem.knowledge.get(OwnFactors.name, ()) if each.name != name)
    return replace(problem, knowledge={**problem.knowledge, OwnFactors.name: (*kept, code)})
