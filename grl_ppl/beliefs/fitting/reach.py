"""How many uniform samples the thesis's constructions need. docs/thesis.md has the measurements.

- To meet the mass of P̄(θ) takes about exp KL(P̄ ‖ uniform) of them (Chatterjee and Diaconis 2018,
  "The sample size required in importance sampling").
- To meet the expert's policy takes one for each way of choosing an action in every state.
- Least squares takes two for each coefficient, or it fits the noise.
"""

import numpy as np
from scipy.special import gammaln

from grl_ppl.beliefs.joint import choice_rows, choices
from grl_ppl.model.priors import dirichlet
from grl_ppl.model.problem import Problem

POINTS_PER_COEFFICIENT = 2
MOST_LOG = 700
"""Beyond this, exp overflows."""


def samples_needed(problem: Problem) -> tuple[float, float]:
    """The least numbers K of transition models and K' of policies."""
    rows, alpha = problem.rows, problem.prior
    log_normalisers = dirichlet.log_beta(rows, alpha) + gammaln(rows.sizes)
    divergence = (alpha - 1) @ dirichlet.expected_logs(rows, alpha) - log_normalisers.sum()
    log_corners = np.log(choice_rows(problem).sizes).sum()
    to_meet = np.exp(np.minimum([divergence, log_corners], MOST_LOG)).round()
    to_fit = POINTS_PER_COEFFICIENT * (1 + np.array([len(alpha), choices(problem).sum()]))
    models, policies = np.maximum(to_meet, to_fit)
    return float(models), float(policies)
