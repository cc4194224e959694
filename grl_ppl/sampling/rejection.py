"""Independent draws from the tilted prior P̄(θ) · w(θ), by rejection from the priors."""

import jax
import numpy as np

from grl_ppl.model.joint import Model
from grl_ppl.model.priors.own import prior_worlds
from grl_ppl.model.problem import Problem
from grl_ppl.model.world import World

MOST_NUMBERS = 10**8
"""In all the proposals."""


def prior_by_rejection(
    problem: Problem, model: Model, rng: np.random.Generator, count: int
) -> World | None:
    """(count,) worlds, or None if too few proposals would be accepted.

    A tilt with no bound in closed form takes twice the largest weight seen.
    """
    if problem.own_prior and problem.own_prior.observes:
        return None
    if not model.tilt:
        return model.with_drawn_sites(prior_worlds(problem, rng, count), rng)
    bounds = [factor.log_bound() for factor in model.tilt]
    width = max(len(problem.prior) + len(problem.reward_labels), 1)
    size, scores, log_weights = max(min(2**21 // width, 8 * count), 1), np.zeros(0), np.zeros(0)
    parts = []
    while True:
        worlds = model.with_drawn_sites(prior_worlds(problem, rng, size), rng)
        log_weights = np.append(log_weights, new := model.log_tilt(worlds))
        bound = log_weights.max() + np.log(2) if None in bounds else sum(filter(None, bounds))
        if (
            not count * max(width, 50 * (None in bounds))
            <= MOST_NUMBERS * np.exp(log_weights - bound).mean()
        ):
            return None
        new = new + rng.standard_exponential(size)
        scores = np.append(scores, new[taken := new > bound])
        parts.append([a[taken] for a in jax.tree.leaves((worlds.logs, worlds.sites))])
        if len(kept := np.flatnonzero(scores > bound)[:count]) == count:
            leaves = (np.concatenate(each)[kept] for each in zip(*parts, strict=True))
            logs, sites = jax.tree.unflatten(
                jax.tree.structure((worlds.logs, worlds.sites)), leaves
            )
            return World(worlds.process, np.exp(logs), sites, logs)
