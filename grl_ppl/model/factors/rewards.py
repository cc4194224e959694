"""Unknown rewards ρ, and the rewards in the log.

ρ is drawn from its conjugate prior as updated by the log, which is the prior times the likelihood
up to a constant. Its sites are standardised, so NUTS meets variables of unit scale. Only where the
user's prior gives ρ is the likelihood a term of its own.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro

from grl_ppl.arrays import Array, ByTerm, Floats, Ints, namespace
from grl_ppl.errors import InputError
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.counts import Counts
from grl_ppl.model.factor import BOTH_WAYS, HIDDEN, Factor, Reads, Variant, standard_normal
from grl_ppl.model.inputs import numbers
from grl_ppl.model.priors import unknown_rewards
from grl_ppl.model.priors.chart import RowChart
from grl_ppl.model.priors.distribution import DirichletMixture
from grl_ppl.model.priors.families import Bernoulli, Family, Gaussian, Tally
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.priors.own import gives_rewards
from grl_ppl.model.priors.rewards import Rewards
from grl_ppl.model.priors.unknown_rewards import PairReward, UnknownRewards
from grl_ppl.model.problem import Problem
from grl_ppl.model.schema import By
from grl_ppl.model.world import World


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class LoggedRewards(Factor):
    """Its site is `reward`."""

    name, noun, source, is_data = "rewards", "unknown rewards", "log", True

    prior: Rewards
    posterior: Rewards | None
    """None where the user's prior gives ρ."""
    coins: DirichletMixture | None
    """The Bernoulli rewards' chances, each with its complement."""
    tally: Tally | None
    """The rewards seen, where they are not in `posterior`."""

    @classmethod
    def reads(cls, problem: Problem) -> Reads | None:
        """Their update is conjugate."""
        return "counts" if problem.unknown_rewards else None

    @classmethod
    def of(cls, log: Counts) -> Self:
        """After the log's rewards."""
        prior = log.problem.unknown_rewards
        assert prior is not None
        return cls(prior, None if gives_rewards(log.problem) else prior, None, None).given(log)

    def given(self, log: Counts) -> Self:
        """After the log's rewards."""
        if self.posterior is None:
            return replace(self, tally=log.rewards)
        posterior = self.prior.update(log.rewards)
        coins = (_coins(family) for family in posterior.families if isinstance(family, Bernoulli))
        return replace(self, posterior=posterior, coins=next(coins, None))

    def log_terms(self, world: World) -> ByTerm:
        """(..., K) the Gaussian likelihood under the user's prior; otherwise nothing is left."""
        rho = world.sites["reward"]
        if self.tally is None:
            return 0 * rho
        family: Any = self.prior.families[0]
        seen, mean, _ = (each[family.pairs] for each in self.tally)
        return -seen * ((mean - rho) / family.noise) ** 2 / 2

    def sites(self) -> dict[str, Array]:
        """ρ, family by family."""
        if self.posterior is None:
            return {}
        parts = [self._part(family) for family in self.posterior.families]
        return {"reward": numpyro.deterministic("reward", jnp.concatenate(parts, -1))}

    def _part(self, family: Family) -> Array:
        if isinstance(family, Bernoulli):
            return numpyro.sample("reward_chance", self.coins, infer=HIDDEN)[..., ::2]
        if isinstance(family, Gaussian):
            return family.mean + family.sd * _standard_t("standard_reward", family.dof)
        return family.mean + standard_normal("standard_weight", len(family.mean)) @ family.root

    def with_drawn_sites(self, worlds: World, rng: np.random.Generator) -> World:
        """From the closed form."""
        if self.posterior is None or "reward" in worlds.sites:
            return worlds
        return worlds.with_sites({"reward": self.posterior.draws(rng, len(worlds.theta))})

    def log_density_of_sites(self, worlds: World) -> Floats | float:
        """Under the closed form."""
        return self.posterior.log_density(worlds.sites["reward"]) if self.posterior else 0.0

    def simulate(
        self, worlds: World, logs: list[Counts], observations: int, rng: np.random.Generator
    ) -> list[Counts]:
        """So many rewards of each pair that has a noise."""
        rewards, rho = self.prior, worlds.sites["reward"]
        pairs = np.flatnonzero(rewards.unknown.ravel() & np.isfinite(rewards.noise))
        pairs = pairs.repeat(observations)
        means = rewards.by_pair(rho).reshape(len(rho), -1)[:, pairs]
        gaussian = rng.normal(means, rewards.noise_given(rng, rho)[:, pairs])
        coins = rewards.sign * (rng.random(means.shape) < rewards.sign * means)
        return [
            replace(log, rewards=Tally.of(rewards.unknown.size, pairs, paid, np.ones(len(pairs))))
            for log, paid in zip(
                logs, np.where(rewards.binary[pairs], coins, gaussian), strict=True
            )
        ]

    @classmethod
    def variants(cls, problem: Problem) -> Iterator[Variant]:
        """The strength of their prior."""
        assert problem.unknown_rewards is not None
        for change, factor in () if gives_rewards(problem) else BOTH_WAYS:
            varied = replace(problem, unknown_rewards=problem.unknown_rewards.strengthened(factor))
            yield Variant("strength of the rewards' prior", change, varied)

    @classmethod
    def file_keys(cls, has_actions: bool) -> dict[str, Any]:
        """`unknown_rewards` or `unknown_costs`."""
        section = UnknownRewards[By[PairReward]] if has_actions else UnknownRewards[PairReward]
        return dict.fromkeys(["unknown_rewards", "unknown_costs"], section)

    @classmethod
    def from_file(cls, problem: Problem, file: Any) -> Problem:
        """With their truth."""
        return unknown_rewards.from_file(problem, file)

    @classmethod
    def to_file(cls, problem: Problem) -> dict[str, Any]:
        """With their part of `truth`."""
        if problem.unknown_rewards is None:
            return {}
        priors, truth = unknown_rewards.to_file(problem, problem.unknown_rewards)
        return priors | ({"truth": truth} if truth else {})


