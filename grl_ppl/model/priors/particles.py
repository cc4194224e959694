"""Draws of the components of a mixture that ambiguous observations have split too finely to list.

A particle is a component k and a way c of sharing the observations out among the outcomes. Given
the others', one set's share is Dirichlet-multinomial, which makes a Gibbs sampler. That alone moves
c by about √n a sweep. So θ is also drawn given c, moved by a difference of two other particles' θ
(ter Braak 2006, "A Markov chain Monte Carlo version of the genetic algorithm Differential
Evolution"), and c is drawn again. Such moves run along the ridges that the sets leave in θ.

An outcome with a tiny α and no share would never get one. So no α is below 1 at first, and as that
floor falls, the particles are weighted and resampled (sequential Monte Carlo).
"""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from grl_ppl.arrays import Bools, Floats, Ints, generator
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors import dirichlet
from grl_ppl.model.priors.mixture import Mixture

PARTICLES, SWEEPS, SWEEPS_PER_COMPONENT = 4096, 50, 10
MOVES = 3


def log_joint(part: Mixture, counts: Floats) -> Floats:
    """(M, K) each component's log weight, plus its log probability of each c (M, n)."""
    by_row = dirichlet.log_evidence(part.rows, part.concentration, counts[:, None])
    return np.asarray(part.log_weight[:, 0] + by_row.sum(-1))


def _evolved(
    rng: np.random.Generator, rows: Groups, alpha: Floats, theta: Floats, sets: Bools, seen: Floats
) -> Floats:
    """A Metropolis step of each particle's θ, row by row, on Dir(θ; α) · Π_sets (Σθ)^seen."""
    first, second = rng.integers(len(theta), size=(2, len(theta)))
    step = rng.random((len(theta), 1)) ** 2 * (theta[first] - theta[second])
    in_row = rows.index[sets.argmax(1), None] == np.arange(rows.count)
    with np.errstate(all="ignore"):  # A step out of the simplex gives NaN, and is refused.
        gain = rows.sum((alpha - 1) * np.log1p(np.where(step == 0, 0, step / theta)))
        gain += seen * np.log1p(step @ sets.T / (theta @ sets.T)) @ in_row
    taken = np.isfinite(gain) & (gain > -rng.standard_exponential(gain.shape))
    return np.where(rows.spread(taken), theta + step, theta)


def _share_out(
    rng: np.random.Generator, rows: Groups, alpha: Floats, given: Floats, sets: Bools, seen: Floats
) -> None:
    """One sweep, which changes each set's share, `given` (G, particles, n), in place."""
    if len(sets) > 1:
        theta = np.exp(dirichlet.log_draws(rng, rows, alpha + given.sum(0)))
        for _ in range(MOVES):
            theta = _evolved(rng, rows, alpha, theta, sets, seen)
        for own, outcomes, times in zip(given, sets, seen, strict=True) if given.any() else ():
            within = theta[:, outcomes]
            own[:, outcomes] = rng.multinomial(int(times), within / within.sum(1, keepdims=True))
    for own, outcomes, times in zip(given, sets, seen, strict=True):
        own[:] = 0
        one_row = Groups.of(np.zeros(outcomes.sum()))
        within = dirichlet.log_draws(rng, one_row, (alpha + given.sum(0))[:, outcomes])
        own[:, outcomes] = rng.multinomial(int(times), np.exp(within))


def _floors(least: float) -> Floats:
    """The floor in each sweep, given the least α."""
    falling = np.append(np.linspace(1, 0.1, 45), np.geomspace(0.1, min(least, 0.1), 45))
    return np.concatenate([np.ones(SWEEPS), falling[falling > least], np.zeros(SWEEPS // 2)])


def particles(part: Mixture, sets: Bools, seen: Floats) -> tuple[Ints, Floats]:
    """Draws of (k, c), for a mixture of one block after each of the sets (G, n) was `seen` (G,)."""
    rng, rows = generator(0, "ambiguity"), part.rows
    given, component = np.zeros((len(sets), PARTICLES, sets.shape[1])), np.zeros(PARTICLES, int)
    alpha = np.maximum(part.concentration[component], 1)
    for sweep, floor in enumerate(_floors(part.concentration.min())):
        eased = replace(part, concentration=np.maximum(part.concentration, floor))
        if (eased.concentration[component] != alpha).any():
            both = np.array([eased.concentration[component], alpha])
            new, old = dirichlet.log_relative_evidence(rows, both, given.sum(0)).sum(-1)
            marks = (np.arange(PARTICLES) + rng.random()) / PARTICLES
            kept = np.searchsorted(softmax(new - old).cumsum()[:-1], marks)
            component, given = component[kept], given[:, kept]
        if sweep % SWEEPS_PER_COMPONENT == 0:
            joint = log_joint(eased, given.sum(0))
            component = (joint + rng.gumbel(size=joint.shape)).argmax(1)
        alpha = eased.concentration[component]
        _share_out(rng, rows, alpha, given, sets, seen)
    return component, given.sum(0)
