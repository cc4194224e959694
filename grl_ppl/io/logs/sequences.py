"""Logs with a whole episode in each row: a column for each period, or a path such as `a > b > c`.

Both are turned into a log with one state a row.
"""

import re
from collections import defaultdict
from dataclasses import replace
from fnmatch import fnmatchcase

import numpy as np
import pandas as pd

from grl_ppl.arrays import Ints
from grl_ppl.errors import InputError, listing
from grl_ppl.io.tables.cells import MISSING, names_in, plain_name, text
from grl_ppl.io.tables.header import tidy
from grl_ppl.io.tables.sheet import Sheet, option
from grl_ppl.io.tables.times import readings

_ARROW = re.compile(r"(?<=\S)\s*(?:[-=]{0,2}>(?!=)|→)\s*(?=\S)")
type Unfolded = tuple[Sheet, Ints, list[int]]
"""The new log, the row that each of its rows came from, and the columns that were read."""


def from_paths(sheet: Sheet) -> Unfolded | None:
    """None if no column holds paths. `age > 65` and `age > 80` do not chain, so are states."""
    given = [sheet.header.roles["state"]] if "state" in sheet else range(len(sheet.header.names))
    for i in given:
        top = set(names_in(sheet.frame.iloc[:200, i])) - set(sheet.states)
        paths = [parts for cell in top if len(parts := _ARROW.split(cell)) > 1]
        left, reached = (
            {s for p in paths for s in p[part]} for part in (slice(-1), slice(1, None))
        )
        plain = left & reached or (paths and left | reached <= set(sheet.states))
        if plain or (2 * len(paths) > len(top) and "state" not in sheet):
            cells = pd.Series(sheet.frame.iloc[:, i].map(text).to_numpy(), dtype=object)
            states = cells.str.split(_ARROW).explode()
            return _unfolded(sheet, states.index.to_numpy(), {"state": states.to_numpy()}, [i])
    return None


def from_periods(sheet: Sheet) -> Unfolded | None:
    """None if no columns are headed by times and hold states."""
    names, cells = sheet.header.names, sheet.frame
    groups = _periods(sheet)

    def chosen(role: str) -> list[str]:
        wanted = str(sheet.table.columns.get(role, role))
        return [
            stem
            for stem, at in groups.items()
            if wanted in (stem, tidy(stem)) or all(fnmatchcase(names[i], wanted) for i in at)
        ]

    def holds_states(at: list[int]) -> bool:
        found = {name for i in at for name in names_in(cells.iloc[:, i])} - {"", *MISSING}
        if sheet.states:
            return 2 * len(found & set(sheet.states)) > len(found)
        numeric = not pd.to_numeric(pd.Series(list(found)), errors="coerce").hasnans
        return bool(found) and (not numeric or 2 * len(found) <= len(at) * len(cells))

    stems = chosen("state") or [stem for stem, at in groups.items() if holds_states(at)]
    if not stems:
        return None
    if len(stems) > 1:
        raise InputError(
            f"{sheet.table}: the states could be in the columns {listing(stems)}. Say which, as in "
            f"{option('state', stems[0])}."
        )
    at = groups[stems[0]]
    _refuse_periods_left_out(sheet, at, stems[0])
    periods = [_time_in(names[i], stems[0]) for i in at]
    columns = {
        "state": cells.iloc[:, at].to_numpy(object).ravel(),
        "step": np.tile(periods, len(cells)),
    }
    for role in "action", "reward", "cost":
        for stem in chosen(role)[:1]:
            block = cells.iloc[:, groups[stem]].set_axis(
                [_time_in(names[i], stem) for i in groups[stem]], axis=1
            )
            columns[role] = block.reindex(columns=periods).to_numpy(object).ravel()
            at = at + groups[stem]
    return _unfolded(sheet, np.repeat(np.arange(len(cells)), len(periods)), columns, at)


def _periods(sheet: Sheet) -> dict[str, list[int]]:
    """Columns whose names differ only by a time, under a name with `*` in its place."""
    groups = defaultdict(list)
    for i, name in enumerate(map(plain_name, sheet.header.names)):
        stems = ["*", re.sub(r"(?<=[_. ]).+", "*", name, count=1), re.sub(r"\d.*\d|\d", "*", name)]
        for stem in stems if name and i not in sheet.header.roles.values() else ():
            time = _time_in(name, stem)
            found = readings(pd.Series([time])) if "*" in stem else []
            if found and (found[0].dated or not re.search(r"[^\W\d]", time) or time.isalpha()):
                groups[stem].append(i)
                break
    # The first row of a table with no header may be numbers too, but they are seldom in order.
    heads = pd.to_numeric(pd.Series(sheet.header.names).str[:30], errors="coerce")
    steps = heads.dropna().diff()[1:]
    headed = heads.hasnans or heads.between(1900, 2100).all()
    if not (headed and ((steps > 0).all() or (steps < 0).all())):
        groups.pop("*", None)
    return {stem: at for stem, at in groups.items() if len(at) > 1}


def _time_in(name: str, stem: str) -> str:
    before, _, after = stem.partition("*")
    return plain_name(name).removeprefix(before).removesuffix(after)


def _refuse_periods_left_out(sheet: Sheet, at: list[int], stem: str) -> None:
    """Such as `baseline` beside `week1` and `week2`."""
    names = sheet.header.names
    states = {name for i in at for name in names_in(sheet.frame.iloc[:, i])}
    for i in {min(at) - 1, max(at) + 1} & set(range(len(names))):
        found = set(names_in(sheet.frame.iloc[:, i])) - {"", *MISSING}
        # Digits may as well be a flag, or the numbers of a few subjects.
        telling = 2 < len(found) < len(sheet) or not all(map(str.isdigit, found))
        if telling and found <= states and "state" not in sheet.table.columns:
            raise InputError(
                f"{sheet.table}: the column {names[i]!r} seems to hold states too. If it is a "
                f"period, name it by its time, as {names[at[0]]!r} is. If not, give "
                f"{option('state', stem)}."
            )


def _unfolded(sheet: Sheet, rows: Ints, columns: dict[str, np.ndarray], at: list[int]) -> Unfolded:
    """One action for a whole row, such as a trial's arm, is that of each of its steps."""
    if "action" in sheet and "action" not in columns:
        columns["action"] = sheet["action"].to_numpy(object)[rows]
    table = replace(sheet.table, columns={} if "step" in columns else {"step": None})
    long = sheet.reshaped(rows, columns | {"episode": rows})
    return replace(long, table=table), rows, at
