"""Giving a problem unknown rewards, from arrays or from a problem file, and writing them back."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from grl_ppl.arrays import Bools, ByPair, Floats
from grl_ppl.errors import unknown
from grl_ppl.model.assemble import relaid
from grl_ppl.model.axes import aligned
from grl_ppl.model.inputs import Place, PlacedError, as_floats, concentrations
from grl_ppl.model.names import Names, pairs_in
from grl_ppl.model.priors.families import Bernoulli, Family, Gaussian, Linear
from grl_ppl.model.priors.rewards import Rewards
from grl_ppl.model.problem import Problem
from grl_ppl.model.schema import By, Forms, Number, OneOrBy, Positive, Section, validated

MOST_FEATURES = 1000
MOST_FEATURE_VALUES = 100_000_000
SIZES = 1e-50, 1e50
"""Of a spread, so that its square and the ratios of squares are floats."""
_MISSING = {
    "mean": 0,
    "sd": 0,
    "noise": np.inf,
    "dof": np.inf,
    "ones": 0,
    "zeros": 0,
    "truth": np.nan,
}


class PairReward(Forms):
    """The prior of one pair's reward."""

    noun: ClassVar[str] = "prior"
    mean: Number | None = None
    sd: Positive | None = None
    noise: Positive | None = None
    dof: Positive | None = None
    ones: Positive | None = None
    zeros: Positive | None = None

    @classmethod
    def forms(cls) -> list[tuple[str, ...]]:
        """The sets of keys that may stand together."""
        extras = (), ("noise",), ("dof",), ("noise", "dof")
        return [*(("mean", "sd", *extra) for extra in extras), ("ones", "zeros")]


class Feature(Section):
    """A feature's values, and the prior of its weight."""

    mean: Number
    sd: Positive
    values: By[OneOrBy[Number, Number]]


class ArrayFeature(Feature):
    """As `Problem.with_unknown_rewards` takes one."""

    truth: Number | None = None


class UnknownRewards[Priors](Section):
    """What adds to the known rewards."""

    pairs: By[Priors] = {}
    features: By[Feature] = {}
    noise: Positive | None = None


def _table(problem: Problem, name: str, given: ArrayLike | None, missing: float) -> ByPair[Floats]:
    """From a number, (S,) or (S, A). NaN is missing, as are the pairs without edges."""
    shape = problem.mdp.shape
    given = missing if given is None else given
    table = as_floats(name, aligned(name, given, problem.axes, spread=True))
    if table.shape not in ((), shape[:1], shape):
        raise PlacedError((name,), f"the shape is {table.shape}. Give (), {shape[:1]} or {shape}.")
    table = table[:, None] if table.ndim == 1 else table
    return np.where(np.isnan(table) | ~problem.mdp.possible, missing, table)


def _sized(values: Floats) -> Bools:
    return (values >= SIZES[0]) & (values <= SIZES[1])


