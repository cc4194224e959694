"""The model as a target for NUTS, in the unconstrained coordinates of its NumPyro sites."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from numpyro import handlers
from numpyro.distributions import constraints
from numpyro.distributions.transforms import biject_to
from numpyro.infer.util import potential_energy

from grl_ppl.arrays import Array, jax_key
from grl_ppl.errors import InputError
from grl_ppl.model.counts import Counts
from grl_ppl.model.factors.choices import RecordedChoices
from grl_ppl.model.factors.own import OwnFactors, own_code
from grl_ppl.model.joint import Model
from grl_ppl.model.priors.chart import lowest_log
from grl_ppl.model.priors.rows import RowPrior
from grl_ppl.model.tracing import is_latent, log_probability, recorded
from grl_ppl.model.world import Process, World
from grl_ppl.progress import progress
from grl_ppl.sampling.draws import Draws
from grl_ppl.sampling.laplace import Frame, laplace
from grl_ppl.sampling.nuts import run_nuts

MOST_TO_FRAME = 100
"""Coordinates of the rewards and the scale, for Laplace's method to be used."""
SATURATED = 33
"""A log odds beyond which NumPyro's own maps round a probability to 1, and bias the draws."""

type Point = dict[str, Array]


def _sites(model: Model, values: Callable[[Any], Array | None]) -> Any:
    """The trace of all the sites, with these values. Only the user's factors have to run for it."""
    function = model if model.find(OwnFactors) else model.world
    with handlers.block():
        return handlers.trace(handlers.substitute(function, substitute_fn=values)).get_trace()


def _transform(site: Any) -> Any:
    return biject_to(site["fn"].support)


def _unconstrained(trace: Any) -> Point:
    latent = filter(is_latent, trace.values())
    return {site["name"]: _transform(site).inv(site["value"]) for site in latent}


@jax.jit
def prior_point(model: Model, key: Array) -> tuple[Point, Array]:
    """A draw of the sites from their priors, unconstrained; and the potential there."""
    with handlers.block():
        trace = handlers.trace(handlers.seed(model, key)).get_trace()
    z = {n: jnp.nan_to_num(a, posinf=30, neginf=-30) for n, a in _unconstrained(trace).items()}
    return z, potential_energy(model, (), {}, z)


@jax.jit
def _shapes(model: Model) -> Point:
    """Zeros in the shapes of the unconstrained sites."""

    def anything(site: Any) -> Array | None:
        if not is_latent(site):
            return None
        return jnp.zeros(site["kwargs"]["sample_shape"] + site["fn"].shape())

    latent = filter(is_latent, _sites(model, anything).values())
    return {s["name"]: jnp.zeros(_transform(s).inverse_shape(s["value"].shape)) for s in latent}


def site_shapes(model: Model, *, rows: bool = True) -> dict[str, tuple[int, ...]]:
    """Of the unconstrained sites, with or without the Dirichlet `rows`."""
    shapes = {name: each.shape for name, each in _shapes.eval_shape(model).items()}
    return shapes if rows else {name: shape for name, shape in shapes.items() if name != "theta"}


def _others(z: Point) -> tuple[Array, Callable[[Array], Any]]:
    """Every site but the Dirichlet rows as one vector, and the way back."""
    return ravel_pytree({name: each for name, each in z.items() if name != "theta"})


def density_beyond_rows(model: Model, logs: Array, others: Array) -> tuple[Array, Point]:
    """The model's log density less the Dirichlet rows' prior and counts; and the sites' values."""
    z, has_rows = _others(_shapes(model))[1](others), isinstance(model.prior, RowPrior)

    def value(site: Any) -> Array | None:
        if has_rows and site["name"] == "theta":
            return jnp.exp(jnp.maximum(logs, lowest_log(logs)))
        return _transform(site)(z[site["name"]]) if is_latent(site) else None

    with handlers.block():
        trace = handlers.trace(handlers.substitute(model, substitute_fn=value)).get_trace()
    for name in ("theta", "transitions_factor") if has_rows else ():
        del trace[name]
    total = sum(log_probability(site) for site in trace.values() if site["type"] == "sample")
    for name, each in z.items():
        total += _transform(trace[name]).log_abs_det_jacobian(each, trace[name]["value"]).sum()
    return total, recorded(trace)


