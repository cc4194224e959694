"""Effective draws a second: `grl.sample` against hand-written NumPyro, on the same cores.

The baseline runs one chain, and is credited with as many as there are cores. Both include their
warm-up, and neither its compilation. The sampler was tuned on other seeds.

Run: uv run python -m benchmarks.sampling
"""

import os

import jax
import numpy as np

import grl_ppl as grl
from benchmarks import plain_numpyro
from benchmarks.timing import header, line, timed
from grl_ppl.sampling.health import diagnose

SIZES = (5, 2), (30, 3), (100, 4)
DRAWS = 1000


def least_ess(problem: grl.Problem, theta: np.ndarray) -> float:
    """ArviZ's bulk ESS, over every entry of θ and V*."""
    value = grl.solve(problem, theta).value.to_numpy()
    return min(diagnose("ess", theta).min(), diagnose("ess", value).min())


def compare(states: int, actions: int) -> None:
    """Print one line of the table."""
    arrays = plain_numpyro.dense_problem(states, actions, seed=0)
    prior, rewards, discount, opinions, temperature = arrays
    problem = grl.Problem.from_arrays(prior, rewards, discount, opinions, temperature=temperature)
    key = jax.random.key(0)

    run, their_compilation = timed(
        lambda: plain_numpyro.sample.lower(key, *arrays, draws=DRAWS).compile()
    )
    theta, their_seconds = timed(lambda: np.asarray(run(key, *arrays)))
    theirs = os.cpu_count() * least_ess(problem, theta.reshape(1, DRAWS, -1)) / their_seconds

    _, first = timed(lambda: grl.sample(problem, draws=DRAWS, seed=1))
    tree, seconds = timed(lambda: grl.sample(problem, draws=DRAWS))
    ours = least_ess(problem, tree["posterior"]["theta"].to_numpy()) / seconds
    compilation = f"{their_compilation:.1f}, {first - seconds:.1f}"
    line(
        f"{states} × {actions}",
        f"{theirs:,.1f}",
        f"{ours:,.0f}",
        f"{ours / theirs:.1f}",
        compilation,
    )


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    header("states × actions", "baseline", "`grl.sample`", "ratio", "compilation of each (s)")
    for size in SIZES:
        compare(*size)
