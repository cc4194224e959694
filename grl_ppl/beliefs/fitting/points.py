"""The sampled points at which the thesis's constructions impose their constraints.

K transition models and K' policies are drawn uniformly (sections 4.3.1 and 4.4.1 of Pavlov's
thesis). Sums over them stand for integrals, so every density is normalised over them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import log_softmax, logsumexp

from grl_ppl.arrays import ByParameter, Floats
from grl_ppl.beliefs.joint import as_policies, choice_rows, choices
from grl_ppl.errors import InputError
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.factors.boltzmann import Boltzmann
from grl_ppl.model.priors import dirichlet
from grl_ppl.model.priors.policies import policy_prior
from grl_ppl.model.problem import Problem


def opinion_concentrations(problem: Problem) -> Floats:
    """(P,) the concentrations of P̄(π), in the states with a choice."""
    m = policy_prior(problem).mixture.concentration[0]
    return np.asarray(m[choices(problem)[problem.available]])


@dataclass(frozen=True)
class Points:
    """K uniform draws of θ, or of π, and the Dirichlet prior over it."""

    rows: Groups
    prior: ByParameter[Floats]
    """Concentrations."""
    logs: ByParameter[Floats]
    """(K, D) the logs of the points."""

    @classmethod
    def draw(
        cls, rng: np.random.Generator, rows: Groups, prior: ByParameter[Floats], count: int
    ) -> Self:
        """Draw the points uniformly, wherever the prior's mass may be."""
        return cls(rows, prior, dirichlet.log_draws(rng, rows, np.ones((count, len(prior)))))

    @property
    def log_prior(self) -> Floats:
        """(K,) log P̄, normalised over the points."""
        return np.asarray(log_softmax(self.logs @ (self.prior - 1)))

    def log_shares(self, alpha: ByParameter[Floats]) -> Floats:
        """(K, I) the log of each Dirichlet of α (I, D), normalised over the points."""
        return np.asarray(log_softmax(self.logs @ (alpha - 1).T, axis=0))

    def log_mass(self, alpha: ByParameter[Floats]) -> Floats:
        """(I,) the log of the integral of each Dirichlet, once it is normalised in that way."""
        log_sum = logsumexp(self.logs @ (alpha - 1).T, axis=0)
        return np.asarray(dirichlet.log_beta(self.rows, alpha).sum(1) - log_sum)


@dataclass(frozen=True)
class Grid:
    """Every pair of a sampled θ and a sampled π."""

    theta: Points
    pi: Points
    loss: Floats
    """(K, K') L(θ, π): the worst case (Eq. 4.1), unless the problem's coupling names a variant."""

    @classmethod
    def draw(cls, rng: np.random.Generator, problem: Problem, models: int, policies: int) -> Self:
        """Draw K = `models` and K' = `policies` points, and find the loss of every pair."""
        theta = Points.draw(rng, problem.rows, problem.prior, models)
        pi = Points.draw(rng, choice_rows(problem), opinion_concentrations(problem), policies)
        loss = "worst_case" if problem.coupling == "per_state" else problem.coupling
        rule = as_policies(problem, np.exp(pi.logs))
        coupling = Boltzmann(problem.mdp, problem.start, None, rule, None, loss)
        try:
            return cls(theta, pi, coupling.rule_losses(np.exp(theta.logs)))
        except InputError:
            raise InputError(
                "method: some policies lose an infinite amount here, so the thesis's constructions "
                "cannot rank them. Use the method 'em'."
            ) from None
