"""The fast sampler against NUTS, and under calibration, on every kind of problem.

Run: uv run python -m inference.samplers
"""

import arviz as az
import numpy as np
import xarray as xr

import grl_ppl as grl


def _random(seed: int, density: float, scale: float = 1, **options) -> grl.Problem:
    rng = np.random.default_rng(seed)
    prior = rng.uniform(0.5, 2, (5, 3, 5)) * (rng.random((5, 3, 5)) < density)
    prior[:, :2, -1] = prior[:, :2, 0] = 1
    truth = rng.gamma(prior) + 1e-3 * (prior > 0)
    truth /= np.maximum(truth.sum(-1, keepdims=True), 1e-300)
    rewards = rng.uniform(size=prior.shape) - 1.0 * ("terminal" in options)
    options = {"discount": 0.9} | options
    return grl.Problem.from_arrays(scale * prior, rewards, truth=truth, **options)


def _partly_shared() -> grl.Problem:
    """Chain with a slip for each action, but state 2 has rows of its own."""
    content = grl.load_problem("chain_semi_tied").to_dict()
    content["transitions"]["2"] = {action: {"prior": {0: 1, 3: 1}} for action in "ab"}
    content["truth"]["transitions"] = {2: {"a": {0: 0.2, 3: 0.8}, "b": {0: 0.8, 3: 0.2}}}
    return grl.Problem.from_dict(content)


def _tied() -> grl.Problem:
    """In state 0, x and y are the same known move, and the best action depends on other states."""
    same = {"known": {1: 1}}
    rows = {s: {a: {"prior": {0: 1, 1: 1, 2: 1}} for a in "xy"} for s in (1, 2)}
    truth = {s: {"x": {0: 0.5, s: 0.5}, "y": {0: 0.2, 3 - s: 0.8}} for s in (1, 2)}
    return grl.Problem.from_dict(
        {
            "states": 3,
            "actions": ["x", "y", "z"],
            "discount": 0.9,
            "rewards": {1: 1, 2: 1.1},
            "transitions": rows | {0: {"x": same, "y": same, "z": {"known": {2: 1}}}},
            "truth": {"transitions": truth},
        }
    )


KINDS = {
    "dense": lambda: _random(0, 1),
    "sparse": lambda: _random(1, 0.3),
    "concentrations near 0.1": lambda: _random(2, 0.5, scale=0.1),
    "shared rows": _partly_shared,
    "terminal state, discount 1": lambda: _random(3, 1, scale=3, discount=1, terminal=[4]),
    "tied actions": _tied,
}


def problem_of(kind: str, expert: str) -> grl.Problem:
    """With an expert who names each state's best action, or its worst, at confidence 0.8."""
    problem = KINDS[kind]()
    q = grl.solve(problem).q.dropna("state", how="all")
    named = (q if expert == "right" else -q).idxmax("action").to_series()
    return problem.with_expert({s: {"best": a, "confidence": 0.8} for s, a in named.items()})


def largest_z(problem: grl.Problem, draws: int) -> float:
    """Between the samplers, in standard errors: the shares of θ and V* below NUTS's medians."""
    both = []
    for method in "nuts", "auto":
        posterior = grl.sample(problem, None, method, draws=draws)["posterior"]
        both.append(np.concatenate([posterior["theta"], posterior["value"]], -1))
    varies = both[0].std((0, 1)) > 0
    cut = np.median(both[0], axis=(0, 1))
    below = [xr.DataArray((x < cut)[..., varies] * 1.0, dims=("chain", "draw", "n")) for x in both]
    gap = (below[0] - below[1]).mean(("chain", "draw"))
    return float((abs(gap) / np.hypot(az.mcse(below[0]), az.mcse(below[1]))).max())


if __name__ == "__main__":
    print(
        "| problem | expert | against NUTS (standard errors) | calibration |\n" + "|---" * 4 + "|"
    )
    for kind in KINDS:
        for expert in "right", "wrong":
            problem = problem_of(kind, expert)
            z, result = (
                largest_z(problem, 10_000),
                grl.calibrate(problem, 1000, subjects=["sampler"]),
            )
            assert result.results[0].sampler == "gibbs"
            print(f"| {kind} | {expert} | {z:.1f} | {result.verdict} |", flush=True)
