"""The exact posterior as a labelled DataTree, ready for ArviZ."""

import math
import warnings
from typing import Any

import numpy as np
import xarray as xr

from grl_ppl.arrays import generator, in_float64
from grl_ppl.errors import whole_number
from grl_ppl.model.counts import CountsLike, as_counts
from grl_ppl.model.factors.opinions import PerState, draw_policies
from grl_ppl.model.problem import Problem
from grl_ppl.sampling.draws import Draws, draw, pooled
from grl_ppl.sampling.health import ATTEMPTS
from grl_ppl.sampling.samplers import Method

MOST_SPACING = 30


@in_float64
def sample(
    problem: Problem,
    counts: CountsLike = None,
    method: Method = "auto",
    chains: int = 4,
    draws: int = 1000,
    seed: int = 0,
) -> xr.DataTree:
    """Draw from the exact posterior, expert included. With no counts, that is the prior.

    `method="auto"` picks the fastest exact sampler, and `"nuts"` is NUTS in log space. The group
    `posterior` holds `theta` (parameter), `value` (state), and `q` and `pi` (state, action), each
    after (chain, draw); and `reward` (reward_parameter) and `scale`, if they are unknown.
    Chains that diverge or mix slowly are run again, with shorter steps or thinned; it warns if
    they are still not healthy.
    """
    chains, draws = whole_number("chains", chains, 1), whole_number("draws", draws, 1)
    rng, seen = generator(seed, "sample"), as_counts(problem, counts)
    diverged, spacing = 0, 1
    for _ in range(ATTEMPTS):
        options = {"attempt": diverged, "spacing": spacing}
        result = draw(
            seen, rng, chains=chains, draws=draws, method=method, coupling=None, **options
        )
        health = result.quick_health
        if health.divergences:
            diverged += 1
        elif health.faults and health.ess < health.draws / 10 and spacing < MOST_SPACING:
            # Rows can change often while a chain stays with one policy, as with a wrong expert.
            spacing = min(spacing * math.ceil(health.draws / health.ess / 3), MOST_SPACING)
        else:
            break
    if result.sample.sampler != "direct" and health.faults:
        warnings.warn(f"Do not rely on these draws: {'; '.join(health.faults)}.", stacklevel=3)
    return as_tree(result, seed)


def as_tree(draws: Draws, seed: int) -> xr.DataTree:
    """Label the draws, and add the values and the expert's policy that go with them."""
    problem, coupling = draws.problem, draws.coupling
    chains, length = draws.theta.shape[:2]
    coords: dict[str, Any] = {
        "chain": np.arange(chains),
        "draw": np.arange(length),
        "parameter": np.array(problem.labels, dtype=str),
        "reward_parameter": np.array(problem.reward_labels, dtype=str),
        "state": list(problem.states),
        "action": list(problem.actions),
    }
    each = "chain", "draw"
    posterior: dict[str, Any] = {"theta": ((*each, "parameter"), draws.theta)}
    constants: dict[str, Any] = {"prior": (("parameter",), problem.prior)}
    if problem.unknown_rewards:
        posterior["reward"] = (*each, "reward_parameter"), draws.rho
    if draws.sample.scale is not None:
        posterior["scale"] = each, draws.sample.scale
    if problem.discount is not None:
        posterior["value"] = (*each, "state"), np.where(problem.traps, -np.inf, draws.optimum.value)
    if coupling is not None:
        q, pi = draws.optimum.q, draws.sample.pi
        if isinstance(coupling, PerState):
            pi = draw_policies(generator(seed, "pi"), problem, coupling, pooled(q)).reshape(q.shape)
        otherwise = np.where(problem.trapping, -np.inf, np.nan)
        posterior["q"] = (*each, "state", "action"), np.where(problem.available, q, otherwise)
        posterior["pi"] = (*each, "state", "action"), pi
        constants["opinions"] = ("state", "action"), problem.opinions
        constants["temperature"] = ("state",)[: np.ndim(coupling.temperature)], coupling.temperature
    stats = draws.sample.stats or {"diverging": np.zeros((chains, length), dtype=bool)}
    groups = {
        "posterior": posterior,
        "sample_stats": {name: (each, values) for name, values in stats.items()},
        "observed_data": {"counts": (("parameter",), draws.counts.by_parameter)},
        "constant_data": constants,
    }
    if draws.sample.logs is not None:
        groups["unconstrained_posterior"] = {"log_theta": ((*each, "parameter"), draws.sample.logs)}
    attrs = {
        "problem": problem.name,
        "coupling": problem.coupling,
        "sampler": draws.sample.sampler,
        "seed": str(seed),
    }

    def dataset(variables: dict[str, Any]) -> xr.Dataset:
        dims = {dim: coords[dim] for names, _ in variables.values() for dim in names}
        return xr.Dataset(variables, dims, attrs)

    return xr.DataTree.from_dict({name: dataset(variables) for name, variables in groups.items()})
