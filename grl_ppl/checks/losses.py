"""The recommended action: the one whose expected loss, E[V*(s) - Q*(s, a)], is least."""

from typing import NamedTuple, Self

import numpy as np

from grl_ppl.arrays import Bools, Floats, Ints
from grl_ppl.sampling.draws import Draws
from grl_ppl.sampling.weighted import Weighted


class Losses(NamedTuple):
    """Under one posterior."""

    weighted: Weighted
    ess: float

    @classmethod
    def of(cls, draws: Draws) -> Self:
        """With any rare outcomes."""
        return cls(draws.weighted, draws.health.ess)

    @property
    def expected(self) -> Floats:
        """(S, A) inf where an action is not available."""
        worlds = self.weighted.worlds
        value, q = map(self.weighted.mean, worlds.optimum[:2])
        return np.where(worlds.process.mdp.available, (value[:, None] - q).clip(0), np.inf)

    @property
    def least(self) -> Bools:
        """(S, A) the recommended actions, with any that tie."""
        losses, size = self.expected, self.weighted.mean(np.abs(self.weighted.worlds.optimum.value))
        return np.isfinite(losses) & (losses <= (losses.min(1) + 1e-9 * size)[:, None])

    @property
    def action(self) -> Ints:
        """(S,) at discount 1, waiting for ever ties with going ahead, but only one is a plan."""
        optimum, least = self.weighted.worlds.optimum, self.least
        planned = [(optimum.policy == action).sum((0, 1)) for action in range(least.shape[1])]
        return np.asarray(np.where(least, np.transpose(planned), -1).argmax(1))

    def lead(self, action: Ints, other: Ints) -> tuple[Floats, Floats]:
        """(S,) how much more one action is worth than another, and the error of that."""
        q, states = self.weighted.worlds.optimum.q, np.arange(len(action))
        lead = q[..., states, action] - q[..., states, other]
        return self.weighted.mean(lead), self.weighted.error(lead, self.ess)

    def changes(self, other: Self) -> tuple[int, ...]:
        """The states where `other` recommends another action, beyond Monte Carlo error."""
        ours, theirs = self.action, other.action
        (lead, error), (behind, our_error) = other.lead(theirs, ours), self.lead(ours, theirs)
        clear = (lead > 2 * error) & (lead + behind > 3 * np.hypot(error, our_error))
        return tuple(np.flatnonzero(clear & ~other.least[np.arange(len(ours)), ours]).tolist())
