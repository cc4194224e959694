"""From a problem to a closed-form belief."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, get_args

from grl_ppl.arrays import generator, in_float64
from grl_ppl.beliefs.belief import Belief
from grl_ppl.beliefs.fitting.constrained import Settings, joint_belief, marginal_belief
from grl_ppl.beliefs.fitting.em import fit_em
from grl_ppl.errors import InputError, unknown
from grl_ppl.model.counts import Counts, CountsLike, as_counts
from grl_ppl.model.problem import Problem
from grl_ppl.sampling.draws import LEAST_DRAWS, affordable, draw, draw_until_healthy, pooled
from grl_ppl.sampling.health import Health

FitMethod = Literal["em", "marginal", "joint"]

DRAWS, DRAWS_BY_NUTS, DRAWS_WHEN_HUGE = 5000, 1500, 60
"""In each of four chains."""

OPTIONS = {
    "em": (),
    "marginal": ("models", "policies", "temperature", "threshold", "force"),
    "joint": ("models", "policies", "threshold", "force"),
}


@in_float64
def fit(
    problem: Problem,
    counts: CountsLike = None,
    method: FitMethod = "em",
    seed: int = 0,
    *,
    models: int | None = None,
    policies: int | None = None,
    temperature: float | None = None,
    threshold: float | None = None,
    force: bool | None = None,
) -> Belief:
    """A Dirichlet mixture for θ after `counts`, and a belief about any unknown rewards.

    With no opinions, statements or choices it is the conjugate posterior, and nothing is sampled.
    Warns if the chains that it was fitted to are not healthy.

    Args:
        problem: the priors and the expert.
        counts: the transitions seen, if any.
        method: `em` comes close to the exact posterior. `marginal` and `joint` are the thesis's
            constructions, for small problems: each is built from the priors and then updated by
            the counts. `joint` gives a `JointBelief`. The options below are for these two.
        seed: the same seed gives the same result.
        models: K, the number of sampled transition models; 100.
        policies: K', the number of sampled policies; 100.
        temperature: t, for `marginal`; 500, whatever the problem's own temperature.
        threshold: the least fall in the residual for which basis functions are added; 1e-4.
        force: build the belief even from too few samples for it to mean anything.
    """
    values = models, policies, temperature, threshold, force
    named = zip(OPTIONS["marginal"], values, strict=True)
    options = {name: value for name, value in named if value is not None}
    belief, health = fit_with_health(as_counts(problem, counts), method, seed, options)
    if health and health.faults:
        warnings.warn(f"Do not rely on this belief: {'; '.join(health.faults)}.", stacklevel=3)
    return belief


def fit_with_health(
    counts: Counts, method: FitMethod, seed: int, options: Mapping[str, Any] | None = None
) -> tuple[Belief, Health | None]:
    """The belief, and the health of the chains behind it if it was judged."""
    if method not in get_args(FitMethod):
        raise InputError(f"method: {unknown('method', str(method), get_args(FitMethod))}")
    for name in options or ():
        if name not in OPTIONS[method]:
            raise InputError(f"{name}: the method {method!r} has no such option. Leave it out.")
    problem, settings = counts.problem, Settings(**options or {})
    rng, conjugate = generator(seed, "fit"), Belief.conjugate(counts)
    if method != "em" and (beyond := problem.beyond_the_thesis):
        raise InputError(f"method: {method!r} cannot take {beyond} into account. Use 'em'.")
    if method == "joint":
        return joint_belief(problem, rng, settings).update(counts), None
    if problem.is_conjugate:
        return conjugate, None
    if method == "marginal":
        return marginal_belief(problem, rng, settings).update(counts), None
    if affordable(problem, DRAWS) > LEAST_DRAWS:
        by_nuts = problem.has_choices or (problem.unknown_rewards and problem.values_tilt)
        draws = draw_until_healthy(counts, rng, draws=DRAWS_BY_NUTS if by_nuts else DRAWS)
        health = draws.health
    else:  # Healthy chains would take many times as long, and still be too short for a close fit.
        draws, health = draw(counts, rng, chains=4, draws=DRAWS_WHEN_HUGE), None
    mixture = replace(conjugate.settled, concentration=conjugate.mixture.nearest_dirichlet()[None])
    if len(problem.prior):
        mixture = fit_em(mixture, pooled(draws.log_theta))
    rewards = conjugate.rewards and conjugate.rewards.matched(pooled(draws.rho))
    return Belief(mixture, counts, method, rewards=rewards), health
