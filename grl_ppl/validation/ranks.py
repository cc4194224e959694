"""The ranks of simulation-based calibration (Talts et al. 2018; Modrák et al. 2023).

If the inference is right, the rank of the value that simulated the data is uniform among the
posterior's draws, for any function of the unknowns and the data.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from arviz_stats.base import array_stats

from grl_ppl.arrays import Bools, Floats
from grl_ppl.validation.verdict import FALSE_ALARMS, Verdict

DRAWS = 99
MOST_AUTOCORRELATION = 0.1


@dataclass(frozen=True)
class Ranks:
    """One subject's ranks, as (rank + U) / (DRAWS + 1): uniform on (0, 1) if it is right."""

    subject: str
    sampler: str
    labels: list[str]
    positions: Floats
    """(replicates, quantities)"""
    p_values: Floats
    """(quantities,) of ArviZ's test of uniformity."""
    autocorrelation: float
    """The largest between consecutive draws. Correlated draws pile ranks up at the ends."""

    @classmethod
    def of(
        cls,
        subject: str,
        sampler: str,
        truths: dict[str, Floats],
        draws: dict[str, Floats],
        rng: np.random.Generator,
    ) -> Self:
        """Rank each quantity's (replicates, 1) true values among its (replicates, draws)."""
        truth, drawn = (np.stack(list(each.values()), -1) for each in (truths, draws))
        # A value that does not depend on θ differs between draws by rounding alone.
        tied = np.abs(drawn - truth) <= 1e-11 * np.abs(truth) + 1e-300
        below = ((drawn < truth) & ~tied).sum(1)
        positions = (below + rng.random(below.shape) * (tied.sum(1) + 1)) / (drawn.shape[1] + 1)
        p_values = array_stats.uniformity_test(positions.T)[0]
        correlation = 0.0 if sampler == "direct" else _autocorrelation(drawn, tied)
        return cls(subject, sampler, list(truths), positions, p_values, correlation)

    @property
    def limit(self) -> float:
        """The p-value below which a quantity fails."""
        return FALSE_ALARMS / len(self.labels)

    @property
    def verdict(self) -> Verdict:
        """Of this subject alone."""
        if not self.autocorrelation <= MOST_AUTOCORRELATION or np.isnan(self.p_values).any():
            return "inconclusive"
        return "fail" if self.p_values.min() < self.limit else "pass"


def _autocorrelation(drawn: Floats, tied: Bools) -> float:
    """Of being above the chain's median, at lag 1, pooled over replicates."""
    above = drawn > np.median(drawn, axis=1, keepdims=True)
    centred = (above - above.mean(1, keepdims=True)) * ~tied.all(1, keepdims=True)
    lagged = (centred[:, 1:] * centred[:, :-1]).sum((0, 1))
    return float((lagged / np.maximum(np.square(centred).sum((0, 1)), 1)).max())
