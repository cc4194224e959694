"""From a problem to a closed-form belief."""

import warnings
from typing import Literal, get_args

from grl_ppl.arrays import generator, in_float64
from grl_ppl.beliefs.belief import Belief
from grl_ppl.errors import InputError, unknown
from grl_ppl.fitting.em import fit_em
from grl_ppl.problem.counts import Counts, CountsLike, as_counts
from grl_ppl.problem.problem import Problem
from grl_ppl.sampling.draws import draw_until_healthy, pooled
from grl_ppl.sampling.health import Health

FitMethod = Literal["em"]

DRAWS = 5000
"""In each of four chains."""


@in_float64
def fit(
    problem: Problem, counts: CountsLike = None, method: FitMethod = "em", seed: int = 0
) -> Belief:
    """A Dirichlet mixture close to the exact posterior after `counts`, expert included.

    With no expert it is the conjugate Dirichlet, exactly, and nothing is sampled. Warns if the
    chains that it was fitted to are not healthy.
    """
    belief, health = fit_with_health(as_counts(problem, counts), method, seed)
    if health and health.faults:
        warnings.warn(f"Do not rely on this belief: {'; '.join(health.faults)}.", stacklevel=3)
    return belief


def fit_with_health(counts: Counts, method: FitMethod, seed: int) -> tuple[Belief, Health | None]:
    """The belief, and the health of the chains behind it if there were any."""
    if method not in get_args(FitMethod):
        raise InputError(f"method: {unknown('method', str(method), get_args(FitMethod))}")
    rng, conjugate = generator(seed, "fit"), Belief.conjugate(counts)
    if counts.problem.is_conjugate:
        return conjugate, None
    draws = draw_until_healthy(counts, rng, draws=DRAWS)
    return Belief(fit_em(conjugate.mixture, pooled(draws.log_theta)), counts, method), draws.health
