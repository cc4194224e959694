"""The thesis's two constructions as beliefs: their settings, and the problems that they refuse."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp

from grl_ppl.arrays import Floats
from grl_ppl.beliefs.belief import Belief
from grl_ppl.beliefs.fitting.joint import construct_joint
from grl_ppl.beliefs.fitting.marginal import fit_mixture, marginal_targets
from grl_ppl.beliefs.fitting.points import Grid, opinion_concentrations
from grl_ppl.beliefs.fitting.reach import samples_needed
from grl_ppl.beliefs.joint import JointBelief, choices, one_block
from grl_ppl.errors import InputError
from grl_ppl.model.counts import as_counts
from grl_ppl.model.problem import Problem
from grl_ppl.options import at_most, positive, whole_number

MOST_PAIRS = 10**7


@dataclass(frozen=True)
class Settings:
    """See `fit`. The defaults are the thesis's."""

    models: int = 100
    policies: int = 100
    temperature: float = 500.0
    threshold: float = 1e-4
    force: bool = False

    def __post_init__(self) -> None:
        pairs = whole_number("models", self.models, 2) * whole_number("policies", self.policies, 2)
        at_most("models and policies", pairs, MOST_PAIRS, "pairs")
        positive("temperature", self.temperature)
        positive("threshold", self.threshold)

    def details(self, *others: str) -> dict[str, float]:
        """The settings that a belief records among its `details`."""
        names = "models", "policies", "threshold", *others
        return {name: float(getattr(self, name)) for name in names}


def _grid(problem: Problem, rng: np.random.Generator, settings: Settings) -> Grid:
    given = settings.models, settings.policies
    names = "transition models", "policies"
    for name, count, needed in zip(names, given, samples_needed(problem), strict=True):
        if count < needed and not settings.force:
            least = f"{needed:,.0f}" if needed <= MOST_PAIRS else f"over {MOST_PAIRS:,}"
            raise InputError(
                f"method: the thesis's constructions sample {count:,} {name} uniformly, and this "
                f"problem needs {least}. With fewer, the belief means little. Use the method 'em'."
            )
    return Grid.draw(rng, problem, *given)


def marginal_belief(problem: Problem, rng: np.random.Generator, settings: Settings) -> Belief:
    """The marginal construction before any data, for a problem whose expert bears on θ."""
    grid = _grid(problem, rng, settings)
    targets = marginal_targets(grid, settings.temperature)
    mixture, epsilon, _ = fit_mixture(grid.theta, targets.logs, settings.threshold)
    details = {"zeta": targets.zeta, "epsilon": epsilon} | settings.details("temperature")
    return Belief(mixture, as_counts(problem, None), "marginal", details=details)


def joint_belief(problem: Problem, rng: np.random.Generator, settings: Settings) -> JointBelief:
    """The joint construction, before any data."""
    if not (problem.has_decisions and choices(problem).any() and len(problem.prior)):
        raise InputError(
            "method: 'joint' is a belief about transitions and policies, so it needs an unknown "
            "row, rewards, and a state with a choice of actions. Use the method 'em'."
        )
    parts: tuple[Floats, Floats, Floats, float]
    if problem.advised.any():
        parts = construct_joint(_grid(problem, rng, settings), settings.threshold)
    else:
        # P̄(π) is flat, so the product of the priors meets every constraint at every point.
        parts = problem.prior[None], opinion_concentrations(problem)[None], np.zeros((1, 1)), 0.0
    alpha, m, log_weight, epsilon = parts
    of_theta = logsumexp(log_weight, axis=1)
    return JointBelief(
        one_block(problem.rows, alpha, of_theta),
        as_counts(problem, None),
        "joint",
        details={"epsilon": epsilon} | settings.details(),
        policy_concentration=m,
        policy_log_weight=log_weight - of_theta[:, None],
    )
