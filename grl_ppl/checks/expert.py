"""How well the expert's opinions agree with the prior and the log.

    evidence_s = log(A_s · Σ_a m̄_sa · P(a is best | P̄(θ), log))

with A_s the number of permitted actions. Zero is no better than chance.
"""

from dataclasses import dataclass

import numpy as np

from grl_ppl.arrays import Bools, Floats
from grl_ppl.mdp.linear import magnitudes
from grl_ppl.model.temperature import state_temperatures
from grl_ppl.sampling.draws import Draws

CONFLICT = -0.5


@dataclass(frozen=True)
class ExpertEvidence:
    """Each array is (S,), with zeros where there is no opinion."""

    evidence: Floats
    favourite: Bools
    """(S, A) the action or actions that the expert thinks most likely to be best."""
    loss: Floats
    """What the favourite loses in expected Q*."""
    conflict: Bools
    """Evidence below CONFLICT where the loss is above the state's temperature: not a near-tie."""


def margins(without_expert: Draws) -> Floats:
    """(S,) the loss in expected Q* below which two actions are nearly tied."""
    # Where the advantages are certain the temperature is stored as inf, and any real loss counts.
    temperature = state_temperatures(without_expert.problem)
    rounding = 1e-9 * magnitudes(without_expert.optimum.value.mean((0, 1)))
    return np.where(np.isinf(temperature), rounding, temperature)


def weigh_expert(without_expert: Draws) -> ExpertEvidence:
    """From draws of the prior updated by the log alone."""
    problem = without_expert.problem
    advised = problem.advised
    # An action that can lead to a trap is never best, but an expert may still favour it.
    opinion = problem.opinions / np.where(advised, problem.opinions.sum(1), 1)[:, None]
    agreement = problem.permitted.sum(1) * (opinion * without_expert.best.mean((0, 1))).sum(1)
    evidence = np.log(np.where(advised, agreement, 1))
    favourite = advised[:, None] & (opinion == opinion.max(1, keepdims=True))
    q = without_expert.weighted.mean(without_expert.weighted.worlds.optimum.q)
    best, favoured = (
        np.where(among, q, q.min()).max(1) for among in (problem.available, favourite)
    )
    loss = np.where((favourite & problem.available).any(1), best - favoured, np.inf)
    loss = np.where(advised, loss, 0)
    margin = margins(without_expert) if advised.any() else 0
    return ExpertEvidence(evidence, favourite, loss, (evidence < CONFLICT) & (loss > margin))
