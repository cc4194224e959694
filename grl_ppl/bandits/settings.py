"""Checking what a user says about a bandit: its arms, prior, opinion, policy and masks."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from grl_ppl.arrays import Bools, ByArm, Floats
from grl_ppl.bandits.arms import Arms, Bernoulli, Gaussian
from grl_ppl.bandits.gittins import Indices
from grl_ppl.bandits.opinion import tilt_weights
from grl_ppl.bandits.policies import BayesUCB, Policy, gittins, thompson, ucb1
from grl_ppl.errors import InputError, unknown
from grl_ppl.model.axes import aligned
from grl_ppl.model.inputs import distinct, numbers, probabilities
from grl_ppl.options import between, each, one_of, whole_number

type Label = str | int
type Opinion = Mapping[Any, float] | ArrayLike | None

POLICIES = "thompson", "bayes_ucb", "ucb1", "gittins"
DOUBT = 0.25
MOST_ARMS = 100_000
MOST_COMPARED = 200
"""Arms in the quadrature, whose cost grows with their square."""
MOST_ODDS = 10_000
"""The largest weight over the least, which bounds the tries that a draw takes."""
LARGEST = 1e50
_RANGES = {
    "alpha": (0.1, 1e12),  # Below 0.1, much of a Beta lies nearer to 1 than a float can.
    "beta": (0.1, 1e12),
    "mean": (-LARGEST, LARGEST),
    "sd": (1 / LARGEST, LARGEST),
    "noise": (1 / LARGEST, LARGEST),
}


def checked_prior(prior: Arms, names: tuple[str, ...] | None = None) -> Arms:
    """With float arrays of one shape: (K,) if the arms' names are given."""
    if not isinstance(prior, Bernoulli | Gaussian):
        raise InputError(
            f"the prior is {prior!r}. Give grl.bandits.Bernoulli(alpha, beta) or "
            "grl.bandits.Gaussian(mean=, sd=, noise=)."
        )
    axes = {"arm": names} if names else {}
    values = {
        name: each(
            between, name, numbers(name, aligned(name, value, axes), signed=True), *_RANGES[name]
        )
        for name, value in vars(prior).items()
    }
    shapes = [value.shape for value in values.values()]
    try:
        shape = np.broadcast_shapes(*shapes) if names is None else (len(names),)
        prior = type(prior)(**{k: np.broadcast_to(v, shape).copy() for k, v in values.items()})
    except ValueError:
        raise InputError(
            f"the prior's parameters have the shapes {shapes}. Give each of them one number, or "
            "one for each arm."
        ) from None
    if np.any(
        prior.sf(1 - 1e-15) > 0.1
        if isinstance(prior, Bernoulli)
        else prior.sd < 1e-12 * abs(prior.mean)
    ):
        raise InputError(
            "an arm's prior is narrower than floats can resolve, so it cannot be compared with the "
            "others. Widen it: lower alpha, or raise sd to at least 1e-12 of the mean."
        )
    return prior


def require_comparable(count: int, what: str) -> None:
    """Refuse a quadrature over too many arms."""
    if count > MOST_COMPARED:
        raise InputError(
            f"{what} takes at most {MOST_COMPARED} arms, and there are {count:,}. Use fewer arms, "
            "or leave out any opinion and summarise draws from Bandit.sample."
        )


def _labels(arms: int | Iterable[Label]) -> tuple[Label, ...]:
    given: Any = arms
    if isinstance(arms, str | set | frozenset):
        raise InputError(f"arms is {arms!r}. Give a list of names, or the number of arms.")
    given = list(arms) if isinstance(arms, Iterable) else range(whole_number("arms", arms, 1))
    if given[MOST_ARMS:]:
        raise InputError(f"there are more than {MOST_ARMS:,} arms, which is the limit. Use fewer.")
    labels = tuple(a.item() if isinstance(a, np.generic) else a for a in given)
    for label in labels:
        if not isinstance(label, str | int):
            raise InputError(f"an arm is named {label!r}. Name arms with text or whole numbers.")
    return labels


