"""The three exact samplers behind one call, and the choice among them."""

from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import numpy as np
from numpyro.infer.util import potential_energy

from grl_ppl.arrays import Array, Floats, Ints
from grl_ppl.beliefs.dirichlet import can_underflow
from grl_ppl.beliefs.mixture import Mixture
from grl_ppl.errors import InputError, unknown
from grl_ppl.generative.boltzmann import Boltzmann
from grl_ppl.generative.model import Coupling, Model
from grl_ppl.generative.per_state import PerState
from grl_ppl.mdp.bellman import Optimum
from grl_ppl.parallel import in_threads
from grl_ppl.problem.problem import Problem
from grl_ppl.sampling.gibbs import Gibbs
from grl_ppl.sampling.nuts import run_nuts

Method = Literal["auto", "nuts"]

MOST_NUMBERS = 2 * 10**9
"""In one set of draws: 16 GB."""
MOST_PARAMETERS_FOR_NUTS = 5000
"""Above this, NUTS is too slow to stand in for a Gibbs sampler that stalls."""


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


def direct(mixtures: list[Mixture], rng: np.random.Generator, draws: int) -> Sample:
    """Independent draws from a closed form for each chain."""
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
    return Sample("direct", theta, logs)


@dataclass(frozen=True)
class _Posterior:
    """The model as a target for NUTS, in the coordinates of its sites' charts."""

    def potential(self, model: Model, z: dict[str, Array]) -> Array:
        flat = {name: coordinates.ravel() for name, coordinates in z.items()}
        return potential_energy(model, (), {"integrate_pi": True}, flat)

    def record(self, model: Model, z: dict[str, Array]) -> dict[str, Array]:
        kept = {"log_theta": model.theta_prior.chart.log_entries(z["theta"])}
        return kept | ({"pi": model.pi_prior.chart.value(z["pi"])} if "pi" in z else {})

    def jump(self, model: Model, z: Any, key: Array) -> None:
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
) -> Sample:
    """One chain for each (chain, D) of counts. `spacing` thins the chains further."""
    if method not in get_args(Method):
        raise InputError(f"method: {unknown('method', str(method), get_args(Method))}")
    numbers = len(seen) * draws * (len(problem.prior) + 2 * problem.available.size)
    if numbers > MOST_NUMBERS:
        raise InputError(f"These draws would take {8 * numbers / 1e9:.0f} GB. Ask for fewer.")
    alphas, with_pi = problem.prior + seen, isinstance(coupling, Boltzmann)
    if not with_pi and ((method == "auto" and problem.is_conjugate) or not alphas.size):
        return direct([Mixture.single(problem.rows, alpha) for alpha in alphas], rng, draws)
    if method == "auto" and isinstance(coupling, PerState):
        gibbs = Gibbs(problem, coupling, alphas, rng)
        if not gibbs.stalls or len(problem.prior) > MOST_PARAMETERS_FOR_NUTS:
            rows, solved = gibbs.run(draws, spacing)
            return Sample("gibbs", *rows, solved, slow_rows=np.argsort(gibbs.rates))

    models = [Model.of(problem, counts, coupling) for counts in seen]
    shapes = {"theta": models[0].theta_prior.chart.z_shape}
    shapes |= {"pi": models[0].pi_prior.chart.z_shape} if with_pi else {}
    run = run_nuts(_Posterior(), models, shapes, rng, draws=draws, thin=spacing, attempt=attempt)
    logs = run.draws["log_theta"]
    theta = np.exp(logs)
    if isinstance(coupling, Boltzmann):
        coupling.verify(theta.reshape(len(seen) * draws, alphas.shape[1]))
    return Sample("nuts", theta, logs, pi=run.draws.get("pi"), stats=run.stats)
