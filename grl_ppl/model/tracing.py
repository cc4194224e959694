"""The NumPyro sites of a model, or of a function of the user's."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
from numpyro import handlers

from grl_ppl.arrays import Array
from grl_ppl.errors import InputError
from grl_ppl.model.knowledge import Code
from grl_ppl.model.problem import Problem

RESERVED = {"theta", "log_theta", "pi", "q", "value", "reward", "counts"}
RESERVED |= {"chain", "draw", "parameter", "reward_parameter", "state", "action"}
"""The names of our own sites, and of the posterior's axes."""


def is_latent(site: Mapping[str, Any]) -> bool:
    """Whether a sampler has to draw it."""
    return bool(site["type"] == "sample" and not site["is_observed"])


def recorded(trace: Mapping[str, Any]) -> dict[str, Array]:
    """The values that a posterior reports."""
    return {
        name: site["value"]
        for name, site in trace.items()
        if site["type"] == "deterministic" or (is_latent(site) and not site["infer"].get("hidden"))
    }


def log_probability(site: Mapping[str, Any]) -> Array:
    """Of a sample site's value, summed."""
    scale = 1 if site["scale"] is None else site["scale"]
    return (scale * site["fn"].log_prob(site["value"])).sum()


def as_code(what: str, function: Callable[..., Any], problem: Problem, *arguments: Any) -> Code:
    """Run it once, and refuse the sites that the samplers or the posterior could not take."""
    with handlers.block():
        try:
            trace = handlers.trace(handlers.seed(function, jax.random.key(0))).get_trace(*arguments)
        except NotImplementedError:
            raise InputError(
                f"{what}: a site cannot be drawn from. Give it a proper prior."
            ) from None
    codes = [problem.own_prior, *problem.knowledge.get("own", ())]
    taken = RESERVED.union(*(code.sites for code in codes if code and code.name != what))
    for name, site in trace.items():
        if site["type"] != "plate" and (name in taken or (name == "scale" and problem.choices)):
            raise InputError(f"{what}: the name {name!r} is taken. Give this site another.")
        if is_latent(site) and site["fn"].support.is_discrete:
            raise InputError(
                f"{what}: the site {name!r} is discrete, which NUTS cannot sample. Sum it out."
            )
    observes = any(site["type"] == "sample" and site["is_observed"] for site in trace.values())
    return Code(what, function, tuple(recorded(trace)), observes)
