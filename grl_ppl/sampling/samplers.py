"""The three exact samplers behind one call, and the choice among them."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, get_args

import jax
import numpy as np
from numpyro.infer.util import constrain_fn, potential_energy

from grl_ppl.arrays import Array, Floats, Ints
from grl_ppl.beliefs.belief import Belief
from grl_ppl.errors import InputError, unknown
from grl_ppl.mdp.bellman import Optimum
from grl_ppl.model.counts import Counts, as_counts
from grl_ppl.model.factors.boltzmann import Boltzmann
from grl_ppl.model.factors.opinions import PerState
from grl_ppl.model.factors.shares import Shares
from grl_ppl.model.priors.dirichlet import can_underflow
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.priors.rewards import Rewards
from grl_ppl.model.problem import Problem
from grl_ppl.model.program import Coupling, Model
from grl_ppl.model.sites import Knowledge
from grl_ppl.parallel import in_threads
from grl_ppl.progress import progress
from grl_ppl.sampling.gibbs import Gibbs
from grl_ppl.sampling.laplace import Frame, laplace
from grl_ppl.sampling.nuts import run_nuts
from grl_ppl.sampling.rows import Tilted

Method = Literal["auto", "nuts"]

MOST_NUMBERS = 2 * 10**9
"""In one set of draws: 16 GB."""
MOST_PARAMETERS_FOR_NUTS = 5000
"""Above this, NUTS is too slow to stand in for the Gibbs sampler."""
RARE, WEIGHTY = 1e-3, 0.05
"""NUTS misses a region that is rarer than this without a statement, and weightier with it."""
MOST_TO_FRAME = 100
"""Coordinates of the rewards and the scale, for Laplace's method to be used."""


@dataclass(frozen=True, eq=False)
class Sample:
    """Every array starts with (chain, draw)."""

    sampler: Literal["direct", "gibbs", "nuts"]
    theta: Floats
    logs: Floats | None
    """Log θ, where the sampler kept it; always where θ could have underflowed."""
    solved: Optimum | None = None
    """The optimum of each draw, where the sampler had to find it anyway."""
    pi: Floats | None = None
    """The expert's policy, where the sampler did not integrate it out."""
    stats: dict[str, Array] = field(default_factory=dict)
    slow_rows: Ints | None = None
    """The rows, from the slowest to mix, where the sampler knows."""
    rho: Floats | None = None
    """The unknown rewards, if there are any."""
    scale: Floats | None = None
    """Of the recorded choices, if it is inferred."""


