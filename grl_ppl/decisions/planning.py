"""Choosing a policy by a criterion, in closed form or on fixed draws."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from grl_ppl.arrays import Floats
from grl_ppl.decisions.ascent import ascend, on_draws
from grl_ppl.decisions.criteria import Criterion
from grl_ppl.decisions.gaussian import NormalReturns
from grl_ppl.decisions.measures import MEAN, Measure, blend, percentile
from grl_ppl.decisions.minmax import minmax
from grl_ppl.decisions.policies import even
from grl_ppl.decisions.worlds import Worlds, effort, endless

EFFORT_OF_A_CLIMB = 10**9
LEAST_TRIALS, MOST_TRIALS = 20, 300
SHARES = 0, 1 / 8, 1 / 4, 1 / 2, 3 / 4, 1
"""Of a cautious policy, in its mixes with the best mean policy."""


class Choice(NamedTuple):
    """A policy (S, A), and what choosing it promised."""

    policy: Floats
    promise: float
    """The criterion, on what the policy was chosen on. On draws, that flatters it."""
    gap: float | None = None
    """In closed form: no policy is better by more than this."""
    share: float | None = None
    """Where draws were scarce: how much of the way from the best mean policy was taken."""


@dataclass(frozen=True, eq=False)
class Planner:
    """It sees only `worlds`, so any other draws judge its policies fairly."""

    worlds: Worlds
    normal: NormalReturns | None = None

    @cached_property
    def plug_in(self) -> Choice:
        """The best policy if the posterior mean were the truth."""
        policy, value = minmax(self.normal.centre if self.normal else self.worlds.mean())
        return Choice(policy, float(self.worlds.problem.start @ value))

    @cached_property
    def best_mean(self) -> Choice:
        """With known transitions the return is linear in the rewards, so that is the plug-in."""
        if self.worlds.share_moves:
            return self.plug_in._replace(gap=0.0 if self.normal else None)
        return self._climb(self.worlds, MEAN, self.plug_in.policy)

    def choose(self, criterion: Criterion) -> Choice:
        """The best policy by a criterion."""
        if (measure := criterion.measure) is not None:
            return self.maximise(measure)
        policy, value = minmax(self.worlds[: int(criterion.options["scenarios"])])
        return Choice(policy, float(self.worlds.problem.start @ value))

    def maximise(self, measure: Measure) -> Choice:
        """The best policy by a percentile measure."""
        worlds, problem, start = self.worlds, self.worlds.problem, self.best_mean.policy
        if measure is MEAN:
            return self.best_mean
        if self.normal:
            objective = self.normal.objective(measure.caution)
            policy, score = ascend(problem, objective, start, 10 * MOST_TRIALS)
            return Choice(policy, score, max(self.normal.bound(measure.caution, policy) - score, 0))
        choices = (problem.available.sum(1) - 1).clip(0).sum()
        if 1 / np.square(measure.weights(np.arange(len(worlds)) + 0.0)).sum() >= 2 * choices:
            return self._climb(worlds, measure, start)
        # A policy with more choices than the tail has draws learns those draws by heart. So half
        # the draws say how much of what the other half taught is worth keeping.
        half = len(worlds) // 2
        far = self._climb(worlds[:half], measure, start).policy
        mixes = {share: start + share * (far - start) for share in SHARES}
        share = max(mixes, key=lambda share: measure.of(worlds[half:].returns(mixes[share])))
        return Choice(mixes[share], measure.of(worlds.returns(mixes[share])), share=share)

    def frontier(self, tail: float) -> list[Floats]:
        """Policies from the best mean to the best percentile."""
        cautious = (self.maximise(blend(percentile(tail), share)) for share in SHARES[1:])
        return [self.best_mean.policy, *(choice.policy for choice in cautious)]

    @property
    def quick(self) -> bool:
        """Whether a climb takes little time."""
        return self.normal is not None or self._trials >= MOST_TRIALS

    @property
    def _trials(self) -> int:
        problem = self.worlds.problem
        each = problem.available.size if self.worlds.share_moves else effort(problem)
        return int(
            np.clip(EFFORT_OF_A_CLIMB // (each * len(self.worlds)), LEAST_TRIALS, MOST_TRIALS)
        )

    def _climb(self, worlds: Worlds, measure: Measure, start: Floats) -> Choice:
        """The optimum is local, so a small problem is climbed from two more policies."""
        problem, starts = worlds.problem, [start]
        if self.quick:
            others = even(problem), minmax(worlds[:20])[0]
            starts += [
                other
                for other in others
                if (other != start).any() and not endless(problem, other).any()
            ]
        objective = on_draws(worlds, measure)
        ends = [Choice(*ascend(problem, objective, each, self._trials)) for each in starts]
        return max(ends, key=lambda end: end.promise)
