"""NumPyro's NUTS, compiled once for each target and shape.

`numpyro.infer.MCMC` compiles on every run. Here the target's numbers are arguments instead.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import jax
import numpy as np
from numpyro.infer import NUTS

from grl_ppl.arrays import Array, jax_key
from grl_ppl.progress import progress
from grl_ppl.sampling.chains import Chains

WARM_UP = 500
STRIDE = 100
"""Steps in one compiled call, between updates of the progress bar."""
ACCEPTANCE = 0.85, 0.95, 0.98, 0.99
"""The target for each attempt. More draws alone would not remove divergences; shorter steps do."""


class Target(Hashable, Protocol):
    """What to sample. It is a static argument, and all its numbers come in `arguments`."""

    def potential(self, arguments: Any, z: Any) -> Array:
        """Minus the log density of the unconstrained coordinates z."""

    def record(self, arguments: Any, z: Any) -> Any:
        """What to keep of a draw."""

    def jump(self, arguments: Any, z: Any, key: Array) -> Any | None:
        """Another move that leaves the target invariant, or None to use NUTS alone."""


@dataclass(frozen=True)
class Run:
    """Every array starts with (chain, draw)."""

    draws: Any
    stats: dict[str, Array]
    """Under ArviZ's names."""


def _kernel(target: Target, arguments: Any, acceptance: Array, z: Any, key: Array) -> Any:
    kernel = NUTS(potential_fn=partial(target.potential, arguments), target_accept_prob=acceptance)
    return kernel, kernel.init(key, WARM_UP, z)


@partial(jax.jit, static_argnums=0)
def _start(target: Target, arguments: Any, acceptance: Array, z: Any, key: Array) -> Any:
    return _kernel(target, arguments, acceptance, z, key)[1]


@dataclass(frozen=True)
class _Stride:
    target: Target

    def __call__(self, acceptance: Array, state: Any, arguments: Any) -> tuple[Any, Any]:
        target = self.target
        kernel, _ = _kernel(target, arguments, acceptance, state.z, state.rng_key)

        def step(state: Any, _: None) -> Any:
            key, jump_key = jax.random.split(state.rng_key)
            if (z := target.jump(arguments, state.z, jump_key)) is not None:
                energy, gradient = jax.value_and_grad(target.potential, 1)(arguments, z)
                state = state._replace(z=z, potential_energy=energy, z_grad=gradient, rng_key=key)
            state = kernel.sample(state, (), {})
            stats = {
                "diverging": state.diverging,
                "energy": state.energy,
                "lp": -state.potential_energy,
                "n_steps": state.num_steps,
                "acceptance_rate": state.accept_prob,
                "step_size": state.adapt_state.step_size,
            }
            return state, {"draws": target.record(arguments, state.z), "stats": stats}

        return jax.lax.scan(step, state, length=STRIDE)


def run_nuts(
    target: Target,
    arguments: Sequence[Any],
    shapes: dict[str, tuple[int, ...]],
    rng: np.random.Generator,
    *,
    draws: int,
    thin: int = 1,
    attempt: int = 0,
    task: str = "Sampling by NUTS",
    starts: Sequence[Any] | None = None,
) -> Run:
    """One chain for each of `arguments`, over z, a dict of arrays with `shapes`."""
    acceptance, arguments = np.float64(ACCEPTANCE[attempt]), jax.device_put(list(arguments))
    with progress("Compiling"):
        points = starts or [
            {n: rng.uniform(-2, 2, s) for n, s in shapes.items()} for _ in arguments
        ]
        pairs = zip(arguments, points, strict=True)
        states = [_start(target, own, acceptance, z, jax_key(rng)) for own, z in pairs]
    kept = range(WARM_UP + thin - 1, WARM_UP + draws * thin, thin)
    chains = Chains(_Stride(target), STRIDE, acceptance, states)
    return Run(**chains.run(kept, arguments.__getitem__, task, ["draws", "stats"]))