def with_unknown_rewards(
    problem: Problem,
    by_pair: Mapping[str, ArrayLike | None],
    features: Mapping[str, Mapping[str, Any]],
    *,
    costs: bool,
    place: Place = (),
) -> Problem:
    """See `Problem.with_unknown_rewards`. `place` is where they stand in a problem file."""
    if problem.own_prior and "reward" in problem.own_prior.sites:
        raise PlacedError(place, "your own prior gives the rewards. Call with_prior after this.")
    if problem.discount is None:
        raise PlacedError(("discount",), "rewards need a discount. Give one from 0 to 1.")
    mean, sd, noise, dof, ones, zeros, truth = (
        _table(problem, name, by_pair.get(name), missing) for name, missing in _MISSING.items()
    )
    values, (centre, spread, true_weights) = _features(problem, features, (*place, "features"))
    gaussian, binary, linear = sd != 0, (ones != 0) | (zeros != 0), values.any(0)
    own, sizes = gaussian | binary, f"from {SIZES[0]:g} to {SIZES[1]:g}"
    faults = {
        "its reward is unknown in two ways. Keep one of: mean and sd; ones and zeros; features.": (
            (gaussian & binary) | (own & linear)
        ),
        f"give a mean of size at most {SIZES[1]:g}.": np.abs(mean) > SIZES[1],
        f"give an sd {sizes}.": gaussian & ~_sized(sd),
        f"give a noise {sizes}.": (gaussian | linear) & ~_sized(noise) & (noise != np.inf),
        "give a dof above 2, so that the mean has a variance.": gaussian & (dof <= 2),
        "dof says how sure the noise is. Give noise too.": gaussian
        & (dof < noise)
        & np.isinf(noise),
        "give ones and zeros, both above 0.": binary & ~(_sized(ones) & _sized(zeros)),
        "a Bernoulli reward's truth is a probability. Give one from 0 to 1.": (
            binary & (np.abs(truth - 0.5) > 0.5)
        ),
        "the pairs with features have a noise. Give this one a noise too.": (
            gaussian & np.isinf(noise) & np.isfinite(noise[linear]).any()
        ),
        "give all the pairs with features the same noise.": (
            linear & (noise != noise[linear].max(initial=0))
        ),
    }
    for message, where in faults.items():
        for state, action in np.argwhere(where)[:1]:
            pair = problem.states[state], *problem.actions[action : action + 1]
            raise PlacedError((*place, "pairs", *pair), message)

    families: list[Family] = []
    if gaussian.any():
        columns = (table[gaussian] for table in (mean, sd, noise, dof))
        families.append(Gaussian(np.flatnonzero(gaussian), *columns))
    if binary.any():
        alphas = (concentrations((*place, "pairs"), table[binary]) for table in (ones, zeros))
        families.append(Bernoulli(np.flatnonzero(binary), *alphas))
    if features:
        prior = centre, np.diag(spread**-2), noise[linear][0]
        families.append(Linear(np.flatnonzero(linear), values[:, linear], *prior))
    if not families:
        raise PlacedError(
            place, "no reward is unknown. Give a pair an sd, ones and zeros, or features."
        )

    mdp, old, sign = problem.mdp, problem.unknown_rewards, np.float64(-1 if costs else 1)
    known, by_pairs = (old.known, old.known_by_pair) if old else (mdp.reward, mdp.pair_reward)
    certain = sign * mean * ~gaussian
    by_pairs = None if by_pairs is None else by_pairs + certain
    rewards = Rewards(
        tuple(families), sign, known + certain.ravel()[mdp.pair], by_pairs, own | linear
    )
    problem = replace(problem, unknown_rewards=rewards, features=tuple(map(str, features)))
    true = np.concatenate([truth[gaussian], truth[binary], true_weights])
    for missing in np.flatnonzero(~np.isfinite(true))[: int(not np.isnan(true).all())]:
        label = problem.reward_labels[missing]
        raise PlacedError(("truth",), f"the unknown reward {label!r} has no truth. Give it one.")
    return relaid(replace(problem, true_rewards=None if np.isnan(true).all() else true))


