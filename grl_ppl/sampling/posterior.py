"""Sampling the exact posterior."""

import warnings
from functools import partial

import xarray as xr

from grl_ppl.arrays import generator, in_float64
from grl_ppl.errors import whole_number
from grl_ppl.model.counts import CountsLike, as_counts
from grl_ppl.model.problem import Problem
from grl_ppl.sampling.exact import draw_until_healthy
from grl_ppl.sampling.samplers import Method
from grl_ppl.sampling.tree import as_tree, with_arviz_groups


@in_float64
def sample(
    problem: Problem,
    counts: CountsLike = None,
    method: Method = "auto",
    chains: int = 4,
    draws: int = 1000,
    seed: int = 0,
    *,
    groups: bool = False,
) -> xr.DataTree:
    """Draw from the exact posterior, expert included. With no counts, that is the prior.

    `method="auto"` picks the fastest exact sampler, and `"nuts"` is NUTS in log space. The group
    `posterior` holds `theta` (parameter), `value` (state), and `q` and `pi` (state, action), each
    after (chain, draw); and `reward` (reward_parameter) and `scale`, if they are unknown; and the
    sites of your own prior and factors. `groups` adds what ArviZ needs to compare the posterior
    with the prior and the log.

    Chains that diverge or mix slowly are run again, with shorter steps or thinned; it warns if
    they are still not healthy.
    """
    chains, draws = whole_number("chains", chains, 1), whole_number("draws", draws, 1)
    rng, seen = generator(seed, "sample"), as_counts(problem, counts)
    draw = partial(
        draw_until_healthy, rng=rng, draws=draws, chains=chains, method=method, exactly=True
    )
    found = draw(seen)
    if found.sampler != "direct" and (faults := found.quick_health.faults):
        warnings.warn(f"Do not rely on these draws: {'; '.join(faults)}.", stacklevel=3)
    if not groups:
        return as_tree(found, seed)
    prior = draw(as_counts(problem, None))
    return with_arviz_groups(as_tree(found, seed), found, prior, seed)