def _framed(frame: Frame | None, z: Point) -> Point:
    """The frame covers every site but θ."""
    if frame is None:
        return z
    rest, unravel = _others(z)
    return z | dict(unravel(frame.centre + frame.root @ rest))


@jax.jit
def _slope(model: Model, rest: Array) -> tuple[Array, Array]:
    """The potential and its gradient in the rewards and the scale, with θ held at its centre."""

    def potential(rest: Array) -> Array:
        z = _framed(Frame(rest, jnp.eye(len(rest))), _shapes(model))
        return potential_energy(model, (), {}, z)

    return jax.value_and_grad(potential)(rest)


@dataclass(frozen=True)
class _Posterior:
    def potential(self, arguments: tuple[Model, Frame | None], z: Point) -> Array:
        return potential_energy(arguments[0], (), {}, _framed(arguments[1], z))

    def record(self, arguments: tuple[Model, Frame | None], z: Point) -> Any:
        model, z = arguments[0], _framed(arguments[1], z)
        trace = _sites(model, lambda s: _transform(s)(z[s["name"]]) if is_latent(s) else None)
        sites = recorded(trace)
        logs = jnp.log(sites.pop("theta"))
        if isinstance(model.prior, RowPrior):
            chart = model.prior.distribution.chart
            logs = chart.log_entries(z["theta"].reshape(chart.z_shape))
        saturated = {name: (z[name] > SATURATED).any() for name in z if _rounds(trace[name]["fn"])}
        return logs, sites, saturated, _others(z)[0]

    def jump(self, arguments: Any, z: Any, key: Array) -> None:
        return None


def _rounds(distribution: Any) -> bool:
    support = distribution.support
    while isinstance(support, constraints.independent):
        support = support.base_constraint
    return support is constraints.simplex or isinstance(support, constraints.interval)


def _from_the_prior(model: Model, rng: np.random.Generator) -> Point:
    """The user's sites may be on any scale, so their chains start from their priors."""
    for _ in range(100):
        z, potential = prior_point(model, jax_key(rng))
        if np.isfinite(potential):
            return dict(z)
    raise InputError(
        "The log posterior is not finite in any of 100 draws of the prior. Check that your factors "
        "give numbers, and that they rule out only a part of the worlds."
    )


def by_nuts(
    model: Model,
    logs: Sequence[Counts],
    rng: np.random.Generator,
    *,
    draws: int,
    spacing: int,
    caution: int,
) -> Draws:
    """A chain for each log."""
    problem, models = logs[0].problem, {log: model.given(log) for log in dict.fromkeys(logs)}
    shapes = site_shapes(models[logs[0]])
    rest = sum(int(np.prod(shape)) for name, shape in shapes.items() if name != "theta")
    own, chosen = own_code(problem), RecordedChoices.tilts(problem)
    framed = chosen and not own and 0 < rest <= MOST_TO_FRAME
    with progress("Finding the posterior") if framed or own else nullcontext():
        frames: list[Frame | None] = []
        for log, chains in groupby(logs):
            points = 1.5 * rng.standard_normal((len(list(chains)), rest))
            points[0] = 0
            slope = partial(_slope, jax.device_put(models[log]))
            frames += laplace(slope, points) if framed else [None] * len(points)
        starts = [_from_the_prior(models[log], rng) for log in logs] if own else None
    arguments = [(models[log], frame) for log, frame in zip(logs, frames, strict=True)]
    run = run_nuts(
        _Posterior(),
        arguments,
        shapes,
        rng,
        draws=draws,
        thin=spacing,
        attempt=caution,
        starts=starts,
    )
    log_theta, sites, saturated, others = run.draws
    for name in (name for name, each in saturated.items() if each.mean() > 1e-3):
        raise InputError(
            f"The site {name!r} comes within 1e-14 of its upper bound, where NumPyro rounds it and "
            "the draws are biased. Sample its log odds instead, or give it larger concentrations."
        )
    worlds = World(Process.of(problem), np.exp(log_theta), sites, log_theta)
    return Draws(logs[0], worlds, "nuts", run.stats, coordinates=others)
