"""The fast exact sampler: chains of the sweeps in `sweep`, warmed up and thinned."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.arrays import Array, Floats, jax_key
from grl_ppl.mdp.batches import verified
from grl_ppl.model.joint import Model
from grl_ppl.model.priors.dirichlet import can_underflow, log_draws
from grl_ppl.model.priors.mixture import Mixture
from grl_ppl.model.problem import Problem
from grl_ppl.model.world import Process, World
from grl_ppl.progress import progress
from grl_ppl.sampling.chains import Chains
from grl_ppl.sampling.rows import Tilted
from grl_ppl.sampling.sweep import ACCEPTANCE, Noise, Plan, Point, Rows, point_at, sweep

CANDIDATES = 2
WARM_UP = 60
"""Sweeps that size the batches; as many again measure how often each row changes."""
WARM_UP_IN_DRAWS = 25
MOST_SWEEPS_PER_DRAW = 100
NUMBERS_IN_A_STRIDE = 2**16


class _State(NamedTuple):
    point: Point
    size: Array
    sweeps: Array
    key: Array


class _Inputs(NamedTuple):
    alpha: Array
    gammas: Array | None
    """(sweeps, K, D) variates of Gamma(α) or, if logs are kept, Gamma(α + 1), from the host."""
    logs: Array | None = None
    """Or the candidates themselves, as log θ."""


def _theta(plan: Plan, gammas: Array, alpha: Array, key: Array, in_logs: bool) -> Rows:
    if not in_logs:
        return Rows(plan.rows.normalise(gammas), None)
    shrinkage = jax.random.exponential(key, gammas.shape) / alpha
    logs = plan.rows.log_normalise(jnp.log(gammas) - shrinkage)
    return Rows(jnp.exp(logs), logs)


@dataclass(frozen=True)
class _Stride:
    length: int
    in_logs: bool

    def __call__(self, plan: Plan, state: _State, inputs: _Inputs) -> tuple[_State, Any]:
        key, *keys = jax.random.split(state.key, 4)
        shape, (states, actions) = (self.length, CANDIDATES), plan.own.shape
        gammas = inputs.gammas
        if gammas is None and inputs.logs is None:
            gammas = jax.random.gamma(
                keys[0], inputs.alpha + self.in_logs, (*shape, len(plan.edge_of))
            )
        sizes = CANDIDATES * states * actions, 2 * states
        uniforms = jax.random.uniform(
            keys[1], (self.length, sum(sizes) + CANDIDATES * plan.shared_rows)
        )
        offers, batches, shared = jnp.split(uniforms, np.cumsum(sizes), axis=1)
        if inputs.logs is None:
            candidates = _theta(plan, gammas, inputs.alpha, keys[2], self.in_logs)
        else:
            candidates = Rows(jnp.exp(inputs.logs), inputs.logs if self.in_logs else None)
        noises = Noise(
            candidates,
            offers.reshape(*shape, states, actions),
            batches.reshape(self.length, states, 2),
            shared.reshape(*shape, plan.shared_rows),
        )

        def step(state: _State, noise: Noise) -> tuple[_State, Any]:
            point, changed, accepted = sweep(
                plan, state.point, noise, state.size.round().astype(int)
            )
            rate = (state.sweeps < WARM_UP) * 3 / jnp.sqrt(state.sweeps + 1.0)
            size = jnp.clip(state.size * jnp.exp(rate * (accepted - ACCEPTANCE)), 1, plan.states)
            theta = point.edges.values if point.edges.logs is None else point.edges.logs
            theta = theta if plan.mdp.plain else theta[plan.edge_of]
            outputs = {"theta": theta, "optimum": point.optimum, "changed": changed}
            return _State(point, size, state.sweeps + 1, state.key), outputs

        return jax.lax.scan(step, state._replace(key=key), noises)


@jax.jit
def _start(plan: Plan, theta: Rows, key: Array) -> _State:
    size = jnp.asarray((1 + plan.states) / 2, theta.values.dtype)
    return _State(point_at(plan, theta), size, jnp.array(0, int), key)


class Gibbs:
    """Warmed-up chains. Each takes its candidates from its own posterior without the tilt."""

    def __init__(
        self,
        problem: Problem,
        model: Model,
        rows: Sequence[Mixture | Tilted],
        rng: np.random.Generator,
    ) -> None:
        plan, self._process = jax.device_put(Plan.of(problem, model)), Process.of(problem)
        self._alphas = alphas = np.array([each.concentration.min(0) for each in rows])
        plain = all(isinstance(each, Mixture) and len(each.concentration) == 1 for each in rows)
        sources = () if plain else rows
        self._in_logs, self._sources = can_underflow(alphas), sources
        first = [source.log_draws(rng, 1)[0] for source in sources]
        self._length = int(np.clip(NUMBERS_IN_A_STRIDE // alphas.shape[1], 1, 2 * WARM_UP))
        with progress("Compiling"):
            starts = [
                _start(plan, Rows(np.exp(logs), logs if self._in_logs else None), jax_key(rng))
                for logs in first or log_draws(rng, problem.rows, alphas)
            ]
        self._streams = rng.spawn(len(alphas))
        self._chains = Chains(_Stride(self._length, self._in_logs), self._length, plan, starts)
        pilot = self._chains.run(range(WARM_UP, 2 * WARM_UP), self._feed, "Warming up", ["changed"])
        movable = np.append(np.ravel(plan.own), np.ones(plan.shared_rows, bool))
        self.rates: Floats = pilot["changed"].mean((0, 1))[movable]
        """(rows,) the share of sweeps in which each row changed."""

    @property
    def sweeps_per_draw(self) -> int:
        """About as many as it takes the slowest row to change."""
        return int(np.ceil(0.9 / max(self.rates.min(), 1 / MOST_SWEEPS_PER_DRAW)))

    @property
    def stalls(self) -> bool:
        """Whether some row changes too rarely for its draws to be of use."""
        return bool(self.rates.min() < 1 / MOST_SWEEPS_PER_DRAW)

    def _feed(self, chain: int) -> _Inputs:
        alpha, shape = self._alphas[chain], (self._length, CANDIDATES, self._alphas.shape[1])
        if self._sources:
            logs = self._sources[chain].log_draws(self._streams[chain], shape[0] * shape[1])
            return _Inputs(alpha, None, logs.reshape(shape))
        if not feeds_from_host():
            return _Inputs(alpha, None)
        return _Inputs(alpha, self._streams[chain].standard_gamma(alpha + self._in_logs, shape))

    def run(self, draws: int, spacing: int = 1) -> World:
        """(chain, draw) worlds, with their optimum."""
        thin = self.sweeps_per_draw * spacing
        # Slow rows need a longer warm-up than the pilot gave them.
        first = max(WARM_UP_IN_DRAWS * self.sweeps_per_draw - 2 * WARM_UP, 0) + thin - 1
        steps = range(first, first + draws * thin, thin)
        kept = self._chains.run(steps, self._feed, "Sampling", ["theta", "optimum"])
        theta, logs = (
            (np.exp(kept["theta"]), kept["theta"]) if self._in_logs else (kept["theta"], None)
        )
        return World(self._process, theta, {}, logs, verified(self._process.mdp, kept["optimum"]))


def feeds_from_host() -> bool:
    """On a CPU, NumPy's gamma variates are many times faster than JAX's."""
    return jax.default_backend() == "cpu"
