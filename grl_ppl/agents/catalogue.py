"""The agents by name. Each is a function of a context, whose keyword arguments are its options."""

from collections.abc import Callable, Mapping
from functools import partial
from importlib import import_module

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm
from grl_ppl.errors import InputError
from grl_ppl.options import checked, one_of

MODULES = {
    "optimal": "baselines",
    "random": "baselines",
    "greedy": "greedy",
    "psrl": "psrl",
    "vpi": "vpi",
    "boss": "boss",
    "beb": "bonuses",
    "vbrb": "bonuses",
    "bolt": "bolt",
    "bayesian_q": "bayesian_q",
    "forward_search": "planners.forward_search",
    "sparse_sampling": "planners.sparse_sampling",
    "hmdp": "planners.hmdp",
    "bfs3": "planners.bfs3",
    "branch_and_bound": "planners.branch_and_bound",
    "bamcp": "planners.bamcp",
    "beetle": "planners.beetle",
    "controller": "planners.controller",
    "joint_mixture": "planners.joint_mixture",
    "bayes_risk": "bayes_risk",
    "gpsarsa": "gpsarsa",
    "actor_critic": "actor_critic",
}


def _parsed(spec: object) -> tuple[str, dict[str, object]]:
    if not isinstance(spec, str):
        raise InputError(f"agent is {spec!r:.60}. Give a name, such as 'psrl' or 'beb:beta=0.5'.")
    name, _, listed = spec.partition(":")
    options: dict[str, object] = {}
    for item in filter(str.strip, listed.split(",")):
        key, equals, value = (part.strip() for part in item.partition("="))
        if not equals or key in options:
            raise InputError(f"{spec}: give each option once, as in beb:beta=0.5,period=2.")
        options[key] = value
    return name.strip(), options


def recipe(spec: str, more: Mapping[str, object] = {}) -> Callable[[Context], Algorithm]:
    """Check `name:option=value,…` and any more options now; the agent is built later."""
    name, options = _parsed(spec)
    module = import_module(f"grl_ppl.agents.{MODULES[one_of('agent', name, MODULES)]}")
    build = getattr(module, name)
    try:
        return partial(build, **checked(build, {**options, **more}))
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