def _standard_t(name: str, dof: Array) -> Array:
    """A site that is Student's t, and normal where `dof` is infinite."""
    z, finite = standard_normal(name, len(dof)), jnp.where(jnp.isinf(dof), 3, dof)
    # The factor gives this stretch of z the t density. Its tails stay as light as a normal's.
    stretch = (1.5 / finite) ** 0.5
    t = jnp.sinh(stretch * z) / stretch
    ratio = jnp.log(jnp.cosh(stretch * z)) - (finite + 1) / 2 * jnp.log1p(t**2 / finite) + z**2 / 2
    numpyro.factor(f"{name}_tails", jnp.where(jnp.isinf(dof), 0, ratio).sum(-1))
    return jnp.where(jnp.isinf(dof), z, t)


def _coins(family: Bernoulli) -> DirichletMixture:
    alpha = namespace(family.ones).column_stack([family.ones, family.zeros]).ravel()
    rows = Groups.of(np.arange(len(alpha)) // 2)
    return DirichletMixture(Mixture.single(rows, alpha), RowChart.of(rows, alpha))


def one_reward(problem: Problem, edge: int, reward: float) -> Tally | None:
    """Of one transition; None if its reward is known anyway."""
    rewards, paid = problem.unknown_rewards, numbers("reward", reward, (), signed=True)
    pair = problem.mdp.state[[edge]] * problem.mdp.shape[1] + problem.mdp.action[edge]
    if rewards is None or not rewards.unknown.flat[pair[0]]:
        return None
    beyond = paid - rewards.known[[edge]]
    for _, reason in unusable(problem, rewards, pair, beyond):
        raise InputError(f"reward: {paid} {reason}")
    return Tally.of(rewards.unknown.size, pair, beyond, np.ones(1))


def unusable(
    problem: Problem, rewards: Rewards, pair: Ints, beyond: Floats
) -> Iterator[tuple[int, str]]:
    """Those of some rewards, less their known parts, that cannot be learned from, and why."""
    noise, own = rewards.noise[pair], rewards.sign * beyond
    faults = {
        "is not a usable number. Give digits alone, with one decimal mark throughout.": ~(
            np.abs(own) < 1e100
        ),
        "cannot come from {}, whose unknown part is 0 or 1. Correct it, or give the pair a mean "
        "and an sd.": (noise == 0) & (np.minimum(np.abs(own), np.abs(own - 1)) > 1e-9),
        "cannot be weighed, as the problem gives no noise for {}. Give one, or leave this out.": (
            np.isinf(noise)
        ),
    }
    for reason, where in faults.items():
        for i in np.flatnonzero(where):
            yield int(i), reason.format(problem.describe(*divmod(pair[i], problem.mdp.shape[1])))
