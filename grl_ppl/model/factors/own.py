"""Factors of the user's own: any JAX function of a world, which may sample NumPyro sites too."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpyro import handlers

from grl_ppl.arrays import (
    STATIC,
    Array,
    ByTerm,
    Floats,
    Index,
    Key,
    detached,
    generator,
    in_float64,
    jax_key,
)
from grl_ppl.errors import InputError, listing
from grl_ppl.model.counts import Counts
from grl_ppl.model.factor import Factor, Reads
from grl_ppl.model.knowledge import Code
from grl_ppl.model.priors.own import OwnPrior, prior_worlds
from grl_ppl.model.probing import probed, scattered
from grl_ppl.model.problem import Problem
from grl_ppl.model.tracing import as_code, log_probability, recorded
from grl_ppl.model.world import Process, World, in_each_world


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class OwnFactors(Factor):
    """All of a problem's, in the order in which they were added."""

    name, noun, source = "own", "a factor of your own", "user"

    codes: tuple[Code, ...] = field(metadata=STATIC)

    @classmethod
    def reads(cls, problem: Problem) -> Reads | None:
        """Nothing is known of them."""
        return "anything" if problem.knowledge.get(cls.name) else None

    @classmethod
    def of(cls, log: Counts) -> Self:
        """The problem's."""
        return cls(log.problem.knowledge[cls.name])

    def log_terms(self, world: World) -> ByTerm:
        """What each returns, summed. In one world, NumPyro sees their sites."""
        if world.batch:
            return world.each(self._in_a_batch)
        returned = [code(world) for code in self.codes]
        return jnp.stack([jnp.sum(jnp.asarray(0 if r is None else r, float)) for r in returned])

    def _in_a_batch(self, world: World) -> ByTerm:
        """A site that NumPyro saw from inside `vmap` would be shared by all the worlds."""
        for code in self.codes:
            if lacking := [name for name in code.sites if name not in world.sites]:
                raise InputError(
                    f"{code.name}: it cannot have sites of its own ({listing(lacking)}) in a plate "
                    "of worlds. Move them to your model, and apply it there to grl.world."
                )
        return self.replayed(world, jax.random.key(0))[0]

    def replayed(self, world: World, key: Key) -> tuple[ByTerm, dict[str, Array]]:
        """Outside any model: the terms with those of observed sites, and the sites' values."""
        with handlers.block(), handlers.trace() as trace:
            terms = handlers.substitute(handlers.seed(self.log_terms, key), world.sites)(world)
        observed = [site for site in trace.values() if site.get("is_observed")]
        total = sum((log_probability(site) for site in observed), 0.0)
        return jnp.append(terms, total), recorded(trace)

    def log_terms_on_host(self, worlds: World) -> ByTerm[Floats]:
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


def own_code(problem: Problem) -> list[Code]:
    """The user's functions in a problem."""
    return [c for c in (problem.own_prior, *problem.knowledge.get(OwnFactors.name, ())) if c]


def probes(problem: Problem) -> list[float]:
    """Those of all its code, end to end. Another order of the same factors changes nothing."""
    return [x for code in sorted(own_code(problem), key=lambda c: c.name) for x in code.probe]


def _require_terms(name: str, returned: Any, trace: Mapping[str, Any]) -> None:
    if returned is None:
        if not trace:
            raise InputError(f"{name}: it returns nothing and has no sites. Return its log terms.")
        return
    try:
        terms = jnp.asarray(returned)
    except TypeError, ValueError:
        raise InputError(
            f"{name}: it returns a {type(returned).__name__}. Return one array of log terms."
        ) from None
    if terms.dtype == bool:
        raise InputError(
            f"{name}: it returns True or False, which would count as log terms of 1 and 0. To say "
            "that x > 0, return jax.nn.log_sigmoid(x / width), with a small width."
        )


def _in_fixed_world(problem: Problem, code: Code, index: Index) -> ByTerm:
    sites = OwnPrior.of(problem).sample()[1] if problem.own_prior else {}
    if (rewards := problem.unknown_rewards) and "reward" not in sites:
        sites["reward"] = rewards.mean + rewards.std * scattered("", index, rewards.mean.shape) / 4
    theta = problem.rows.normalise(jnp.exp(scattered("theta", index, problem.prior.shape)))
    world = World(detached(Process.of(problem)), theta, sites)
    return OwnFactors((code,)).log_terms(world)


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
        own_code(problem),
        replace(one.map(lambda a: jnp.asarray(a[0])), process=detached(one.process)),
        require=partial(_require_terms, name),
    )
    code = replace(code, probe=probed(partial(_in_fixed_world, problem, code)))
    kept = (each for each in problem.knowledge.get(OwnFactors.name, ()) if each.name != name)
    return replace(problem, knowledge={**problem.knowledge, OwnFactors.name: (*kept, code)})
