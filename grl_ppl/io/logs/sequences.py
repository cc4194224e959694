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
from grl_ppl.io.logs.clocks import SAMPLE, readable
from grl_ppl.io.logs.spacing import Course
from grl_ppl.io.logs.tallies import groups_of
from grl_ppl.io.tables.cells import MISSING, names_in, plain_name, text
from grl_ppl.io.tables.header import tidy
from grl_ppl.io.tables.sheet import Sheet, option
from grl_ppl.io.tables.times import readings

_ARROW = re.compile(r"(?<=\S)\s*(?:[-=]{0,2}>+(?!=)|→)\s*|(?<=\s)>(?:\s+|$)")
type Unfolded = tuple[Sheet, Ints, list[int]]
"""The new log, the row that each of its rows came from, and the columns that were read."""


def from_paths(sheet: Sheet) -> Unfolded | None:
    """None if no column holds paths. `age > 65` and `age > 80` do not chain, so are states."""
    if "*" in str(sheet.table.columns.get("state")) and "state" not in sheet:
        return None
    given = [sheet.header.roles["state"]] if "state" in sheet else range(len(sheet.header.names))
    for i in given:
        top = set(names_in(sheet.frame.iloc[:200, i])) - set(sheet.states)
        paths = [parts for cell in top if len(parts := _ARROW.split(cell)) > 1]
        left, reached = {s for p in paths for s in p[:-1]}, {s for p in paths for s in p[1:]}
        plain = left & reached or (paths and left | reached <= set(sheet.states))
        if not (plain or (2 * len(paths) > len(top) and "state" not in sheet)):
            continue
        name = sheet.header.names[i]
        if "state" in sheet and "episode" in sheet and sheet["episode"].duplicated().any():
            raise InputError(
                f"{sheet.table}: {name!r} seems to hold paths, but an episode has several rows. "
                "Give --column episode= if each row is a path, or a problem file with the states."
            )
        if "state" not in sheet and (stems := _sets_of_states(sheet, _periods(sheet))):
            raise _which(sheet, [name, *stems])
        states = pd.Series(sheet.frame.iloc[:, i].map(text).to_numpy(), dtype=object)
        states = states.str.split(_ARROW).explode()
        return _unfolded(sheet, states.index.to_numpy(), {"state": states.to_numpy()}, [i], name)
    return None


def from_periods(sheet: Sheet) -> Unfolded | None:
    """None if no columns are headed by times and hold states."""
    names, cells, groups = sheet.header.names, sheet.frame, _periods(sheet)

    def chosen(role: str) -> list[str]:
        wanted = str(sheet.table.columns.get(role, role))
        exact = [stem for stem in groups if wanted in (stem, tidy(stem))]
        return exact or [s for s in groups if all(fnmatchcase(names[i], wanted) for i in groups[s])]

    if not (stems := chosen("state") or _sets_of_states(sheet, groups)):
        return None
    stem, at = stems[0], groups[stems[0]]
    periods = [_time_in(names[i], stem) for i in at]
    if len(stems) > 1 or not (chosen("state") or _plainly_periods(sheet, at, periods)):
        raise _which(sheet, stems)
    _refuse_periods_left_out(sheet, at, stem)
    _refuse_countdown(sheet, periods, stem)
    columns = {"state": cells.iloc[:, at].to_numpy(object).ravel()}
    columns |= {} if sheet.lacks("step") else {"step": np.tile(periods, len(cells))}
    for role in "action", "reward", "cost":
        for other in chosen(role)[:1]:
            times = [_time_in(names[i], other) for i in groups[other]]
            block = cells.iloc[:, groups[other]].set_axis(times, axis=1)
            columns[role] = block.reindex(columns=periods).to_numpy(object).ravel()
            at = at + groups[other]
    return _unfolded(sheet, np.repeat(np.arange(len(cells)), len(periods)), columns, at, stem)


def _periods(sheet: Sheet) -> dict[str, list[int]]:
    """Columns whose names differ only by a time, under a name with `*` in its place."""
    groups: dict[str, list[int]] = defaultdict(list)
    is_time: dict[str, bool] = {}  # By spelling, since there may be thousands of dates.
    asked = [str(name) for name in sheet.table.columns.values() if str(name).count("*") == 1]
    for i, name in enumerate(map(plain_name, sheet.header.names)):
        marks = [mark.start() for mark in re.finditer("[_. ]", name)][:4]
        stems = ["*", *(f"{name[: at + 1]}*" for at in marks), *(f"*{name[at:]}" for at in marks)]
        stems += [re.sub(r"\d.*\d|\d", "*", name), re.sub(r"\d+$", "*", name)]
        for stem in (*asked, *stems) if name and i not in sheet.header.roles.values() else ():
            time = _time_in(name, stem)
            if "*" not in stem or stem.replace("*", time) != name:
                continue
            if (spelling := re.sub(r"\d", "0", time)) not in is_time:
                bare = time.isalpha() or not re.search(r"[^\W\d]", time)  # As 3 is, and `w3` not.
                is_time[spelling] = any(t.dated or bare for t in readings(pd.Series([time])))
            if is_time[spelling]:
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


