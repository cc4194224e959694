"""Do the prior and the log contradict the recorded choices?

If the model is right, the choices come from the true world, so a draw of the posterior is also a
fair draw of the posterior without them (Johnson 2007). The test asks whether its actions'
advantages are typical there. Two statistics pool over the states: the largest lean toward one
action, and the sum of squares.
"""

import numpy as np

from grl_ppl.arrays import Floats
from grl_ppl.sampling.draws import Draws, pooled

LEVEL = 0.003
"""For each statistic. The posterior's median passes it at most twice as often."""


def choices_p_value(draws: Draws, without: Draws) -> float:
    """The smaller of the two statistics' p-values."""
    problem = draws.problem
    assert problem.choices is not None
    chosen = problem.available & problem.choices.counts.any(1, keepdims=True)

    def advantages(each: Draws) -> Floats:
        q = pooled(each.optimum.q) * chosen
        return np.asarray(q - q.sum(-1, keepdims=True) / chosen.sum(1, keepdims=True).clip(1))

    plain, tilted = advantages(without), advantages(draws)
    low, centre, high = np.quantile(plain, [0.05, 0.5, 0.95], axis=0)
    varies = chosen & (high - low > 1e-9 * np.abs(centre).max())
    scores = [varies * (a - centre) / np.where(varies, high - low, 1) for a in (plain, tilted)]
    leans = [each.sum(1) - scores[0].sum(1).mean(0) for each in scores]
    statistics = (
        [np.abs(lean / (leans[0].std(0) + 1e-300)).max(1) for lean in leans],
        [np.square(each).sum((1, 2)) for each in scores],
    )
    beyond = min(np.sum(theirs >= np.median(ours)) for theirs, ours in statistics)
    return float((1 + beyond) / (1 + len(plain)))
