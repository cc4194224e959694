"""Large inputs: sparse worlds, single observations, and a long log.

Run on Linux: uv run python -m benchmarks.scale
"""

from concurrent.futures import ProcessPoolExecutor
from functools import reduce
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium as gym
import numpy as np
import pandas as pd

import grl_ppl as grl
from benchmarks.timing import fastest, header, line, timed

DRAWS = 100


def grid(side: int) -> grl.Problem:
    """Each move goes ahead or to either side, under a flat prior. The far corner pays."""
    steps = (0, 1), (1, 0), (0, -1), (-1, 0)

    def row(state: int, action: int) -> dict:
        y, x = divmod(state, side)
        moves = (steps[(action + turn) % 4] for turn in (-1, 0, 1))
        cells = ((min(max(y + dy, 0), side - 1), min(max(x + dx, 0), side - 1)) for dy, dx in moves)
        return {"prior": {y * side + x: 1 for y, x in cells}}

    rows = {s: {a: row(s, a) for a in range(4)} for s in range(side**2)}
    content = {"states": side**2, "actions": 4, "discount": 0.99, "transitions": rows}
    return grl.Problem.from_dict(content | {"rewards": {side**2 - 1: 1}})


def peak() -> float:
    """Megabytes, over the life of this process."""
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1024


def sampled(world: int | str) -> tuple[int, int, float, float]:
    """States, transitions, seconds and megabytes beyond those of the smallest run."""
    grl.sample(grid(2))
    before = peak()
    if isinstance(world, int):
        problem = grid(world)
    else:
        problem = grl.Problem.from_gymnasium(gym.make(world), action_mask=False)
    _, seconds = timed(lambda: grl.sample(problem, chains=1, draws=DRAWS))
    return len(problem.states), len(problem.mdp.state), seconds, peak() - before


def memory() -> None:
    """Each world in a process of its own."""
    header(f"{DRAWS} draws of", "states", "transitions", "seconds", "added memory (MB)")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        for world in "Taxi-v4", 50, 100:
            states, edges, seconds, megabytes = pool.submit(sampled, world).result()
            name = "a grid" if isinstance(world, int) else world
            line(name, f"{states:,}", f"{edges:,}", f"{seconds:.1f}", f"{megabytes:.0f}")


def observing() -> None:
    """2,000 steps around a ring."""
    header("states", "`observe` (µs)", "`predictive` (µs)")
    for size in 10, 10_000:
        rows = {s: {"prior": {s: 1, (s + 1) % size: 1}} for s in range(size)}
        belief = grl.fit(grl.Problem.from_dict({"states": size, "transitions": rows}))
        steps = [(s % size, (s + 1) % size) for s in range(2000)]

        def walk(belief=belief, steps=steps):
            return reduce(lambda belief, step: belief.observe(*step), steps, belief)

        last = walk()
        seconds = fastest(walk), fastest(lambda b=last, at=steps: [b.predictive(s) for s, _ in at])
        line(f"{size:,}", *(f"{1e6 * each / len(steps):.0f}" for each in seconds))


def long_log(rows: int = 10_000_000) -> None:
    """From a CSV file into a belief, against `pandas.read_csv` of the same file."""
    header("log of 10,000,000 rows", "pandas (s)", "into a belief (s)", "ratio")
    for name, problem in ("chain", grl.load_problem("chain")), ("grid, 10,000 states", grid(100)):
        mdp, belief = problem.mdp, grl.fit(problem)
        edges = np.random.default_rng(0).integers(len(mdp.state), size=rows)
        columns = {
            "state": mdp.state[edges],
            "action": np.array(problem.actions)[mdp.action[edges]],
        }
        with TemporaryDirectory() as scratch:
            path = Path(scratch) / "log.csv"
            pd.DataFrame(columns | {"next_state": mdp.next_state[edges]}).to_csv(path, index=False)
            theirs = fastest(lambda path=path: pd.read_csv(path), 2)
            ours = fastest(lambda p=path, b=belief: b.update(grl.read_log(p, b.problem)), 2)
        line(name, f"{theirs:.2f}", f"{ours:.2f}", f"{ours / theirs:.1f}")


if __name__ == "__main__":
    for study in observing, long_log, memory:
        study()
        print()
