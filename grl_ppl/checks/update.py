"""The update check: is `belief.update(counts)` the posterior of `belief`?"""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
import numpyro

from grl_ppl.arrays import STATIC, Array, Floats, Ints, generator
from grl_ppl.beliefs.belief import Belief
from grl_ppl.beliefs.chart import RowChart
from grl_ppl.beliefs.distribution import DirichletMixture
from grl_ppl.beliefs.joint import JointBelief, choices
from grl_ppl.beliefs.mixture import Mixture
from grl_ppl.checks.validation.identity import Identity
from grl_ppl.checks.validation.validate import Validation, validate_update
from grl_ppl.mdp.layout import KNOWN
from grl_ppl.problem.counts import CountsLike, as_counts

MOST_PARAMETERS = 400
"""Blocks are independent, so in a larger belief a random sample of them is checked."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class _Data:
    prior: DirichletMixture
    parameter: Array
    """(E,) as in the layout."""
    log_known: Array
    count: Array
    site: str = field(metadata=STATIC)


def _model(data: _Data) -> None:
    """The likelihood is summed over transitions, with none of the update's code."""
    logs = numpyro.sample(data.site, data.prior)
    log_probability = jnp.where(data.parameter == KNOWN, data.log_known, logs[data.parameter])
    numpyro.factor("transitions", data.count @ log_probability)


def _over_logs(mixture: Mixture) -> DirichletMixture:
    chart = RowChart.of(mixture.rows, mixture.nearest_dirichlet(), in_logs=True)
    return DirichletMixture(mixture, chart)


def _unknowns(belief: Belief) -> tuple[str, Mixture, list[str]]:
    """The referee's site, the belief over it, and its labels. θ comes first."""
    problem = belief.problem
    if not isinstance(belief, JointBelief):
        return "log_theta", belief.mixture, problem.labels
    pi = [f"pi[{problem.describe(*pair)}]" for pair in np.argwhere(choices(problem))]
    return "log_theta_pi", belief.joint_mixture, problem.labels + pi


def _some_blocks(mixture: Mixture, seen: Floats, seed: int) -> Ints:
    """Blocks in random order, those with data first and oversized ones last, while they fit."""
    order = generator(seed, "blocks").permutation(mixture.blocks.count)
    unseen = mixture.blocks.sum(mixture.rows.sum(seen))[order] == 0
    sizes = mixture.blocks.sum(mixture.rows.sizes)
    order = order[np.lexsort((unseen, sizes[order] > MOST_PARAMETERS))]
    fits = sizes[order].cumsum() <= MOST_PARAMETERS
    return np.asarray(np.sort(order[: max(fits.sum(), 1)]))


def check_update(belief: Belief, counts: CountsLike, seed: int = 0) -> Validation:
    """Referee `belief.update(counts)` and `belief.log_evidence(counts)` with `validate_update`.

    A joint belief is refereed over θ and π together.
    """
    problem, mdp = belief.problem, belief.problem.mdp
    counts = as_counts(problem, counts)
    if not len(problem.prior):
        return Validation(Identity("pass", "Every row is known, so there is nothing to update."))
    site, mixture, labels = _unknowns(belief)
    blocks = _some_blocks(belief.mixture, counts.by_parameter, seed)
    before, kept = mixture.select(blocks)
    after, _ = _unknowns(belief.update(counts))[1].select(blocks)
    edges = (mdp.parameter == KNOWN) | np.isin(mdp.parameter, kept)
    parameter = np.where(mdp.parameter == KNOWN, KNOWN, np.searchsorted(kept, mdp.parameter))
    columns = parameter[edges], np.log(mdp.known[edges]), counts.by_edge[edges]
    result = validate_update(
        _model,
        lambda _: {site: _over_logs(after)},
        _Data(_over_logs(before), *columns, site),
        seed,
        log_evidence=lambda _: belief.log_evidence(replace(counts, by_edge=counts.by_edge * edges)),
        labels={site: [labels[i] for i in kept]},
    )
    if len(blocks) == belief.mixture.blocks.count:
        return result
    scope = f"Checked on {len(blocks)} of {belief.mixture.blocks.count} blocks, chosen at random."
    identity = replace(result.identity, message=f"{scope} {result.identity.message}")
    return replace(result, identity=identity)
