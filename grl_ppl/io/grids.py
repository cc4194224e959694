"""The grid worlds of the exploration literature, which are too long to list in a file.

Rewards are known, and every pair has concentration 0.1 / S on every next state.
"""

from dataclasses import replace
from itertools import product

import numpy as np

from grl_ppl.io.problem import Problem

MOVES = {"north": (0, -1), "east": (1, 0), "south": (0, 1), "west": (-1, 0)}
MAZE = ("S#F.#.G", ".#..#..", ".......", "##...##", "......F", "F.....#")
"""Dearden, Friedman and Russell's (1998): the start, walls, flags and the goal."""


def _world(name: str, picture: tuple[str, ...], success: float) -> Problem:
    """A move that fails goes to either side. Acting in the goal pays, and returns to the start.

    It pays the number of flags held, or 1 where there are no flags to collect.
    """
    cells = {(x, y): c for y, line in enumerate(picture) for x, c in enumerate(line) if c != "#"}
    flags = {cell: 1 << i for i, cell in enumerate(at for at in cells if cells[at] == "F")}
    states = {state: i for i, state in enumerate(product(range(1 << len(flags)), cells))}
    truth, rewards = np.zeros((len(states), len(MOVES), len(states))), np.zeros(len(states))
    for (held, (x, y)), state in states.items():
        if cells[x, y] == "G":
            truth[state, :, 0], rewards[state] = 1, held.bit_count() if flags else 1
            continue
        for action, (dx, dy) in enumerate(MOVES.values()):
            slip = (1 - success) / 2
            for (right, down), chance in ((dx, dy), success), ((dy, dx), slip), ((-dy, -dx), slip):
                cell = (x + right, y + down) if (x + right, y + down) in cells else (x, y)
                truth[state, action, states[held | flags.get(cell, 0), cell]] += chance
    prior = np.full(truth.shape, 0.1 / len(states))
    problem = Problem.from_arrays(prior, rewards, 0.95, truth=truth, actions=list(MOVES))
    return replace(problem, name=name)


def grid(size: int) -> Problem:
    """An open square, with the start and the goal in opposite corners."""
    return _world(f"grid{size}", (*["." * size] * (size - 1), "." * (size - 1) + "G"), 0.8)


def maze() -> Problem:
    """33 cells and 8 sets of flags."""
    return _world("maze", MAZE, 0.9)
