"""The rewards in a log, as a tally of what the known rewards leave unexplained."""

from itertools import product

import numpy as np

from grl_ppl.arrays import Array, Floats
from grl_ppl.errors import InputError
from grl_ppl.io.tables.cells import MISSING, blank
from grl_ppl.io.tables.header import words
from grl_ppl.io.tables.sheet import Sheet
from grl_ppl.model.factors.rewards import unusable
from grl_ppl.model.priors.families import Tally
from grl_ppl.model.problem import Problem


def refuse_unread_rewards(problem: Problem, sheet: Sheet) -> None:
    """Such as `rewards` or `Cost (USD)`, where the problem is there to learn them."""
    roles = "reward", "cost"
    if problem.unknown_rewards and not any(r in sheet or r in sheet.table.columns for r in roles):
        for name, role in product(sheet.header.names, roles):
            if words(name) & {role, f"{role}s"} and not problem.has("state", name):
                raise InputError(
                    f"{sheet.table}: the column {name!r} looks like {role}s, and would not be "
                    f"read. Give --column {role}={name} if it is, and --column {role}= if not."
                )


def logged_rewards(
    problem: Problem, sheet: Sheet, edge: Array, times: Floats | None
) -> tuple[Tally | None, int]:
    """From any `reward` or `cost` column, and how many rows lack one. `edge` is each row's."""
    rewards, role = problem.unknown_rewards, "cost" if "cost" in sheet else "reward"
    if rewards is None or role not in sheet:
        return None, 0
    times = np.ones(len(sheet)) if times is None else times
    edge = np.minimum(edge, len(rewards.known) - 1)
    pair = problem.mdp.pair[edge]
    wanted = rewards.unknown.ravel()[pair] & (times > 0)
    used = np.flatnonzero(wanted & ~blank(sheet[role], *MISSING))
    sheet = sheet.take(used)
    beyond = sheet.numbers(role) * (-1 if role == "cost" else 1) - rewards.known[edge[used]]
    for i, reason in unusable(problem, rewards, pair[used], beyond):
        raise InputError(f"{sheet.place(i)}, {role}: {sheet[role].iloc[i]!s:.40} {reason}")
    tally = Tally.of(rewards.unknown.size, pair[used], beyond, times[used]) if len(used) else None
    return tally, int(wanted.sum()) - len(used)
