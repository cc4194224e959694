"""Simulated logs with rewards, ambiguous transitions and choices, for calibration."""

from dataclasses import replace

import numpy as np

from grl_ppl.arrays import Floats, Ints
from grl_ppl.mdp.layout import KNOWN
from grl_ppl.model.counts import Counts
from grl_ppl.model.factors.choices import log_policies
from grl_ppl.model.knowledge import CLEAR
from grl_ppl.model.priors.families import Tally
from grl_ppl.model.priors.rewards import Rewards
from grl_ppl.model.problem import Problem


def _watched(problem: Problem) -> Ints:
    """A pair for each unknown row, and one for each set of outcomes that cannot be told apart."""
    mdp, ambiguity = problem.mdp, problem.ambiguity
    edges = np.flatnonzero(mdp.parameter != KNOWN)
    if ambiguity:  # Pairs that hide nothing come first.
        hides = mdp.sum_by_pair(ambiguity.set_of_edge != CLEAR)
        edges = edges[np.argsort(hides.ravel()[mdp.pair[edges]], kind="stable")]
    chosen = edges[np.unique(problem.rows.index[mdp.parameter[edges]], return_index=True)[1]]
    if ambiguity:
        sets, first = np.unique(ambiguity.set_of_edge, return_index=True)
        chosen = np.append(chosen, first[sets >= 0])
    return np.unique(mdp.pair[chosen])


def _transitions(problem: Problem, theta: Floats, n: int, rng: np.random.Generator) -> Floats:
    """(worlds, E)."""
    mdp, probability = problem.mdp, problem.mdp.probabilities(theta)
    first, by_edge = problem.find_edges(mdp.state, mdp.action, mdp.next_state)[0], 0 * probability
    for pair in _watched(problem):
        edges = slice(*mdp.first_edge[pair : pair + 2])
        np.add.at(by_edge, (..., first[edges]), rng.multinomial(n, probability[:, edges]))
    return np.asarray(by_edge)


def _tallies(rewards: Rewards, rho: Floats, n: int, rng: np.random.Generator) -> list[Tally]:
    pairs = np.flatnonzero(rewards.unknown.ravel() & np.isfinite(rewards.noise)).repeat(n)
    means = rewards.by_pair(rho).reshape(len(rho), -1)[:, pairs]
    gaussian = rng.normal(means, rewards.noise_given(rng, rho)[:, pairs])
    coins = rewards.sign * (rng.random(means.shape) < rewards.sign * means)
    paid = np.where(rewards.binary[pairs], coins, gaussian)
    return [Tally.of(rewards.unknown.size, pairs, each, np.ones(len(pairs))) for each in paid]


def simulated_logs(
    problem: Problem,
    worlds: tuple[Floats, Floats | None, Floats | None],
    observations: int,
    rng: np.random.Generator,
) -> list[Counts]:
    """A log from each (θ, ρ, scale). Its problem has as many new choices in each state as this."""
    theta, rho, _ = worlds
    logs = [Counts(problem, each) for each in _transitions(problem, theta, observations, rng)]
    if problem.unknown_rewards and rho is not None:
        tallies = _tallies(problem.unknown_rewards, rho, observations, rng)
        logs = [replace(log, rewards=each) for log, each in zip(logs, tallies, strict=True)]
    if problem.choices and problem.has_choices:
        chances = np.exp(log_policies(problem, *worlds)) * problem.available
        chances /= np.maximum(chances.sum(-1, keepdims=True), 1e-300)
        drawn = rng.multinomial(np.ceil(problem.choices.counts.sum(1)).astype(int), chances)
        recorded = (replace(problem.choices, counts=each + 0.0) for each in drawn)
        problems = (replace(problem, choices=each) for each in recorded)
        logs = [replace(log, problem=each) for log, each in zip(logs, problems, strict=True)]
    return logs