def _names(sheet: Sheet, at: list[int]) -> set[str]:
    """Those in the cells of these columns."""
    return set(names_in(pd.Series(sheet.frame.iloc[:, at].to_numpy(object).ravel()))) - {
        "",
        *MISSING,
    }


def _sets_of_states(sheet: Sheet, groups: dict[str, list[int]]) -> list[str]:
    """The sets of periods that hold the problem's states, or else a few values many times."""

    def holds_states(at: list[int]) -> bool:
        found = _names(sheet, at)
        if sheet.states:
            return 2 * len(found & set(sheet.states)) > len(found)
        numeric = not pd.to_numeric(pd.Series(list(found)), errors="coerce").hasnans
        return 0 < len(found) <= max(len(at) * len(sheet) / 2, 0 if numeric else 20)

    return [stem for stem, at in groups.items() if holds_states(at)]


def _plainly_periods(sheet: Sheet, at: list[int], periods: list[str]) -> bool:
    """Numbered columns may as well be subjects, a matrix's states, or the covariates of a log."""
    if any(each.dated or each.years for each in readings(pd.Series(periods))):
        return True
    others = [i for i in range(len(sheet.header.names)) if i not in at]
    top = sheet.take(slice(SAMPLE))
    top = replace(top, header=top.header._replace(roles={str(i): i for i in at}))
    first = groups_of(top.frame.iloc[:, sheet.first])
    time_runs_down = any(
        (course := Course.of(times, episode)).regular and course.one_way and len(course.gaps) > 3
        for times, *_ in readable(top).values()
        for episode in (first, 0 * first)
        if times.dated or times.years
    )
    if sheet.states and _names(sheet, at) <= set(sheet.states):
        return not time_runs_down
    square = len(at) == len(sheet) and all(map(str.isdigit, _names(sheet, at)))
    labels = (_names(top, [i]) for i in others) if len(at) == 2 else ()
    rival = any(1 < len(each) <= len(top) / 2 and not "".join(each).isdigit() for each in labels)
    return not (time_runs_down or square or rival)


def _which(sheet: Sheet, stems: list[str]) -> InputError:
    return InputError(
        f"{sheet.table}: the states could be in the columns {listing(stems)}. If each row is one "
        f"subject's history, say where, as in {option('state', stems[0])}. If not, give --column "
        "state=NAME for a log with one state a row, or a matrix the same labels above as beside."
    )


def _refuse_countdown(sheet: Sheet, periods: list[str], stem: str) -> None:
    """`lag3`, `lag2`, `lag1` run forwards, and `wave3`, `wave2`, `wave1` backwards."""
    numbers = pd.to_numeric(pd.Series(periods), errors="coerce")
    if (
        (numbers.diff()[1:] < 0).all()
        and numbers.max() < 1900
        and "step" not in sheet.table.columns
    ):
        raise InputError(
            f"{sheet.table}: the columns {stem} count down. Give --column step= if the earliest "
            f"stands first, or {option('step', stem)} if it has the lowest number."
        )


def _refuse_periods_left_out(sheet: Sheet, at: list[int], stem: str) -> None:
    """Such as `baseline` beside `week1` and `week2`."""
    names, states = sheet.header.names, _names(sheet, at)
    for i in sorted(set(range(len(names))) - set(at)) if "state" not in sheet.table.columns else ():
        found, beside = _names(sheet, [i]), min(at) - 1 <= i <= max(at) + 1
        # Digits may as well be a flag or the numbers of a few subjects, and yes or no anything.
        digits, several = all(map(str.isdigit, found)), 2 < len(found) < len(sheet)
        if (beside and several if digits else beside or several) and found <= states:
            raise InputError(
                f"{sheet.table}: the column {names[i]!r} seems to hold states too. If it is a "
                f"period, name it by its time, as {names[at[0]]!r} is. If not, give "
                f"{option('state', stem)}."
            )


def _unfolded(
    sheet: Sheet, rows: Ints, columns: dict[str, np.ndarray], at: list[int], name: str
) -> Unfolded:
    """One action for a whole row, such as a trial's arm, is that of each of its steps."""
    if "action" in sheet and "action" not in columns:
        columns["action"] = sheet["action"].to_numpy(object)[rows]
    table = replace(sheet.table, columns={} if "step" in columns else {"step": None})
    long = sheet.reshaped(rows, columns | {"episode": rows}, f"Each row of {name!r} is an episode.")
    return replace(long, table=table), rows, at
