"""A belief about the transitions and the policy together: Eq. 4.2 of Pavlov's thesis.

    B(θ, π) = Σ_i c_i Dir(θ; α_i) Σ_j c_j|i Dir(π; m_j)

Transitions say nothing about π once θ is given, so the update (section 4.3.3) is that of the
marginal over θ. It moves c_i, and through it the weights Σ_i c_i c_j|i of the marginal over π
(Eqs. 4.4 and 4.5).
"""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy.special import logsumexp

from grl_ppl.arrays import Bools, ByPair, ByParameter, Floats, generator
from grl_ppl.beliefs.belief import Belief
from grl_ppl.errors import InputError
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.problem import Problem
from grl_ppl.options import whole_number


def one_block(rows: Groups, concentration: ByParameter[Floats], log_weight: Floats) -> Mixture:
    """The thesis's form of a mixture, from α (K, D) and log c (K,)."""
    return Mixture(rows, Groups.of(np.zeros(rows.count)), concentration, log_weight[:, None])


def choices(problem: Problem) -> ByPair[Bools]:
    """The P entries of a policy that can vary: those of states with several actions."""
    return np.asarray(problem.available & (problem.available.sum(1, keepdims=True) > 1))


def choice_rows(problem: Problem) -> Groups:
    """The state of each of those entries."""
    return Groups.of(np.nonzero(choices(problem))[0])


def as_policies(problem: Problem, entries: Floats) -> ByPair[Floats]:
    """Whole policies from the entries (..., P) that can vary."""
    policies = np.tile(problem.available.astype(float), (*entries.shape[:-1], 1, 1))
    policies[..., choices(problem)] = entries
    return policies


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class JointBelief(Belief):
    """A mixture over θ and π. All that it has from `Belief` is about its marginal over θ."""

    policy_concentration: Floats
    """(J, P) m_j, the concentrations of each component over π."""
    policy_log_weight: Floats
    """(I, J) log c_j|i, for each of the I components of `mixture`, which has one block."""

    def __post_init__(self) -> None:
        if self.problem.ambiguity and self.unsplit[1] is not None:
            raise InputError(
                "several outcomes of a shared row explain one of these transitions, which the "
                "method 'joint' cannot take in. Use the method 'em'."
            )

    @property
    def _log_weight(self) -> Floats:
        """(I, J) log c_ij."""
        return np.asarray(self.mixture.log_weight + self.policy_log_weight)

    @property
    def policy_mixture(self) -> Mixture:
        """The marginal over π."""
        log_weight = logsumexp(self._log_weight, axis=0)
        return one_block(choice_rows(self.problem), self.policy_concentration, log_weight)

    @property
    def joint_mixture(self) -> Mixture:
        """The belief over θ followed by π."""
        rows, (i, j) = self.mixture.rows, np.nonzero(np.isfinite(self._log_weight))
        return one_block(
            Groups.of(np.append(rows.index, rows.count + choice_rows(self.problem).index)),
            np.hstack([self.mixture.concentration[i], self.policy_concentration[j]]),
            self._log_weight[i, j],
        )

    def policy(self) -> xr.DataArray:
        """(state, action) the mean of π, which is the probability that `act` takes each action."""
        return self._labelled_policies(self.policy_mixture.mean())

    def sample_policies(self, draws: int = 1000, seed: int = 0) -> xr.DataArray:
        """(draw, state, action) independent draws from the marginal over π."""
        rng, draws = generator(seed, "policies"), whole_number("draws", draws, 1)
        return self._labelled_policies(np.exp(self.policy_mixture.log_draws(rng, draws)), "draw")

    def act(self, state: object, seed: int) -> str:
        """Draw a policy from the marginal, and an action from that policy (section 4.3.2).

        The same seed gives the same draw, so give a new one at each step.
        """
        problem, rng = self.problem, generator(seed, "act")
        number = problem.number("state", state)
        problem.require_actions(number, "Choose one that has actions.")
        policy = as_policies(problem, np.exp(self.policy_mixture.log_draws(rng, 1)[0]))
        return problem.actions[rng.choice(len(problem.actions), p=policy[number])]

    def _labelled_policies(self, entries: Floats, *leading: str) -> xr.DataArray:
        labels = {"state": list(self.problem.states), "action": list(self.problem.actions)}
        policies = as_policies(self.problem, entries)
        return xr.DataArray(policies, labels, (*leading, *labels), name="pi")