def direct(
    mixtures: Sequence[Mixture | Tilted],
    rng: np.random.Generator,
    draws: int,
    rewards: Sequence[Rewards | None] = (),
) -> Sample:
    """Independent draws from a closed form for each chain, of θ and of any unknown rewards."""
    theta = np.empty((len(mixtures), draws, mixtures[0].concentration.shape[1]))
    logs = np.empty_like(theta) if any(can_underflow(m.concentration) for m in mixtures) else None
    step, streams = max(2**17 // max(theta.shape[2], 1), 1), rng.spawn(len(mixtures))

    def fill(chain: int) -> None:
        for first in range(0, draws, step):
            part = mixtures[chain].log_draws(streams[chain], min(step, draws - first))
            np.exp(part, out=theta[chain, first : first + step])
            if logs is not None:
                logs[chain, first : first + step] = part

    in_threads(fill, range(len(mixtures)))
    rho = [each.draws(rng, draws) for each in rewards if each]
    return Sample("direct", theta, logs, rho=np.array(rho) if rho else None)


type Point = dict[str, Array]


def _sites(model: Model, z: Point) -> Point:
    """Flat coordinates for each site. `rest` holds those of the knowledge's sites, end to end."""
    flat = {name: coordinates.ravel() for name, coordinates in z.items() if name != "rest"}
    sizes = model.knowledge.sizes if model.knowledge and "rest" in z else {}
    ends = np.cumsum(list(sizes.values()))
    return flat | {n: z["rest"][end - sizes[n] : end] for n, end in zip(sizes, ends, strict=True)}


def _potential(model: Model, z: Point) -> Array:
    return potential_energy(model, (), {"integrate_pi": True}, _sites(model, z))


@jax.jit
def _slope(model: Model, rest: Array) -> tuple[Array, Array]:
    """In `rest`, at a typical θ."""
    typical = {"theta": jax.numpy.zeros(model.theta_prior.chart.z_shape)}
    return jax.value_and_grad(lambda rest: _potential(model, typical | {"rest": rest}))(rest)


def _framed(frame: Frame | None, z: Point) -> Point:
    return z if frame is None else z | {"rest": frame.centre + frame.root @ z["rest"]}


@dataclass(frozen=True)
class _Posterior:
    """The model as a target for NUTS, in the coordinates of its sites' charts."""

    def potential(self, arguments: tuple[Model, Frame | None], z: Point) -> Array:
        return _potential(arguments[0], _framed(arguments[1], z))

    def record(self, arguments: tuple[Model, Frame | None], z: Point) -> Point:
        model, frame = arguments
        kept = {"log_theta": model.theta_prior.chart.log_entries(z["theta"])}
        if model.knowledge and "rest" in z:
            rest = _sites(model, {"rest": _framed(frame, z)["rest"]})
            sites = constrain_fn(model.knowledge.unknowns, (), {}, rest, return_deterministic=True)
            kept |= {name: sites[name] for name in ("reward", "scale") if name in sites}
        return kept | ({"pi": model.pi_prior.chart.value(z["pi"])} if "pi" in z else {})

    def jump(self, arguments: Any, z: Any, key: Array) -> None:
        return None


def sample_chains(
    problem: Problem,
    coupling: Coupling | None,
    seen: Floats,
    rng: np.random.Generator,
    *,
    draws: int,
    method: Method,
    spacing: int = 1,
    attempt: int = 0,
    logs: Sequence[Counts] = (),
) -> Sample:
    """One chain for each (chain, D) of counts. `spacing` thins the chains further.

    `logs` has the whole of each chain's log, for its rewards and its ambiguous transitions.
    """
    if method not in get_args(Method):
        raise InputError(f"method: {unknown('method', str(method), get_args(Method))}")
    numbers = (
        len(seen)
        * draws
        * (len(problem.prior) + len(problem.reward_labels) + 2 * problem.available.size)
    )
    if numbers > MOST_NUMBERS:
        raise InputError(f"These draws would take {8 * numbers / 1e9:.0f} GB. Ask for fewer.")
    alphas, with_pi = problem.prior + seen, isinstance(coupling, Boltzmann)
    logs = logs or [as_counts(problem, None)] * len(seen)
    known = {log: Knowledge.of(log, log.ambiguous) for log in dict.fromkeys(logs)}
    knowledge = [known[log] for log in logs]
    rewards = [each.rewards if each else None for each in knowledge]
    sources = _sources(problem, alphas, logs) if method == "auto" or not alphas.size else None
    nothing = not (alphas.size or problem.unknown_rewards or problem.infers_scale)
    by_rows = not (problem.values_tilt or problem.has_choices or with_pi)
    if sources and not with_pi and (nothing or (method == "auto" and by_rows)):
        return direct(sources, rng, draws, rewards)
    if (
        sources
        and isinstance(coupling, PerState)
        and not (problem.unknown_rewards or problem.has_choices)
    ):
        gibbs = Gibbs(problem, coupling, alphas, rng, sources if any(knowledge) else ())
        if not gibbs.stalls or len(problem.prior) > MOST_PARAMETERS_FOR_NUTS:
            rows, solved = gibbs.run(draws, spacing)
            return Sample("gibbs", *rows, solved, slow_rows=np.argsort(gibbs.rates))

    if method == "auto" and any(knowledge) and len(problem.prior) > MOST_PARAMETERS_FOR_NUTS:
        raise InputError(
            f"method: this knowledge needs NUTS, which is very slow above "
            f"{MOST_PARAMETERS_FOR_NUTS:,} unknown probabilities. Give opinions in place of "
            "choices, and known rewards, or insist with the method 'nuts'."
        )
    _require_within_reach(problem, alphas, logs)
    if problem.ambiguity and any(knowledge):  # Chains share compiled code, so all need the factor.
        none = np.zeros(len(problem.ambiguity.sets))
        knowledge = [
            Knowledge.of(log, none if log.ambiguous is None else log.ambiguous) for log in logs
        ]
    models = [Model.of(problem, n, coupling, each) for n, each in zip(seen, knowledge, strict=True)]
    shapes = {"theta": models[0].theta_prior.chart.z_shape}
    shapes |= {"pi": models[0].pi_prior.chart.z_shape} if with_pi else {}
    rest = sum(knowledge[0].sizes.values()) if knowledge[0] else 0
    shapes |= {"rest": (rest,)} if rest else {}
    framed = problem.has_choices and 0 < rest <= MOST_TO_FRAME
    with progress("Finding the posterior") if framed else nullcontext():
        frames = {
            log: laplace(partial(_slope, jax.device_put(model)), rest) if framed else None
            for log, model in dict(zip(logs, models, strict=True)).items()
        }
    arguments = [(model, frames[log]) for model, log in zip(models, logs, strict=True)]
    run = run_nuts(_Posterior(), arguments, shapes, rng, draws=draws, thin=spacing, attempt=attempt)
    found = run.draws
    theta = np.exp(found["log_theta"])
    if isinstance(coupling, Boltzmann):
        coupling.verify(theta.reshape(len(seen) * draws, alphas.shape[1]))
    others = {"pi": found.get("pi"), "rho": found.get("reward"), "scale": found.get("scale")}
    return Sample("nuts", theta, found["log_theta"], stats=run.stats, **others)


def _require_within_reach(problem: Problem, alphas: Floats, logs: Sequence[Counts]) -> None:
    """Such a region is a second mode, and chains that all miss it would look healthy."""
    if not (shares := Shares.of(problem)):
        return
    said = [each for each in problem.claims if each.kind == "share"]
    for log, alpha in dict(zip(logs, alphas, strict=True)).items():
        plain = Mixture.single(problem.rows, alpha)
        holds = shares.mean_holds(plain if log.ambiguous is None else Belief.conjugate(log).mixture)
        weight = shares.factors[1] * holds / np.exp(shares.log_factors(holds))
        for i in np.flatnonzero((holds < RARE) & (weight > WEIGHTY)):
            raise InputError(
                f"statements: this needs NUTS, which would not find where “{said[i].text}”: the "
                f"prior and the log give that a probability of {holds[i]:.1g}. Say it in the "
                "row's prior instead."
            )


def _sources(
    problem: Problem, alphas: Floats, logs: Sequence[Counts]
) -> list[Mixture | Tilted] | None:
    """Each chain's exact posterior given all that bears on single rows; None if out of reach."""
    shares, found = Shares.of(problem), list["Mixture | Tilted"]()
    for chain, (alpha, log) in enumerate(zip(alphas, logs, strict=True)):
        if chain and log is logs[chain - 1] and np.array_equal(alpha, alphas[chain - 1]):
            found.append(found[-1])
            continue
        mixture = Mixture.single(problem.rows, alpha)
        if log.ambiguous is not None:
            if (belief := Belief.conjugate(log)).reduced:
                return None
            mixture = belief.mixture
        tilted = shares and Tilted(mixture, shares)
        if tilted and not tilted.practical:
            return None
        found.append(tilted or mixture)
    return found