class Settings:
    """All that is fixed before the first pull."""

    def __init__(
        self, arms: int | Iterable[Label], prior: Arms | None, opinion: Opinion, doubt: float
    ) -> None:
        self.arms = _labels(arms)
        self.names = distinct(("arms",), self.arms)
        self._numbers = {label: i for i, label in enumerate(self.arms)}
        self.prior = checked_prior(Bernoulli() if prior is None else prior, self.names)
        self.doubt = between("doubt", doubt, 0, 1)
        self.opinion = None if opinion is None else self._opinion(opinion)
        self.weights = None if self.opinion is None else self._weights(self.opinion)

    def number(self, arm: Any) -> int:
        """The position of an arm."""
        try:
            return self._numbers[arm]
        except KeyError, TypeError:
            known = [repr(label) for label in self.arms]
            if str(arm) in self.names:
                meant = known[self.names.index(str(arm))]
                raise InputError(f"unknown arm {arm!r}. Give it as {meant}.") from None
            raise InputError(unknown("arm", str(arm), self.names)) from None

    def _opinion(self, given: Any) -> ByArm[Floats]:
        count = len(self.arms)
        require_comparable(count, "an opinion")
        if isinstance(given, Mapping | pd.Series):
            named = {
                self.number(arm): between(f"the opinion of {arm!r}", chance, 0, 1)
                for arm, chance in given.items()
            }
            rest = max(1 - sum(named.values()), 0) / max(count - len(named), 1)
            given = [named.get(i, rest) for i in range(count)]
        given = aligned("opinion", given, {"arm": self.names})
        opinion = probabilities(("opinion",), numbers("opinion", given, (count,)))
        if opinion.min() < 1e-12:
            raise InputError(
                f"the opinion gives arm {self.arms[opinion.argmin()]!r} no chance of being best. "
                "Give every arm more than 0, so that data can overrule it, or mask the arm."
            )
        return opinion

    def _weights(self, opinion: ByArm[Floats]) -> ByArm[Floats]:
        weights = tilt_weights(self.prior, opinion, self.doubt)
        if (odds := weights.max() / weights.min()) > MOST_ODDS:
            raise InputError(
                f"the opinion favours one arm {odds:,.0f} times over another, and the limit is "
                f"{MOST_ODDS:,}. Raise doubt, or give a less confident opinion."
            )
        return weights

    def policies(self, names: list[str], discount: float | None) -> dict[str, Policy]:
        """New policies, by name. An opinion or a discount that would be ignored is refused."""
        chosen = {one_of("policy", name, POLICIES): self._policy(name, discount) for name in names}
        if not names or len(chosen) < len(names):
            raise InputError("policies: give at least one policy, and each of them once.")
        if discount is not None and "gittins" not in chosen:
            raise InputError(
                "only the gittins policy uses a discount. Leave it out, or use gittins."
            )
        return chosen

    def _policy(self, name: str, discount: float | None) -> Policy:
        if name == "thompson":
            return partial(thompson, self.weights)
        if name == "bayes_ucb":
            return BayesUCB(self.weights).scores
        if self.weights is not None:
            why = "uses no prior" if name == "ucb1" else "needs independent arms"
            raise InputError(f"{name} {why}, so it takes no opinion. Use thompson or bayes_ucb.")
        return ucb1 if name == "ucb1" else partial(gittins, Indices(discount))

    def mask(self, given: Any, *steps: int) -> Bools:
        """(K,) from truth values, or (steps, K) if that is offered."""
        count = len(self.arms)
        shapes = dict.fromkeys([(count,), (*steps, count)])
        by_step = {"step": steps[0]} if steps and getattr(given, "ndim", 1) == 2 else {}
        mask = numbers("mask", aligned("mask", given, {**by_step, "arm": self.names}), *shapes)
        if ((mask != 0) & (mask != 1)).any():
            raise InputError("the mask holds other numbers than 0 and 1. Give True or False.")
        if not mask.any(-1).all():
            raise InputError("the mask leaves no arm to pull. Allow at least one.")
        return mask > 0

    def among(self, arms: Iterable[Label]) -> ByArm[Bools]:
        """From the arms that are allowed."""
        given = list(arms) if isinstance(arms, Iterable) and not isinstance(arms, str) else [arms]
        if any(isinstance(arm, bool | np.bool_) for arm in given):
            raise InputError("among holds True or False. Give those as mask=, or name the arms.")
        times = np.bincount([self.number(arm) for arm in given], minlength=len(self.arms))
        if times.max() != 1:
            raise InputError(
                "among must name at least one arm, each once. For 0s and 1s use mask=."
            )
        return times > 0
