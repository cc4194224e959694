"""A bandit in a user's own loop."""

import os
from collections.abc import Iterable, Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from grl_ppl.arrays import Array, Floats, generator
from grl_ppl.bandits import storage
from grl_ppl.bandits.arms import Arms, Bernoulli, Gaussian, History, random_argmax
from grl_ppl.bandits.gittins import Indices
from grl_ppl.bandits.opinion import Marginals, tilted_draw
from grl_ppl.bandits.settings import (
    DOUBT,
    LARGEST,
    Label,
    Opinion,
    Settings,
    checked_prior,
    require_comparable,
)
from grl_ppl.errors import InputError, listing
from grl_ppl.io.files import as_path
from grl_ppl.model.inputs import numbers
from grl_ppl.options import at_most, whole_number

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CHECKPOINTS = frozenset(digit * 10**power for digit in (1, 2, 5) for power in range(15))
"""The numbers of pulls after which the history is kept for plots, so that memory hardly grows."""
MOST_DRAWN = 20_000_000
MOST_PLOTTED = 12
_FAMILIES: dict[str, Any] = {"Bernoulli": Bernoulli, "Gaussian": Gaussian}


class Bandit:
    """Call `choose`, pull that arm, and give its reward to `update`.

    Rewards may come late, in any order, or from pulls that the bandit did not choose.

    Args:
        arms: their names, or a number n for 0 … n-1.
        policy: `thompson`, `bayes_ucb`, `ucb1` or `gittins`.
        prior: `Bernoulli(alpha, beta)`, by default with 1 and 1, or `Gaussian(mean=, sd=, noise=)`.
        opinion: each arm's probability of being best. Those not in a mapping share the rest.
        doubt: the probability that the opinion's author knows nothing.
        discount: for `gittins`.
        seed: the same seed and rewards give the same choices.
    """

    def __init__(
        self,
        arms: int | Iterable[Label],
        policy: str = "thompson",
        *,
        prior: Arms | None = None,
        opinion: Opinion = None,
        doubt: float = DOUBT,
        discount: float | None = None,
        seed: int = 0,
    ) -> None:
        self._settings = Settings(arms, prior, opinion, doubt)
        self._policy = self._settings.policies([policy], discount)[policy]
        self._named = {"policy": policy, "discount": discount and float(discount)}
        self._history = History(self._settings.prior)
        self._binary = isinstance(self._settings.prior, Bernoulli)
        self._rng = generator(seed, "bandit")
        self._earlier = {0: self._seen()}

    @property
    def arms(self) -> tuple[Label, ...]:
        """As they were given."""
        return self._settings.arms

    @property
    def steps(self) -> int:
        """The number of rewards so far."""
        return self._history.steps

    def choose(self, *, among: Iterable[Label] | None = None, mask: ArrayLike | None = None) -> Any:
        """The arm to pull. `among` names the arms on offer; `mask` is true for each of them."""
        allowed = None if mask is None else self._settings.mask(mask)
        if among is not None:
            if mask is not None:
                raise InputError("among and mask say the same thing. Give one of them.")
            allowed = self._settings.among(among)
        scores = self._policy(self._history, allowed, self._rng)
        return self._settings.arms[random_argmax(scores, allowed, self._rng)]

    def update(self, arm: Label, reward: float) -> None:
        """Learn from one reward. If either argument is refused, nothing changes."""
        at, history = self._settings.number(arm), self._history
        try:
            usable = isfinite(reward) and abs(reward := float(reward)) <= LARGEST
        except OverflowError, TypeError:
            usable = False
        if not usable:
            raise InputError(f"the reward is {reward!r}. Give one number within ±{LARGEST:g}.")
        if self._binary and reward != 0.0 and reward != 1.0:
            raise InputError(
                f"the reward is {reward!r}, and Bernoulli arms pay 0 or 1. For other rewards give "
                "prior=grl.bandits.Gaussian(mean=, sd=, noise=)."
            )
        history.add(at, reward)
        history.steps += 1
        if history.steps in CHECKPOINTS:
            self._earlier[history.steps] = self._seen()

    @property
    def belief(self) -> Arms:
        """A copy of the conjugate posterior, which leaves out any opinion. It serves as a prior."""
        return self._history.belief.map(np.copy)

    def distribution(self) -> Any:
        """The posterior of the arms' means as a NumPyro distribution, for `grl.validate_update`."""
        if self._settings.weights is not None:
            raise InputError(
                "with an opinion the posterior is no NumPyro distribution. Use sample or table, or "
                "belief for the posterior without the opinion."
            )
        import grl_ppl.numpyro_first  # noqa: F401, I001
        import numpyro.distributions as dist

        belief = self.belief
        if isinstance(belief, Bernoulli):
            return dist.Beta(belief.alpha, belief.beta)
        return dist.Normal(belief.mean, belief.sd)

    def sample(self, draws: int = 1000, seed: int = 0) -> pd.DataFrame:
        """(draw, arm) exact draws of the means, with the opinion. They do not affect `choose`."""
        draws, weights = whole_number("draws", draws, 1), self._settings.weights
        at_most("draws", draws * len(self.arms), MOST_DRAWN, "draws × arms")
        belief = self.belief.map(lambda a: np.broadcast_to(a[:, None], (len(a), draws)))
        rng = generator(seed, "bandit draws")
        means = belief.draw(rng) if weights is None else tilted_draw(belief, weights, rng)
        return pd.DataFrame(means.T, columns=pd.Index(self.arms, name="arm"))

    @property
    def table(self) -> pd.DataFrame:
        """By arm, with the opinion: the posterior mean, a 90% interval, and P(the arm is best)."""
        posterior = self._marginals(self._seen())
        columns = {
            "pulls": self._history.pulls.astype(int),
            "total_reward": self._history.totals,
            "mean": posterior.mean,
            "5%": posterior.isf(0.95),
            "95%": posterior.isf(0.05),
            "p_best": posterior.p_best,
        }
        return pd.DataFrame(columns, pd.Index(self.arms, name="arm"))

    def plot(
        self, after: Sequence[int] | None = None, *, arms: Iterable[Label] | None = None
    ) -> Figure:
        """Each arm's posterior over time, with the opinion.

        Args:
            after: numbers of pulls, from 0, 1, 2, 5, 10, 20, 50 … and `steps`. By default, five.
            arms: those to show. By default, the 12 that were pulled most.
        """
        from grl_ppl.bandits.plots import plot_posteriors  # Matplotlib is slow to import.

        kept = self._earlier | {self.steps: self._seen()}
        if after is None:
            after = [list(kept)[i] for i in np.linspace(0, len(kept) - 1, 5).round().astype(int)]
        times = sorted({whole_number("after", time, 0) for time in np.ravel(after).tolist()})
        if not times or not kept.keys() >= set(times):
            raise InputError(f"after: choose from {listing(list(map(str, kept)), 50)} pulls.")
        most_pulled = np.sort(np.argsort(-self._history.pulls, stable=True)[:MOST_PLOTTED])
        shown = most_pulled if arms is None else np.flatnonzero(self._settings.among(arms))
        at_most("arms", len(shown), MOST_PLOTTED, "lines of panels", "Name fewer.")
        return plot_posteriors(
            {time: (self._marginals(kept[time]), kept[time][0]) for time in times},
            {int(arm): self._settings.names[arm] for arm in shown},
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a JSON file from which `load` carries on, with the very same choices."""
        settings, prior = self._settings, self._settings.prior
        state = self._named | {
            "arms": list(self.arms),
            "family": type(prior).__name__,
            "prior": vars(prior.map(np.ndarray.tolist)),
            "opinion": None if settings.opinion is None else settings.opinion.tolist(),
            "doubt": settings.doubt,
            "seen": self._seen().tolist(),
            "earlier": [seen.tolist() for seen in self._earlier.values()],
            "random": self._rng.bit_generator.state,
        }
        storage.write(state, as_path(path))

    def __repr__(self) -> str:
        arms = listing([repr(arm) for arm in self.arms])
        return f"<Bandit: {self._named['policy']} on arms {arms}, after {self.steps:,} pulls>"

    def _seen(self) -> Floats:
        """(2, K) the pulls and the total rewards."""
        return np.stack([self._history.pulls, self._history.totals])

    def _history_of(self, seen: Floats) -> History:
        history = History(self._settings.prior)
        history.add(..., seen[1], seen[0])
        history.steps = int(seen[0].sum())
        return history

    def _marginals(self, seen: Floats) -> Marginals:
        require_comparable(len(self.arms), "a table or plot")
        return Marginals(self._history_of(seen).belief, self._settings.weights)

    @classmethod
    def _restored(cls, state: Any) -> Bandit:
        options = {name: state[name] for name in ("policy", "opinion", "doubt", "discount")}
        bandit = cls(state["arms"], prior=_FAMILIES[state["family"]](**state["prior"]), **options)
        *earlier, seen = (
            numbers("seen", each, (2, len(bandit.arms)), signed=True)
            for each in (*state["earlier"], state["seen"])
        )
        bandit._history = bandit._history_of(seen)
        bandit._earlier = {int(each[0].sum()): each for each in earlier}
        bandit._rng.bit_generator.state = state["random"]
        return bandit


def load(path: str | os.PathLike[str]) -> Bandit:
    """Read what `Bandit.save` wrote."""
    return storage.read(as_path(path), Bandit._restored)


def gittins_index(belief: Arms, discount: float) -> Array:
    """The Gittins index, as a reward a step, in the shape of the belief's parameters."""
    belief = checked_prior(belief)
    return Indices(discount).of(belief.map(np.ravel)).reshape(belief.shape)[()]