def _require_few(problem: Problem, features: Mapping[str, Any], place: Place) -> None:
    """Each feature is held as a full table of the pairs."""
    most = min(MOST_FEATURES, MOST_FEATURE_VALUES // problem.available.size)
    if not isinstance(features, Mapping) or len(features) > most:
        raise PlacedError(place, f"give up to {most:,} features, by name.")


def _features(
    problem: Problem, features: Mapping[str, Mapping[str, Any]], place: Place
) -> tuple[ByPair[Floats], Floats]:
    """Their values (F, S, A), and their weights' means, sds and truths (3, F)."""
    _require_few(problem, features, place)
    values, weights = np.zeros((len(features), *problem.mdp.shape)), np.zeros((3, len(features)))
    for i, (name, feature) in enumerate(features.items()):
        here = (*place, str(name))
        rest = {**feature, "values": {}} if isinstance(feature, Mapping) else feature
        prior = validated(ArrayFeature, rest, here)
        values[i] = _table(problem, ".".join(map(str, here)), feature.get("values"), 0)
        if not (values[i].any() and np.abs(values[i]).max() <= SIZES[1]):
            raise PlacedError((*here, "values"), "give finite values, not all of them 0.")
        if not _sized(np.array(prior.sd)):
            raise PlacedError((*here, "sd"), f"give one from {SIZES[0]:g} to {SIZES[1]:g}.")
        weights[:, i] = prior.mean, prior.sd, np.nan if prior.truth is None else prior.truth
    return values, weights


def from_file(problem: Problem, file: Any) -> Problem:
    """Add a problem file's `unknown_rewards` or `unknown_costs`, and their truth."""
    key = "unknown_costs" if file.unknown_costs else "unknown_rewards"
    section, truth = file.unknown_costs or file.unknown_rewards, file.truth
    if file.unknown_costs and file.unknown_rewards:
        raise PlacedError((key,), "unknown_rewards are given too. Keep one: a cost is a minus.")
    if section is None:
        if truth and (truth.rewards or truth.weights):
            raise PlacedError(("truth",), "no reward is unknown. Leave out rewards and weights.")
        return problem

    names = Names("state", problem.states), Names("action", problem.actions)
    true_rewards, true_weights = (truth.rewards, truth.weights) if truth else ({}, {})

    def filled(place: Place, entries: Mapping[str, Any], among: ByPair[Bools], fault: str) -> Any:
        for here, pair, entry in pairs_in(place, entries, *names, problem.terminal):
            if isinstance(entry, dict):
                raise PlacedError(here, "this problem has no actions. Give a number.")
            if entry and not among[pair].any():
                raise PlacedError(here, f"this pair {fault}. Remove it.")
            yield pair, entry

    _require_few(problem, section.features, (key, "features"))
    shape, possible, absent = problem.mdp.shape, problem.mdp.possible, "has no transitions"
    tables = {name: np.full(shape, np.nan) for name in _MISSING}
    tables["noise"][:] = section.noise or np.nan
    for pair, prior in filled((key, "pairs"), section.pairs, possible, absent):
        for name in prior.model_fields_set:
            tables[name][pair] = getattr(prior, name)
    own = np.isfinite(tables["sd"]) | np.isfinite(tables["ones"])
    for pair, value in filled(("truth", "rewards"), true_rewards, own, "has no unknown of its own"):
        tables["truth"][pair] = value
    for name in true_weights.keys() - section.features.keys():
        raise PlacedError(("truth", "weights", name), unknown("feature", name, [*section.features]))
    features = {}
    for name, feature in section.features.items():
        values = np.zeros(shape)
        for pair, value in filled(
            (key, "features", name, "values"), feature.values, possible, absent
        ):
            values[pair] = value
        features[name] = dict(feature) | {"values": values, "truth": true_weights.get(name)}
    return with_unknown_rewards(
        problem, tables, features, costs=key == "unknown_costs", place=(key,)
    )


def to_file(problem: Problem, rewards: Rewards) -> tuple[dict[str, Any], dict[str, Any]]:
    """The problem file's keys for the unknown rewards, and those that go under `truth`."""
    section: dict[str, Any] = {"pairs": {}, "features": {}}
    truth: dict[str, Any] = {"rewards": {}, "weights": {}}

    def put(nested: dict[str, Any], pair: int, entry: object) -> None:
        problem.put(nested, *divmod(int(pair), problem.mdp.shape[1]), entry)

    true = rewards.mean if problem.true_rewards is None else problem.true_rewards
    for family, values in rewards.split(true):
        if isinstance(family, Linear):
            for i, name in enumerate(problem.features):
                feature: dict[str, Any] = {"mean": family.mean[i].item(), "values": {}}
                for at in np.flatnonzero(family.features[i]):
                    put(feature["values"], family.pairs[at], family.features[i, at].item())
                section["features"][name] = feature | {"sd": family.precision[i, i].item() ** -0.5}
                truth["weights"][name] = values[i].item()
            section |= {"noise": float(family.noise)} if np.isfinite(family.noise) else {}
            continue
        columns = {name: column for name, column in vars(family).items() if name != "pairs"}
        for i, pair in enumerate(family.pairs):
            prior = {name: c[i].item() for name, c in columns.items() if np.isfinite(c[i])}
            put(section["pairs"], pair, prior)
            put(truth["rewards"], pair, values[i].item())
    key = "unknown_costs" if rewards.sign < 0 else "unknown_rewards"
    return {key: section}, {} if problem.true_rewards is None else truth
