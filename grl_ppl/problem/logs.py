"""Reading a log: a table of `state`, `action`, `next_state` and, optionally, `count`.

A long log repeats itself, so its rows are first reduced to codes of its distinct transitions, and
names are looked up once for each of those.
"""

import math
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from grl_ppl.arrays import Floats, Ints
from grl_ppl.errors import InputError, listing
from grl_ppl.problem.counts import Counts, tally
from grl_ppl.problem.problem import Problem, require_problem
from grl_ppl.problem.tables import read_table
from grl_ppl.problem.validation import MOST_STATES

type Place = Callable[[int], str]
type Kind = Literal["state", "action"]

_KINDS: dict[str, Kind] = {"state": "state", "action": "action", "next_state": "state"}
_READS_AS_VALUE = re.compile(r"\s*([-+.\d].*|true|false|inf|infinity|nan)\s*", re.I | re.S)
_LIKE_COUNT = {"counts", "n", "freq", "frequency"}


def read_log(log: str | os.PathLike[str] | pd.DataFrame, problem: Problem) -> Counts:
    """Count the transitions in a CSV file or a DataFrame. Rows need not chain."""
    require_problem(problem)
    if isinstance(log, pd.DataFrame):
        source, unit, table = "the log", "index", log
    elif isinstance(log, str | os.PathLike):
        source, unit = str(log), "row"
        table = read_table(Path(log), lambda name: _dtype(problem, _tidy(name)))
    else:
        raise InputError(f"The log is a {type(log).__name__}. Give a path or a DataFrame.")

    def place(position: int) -> str:
        return f"{source}, {unit} {table.index[position]}"

    columns, unused = _columns(source, table, problem)
    count = _counts(columns.pop("count"), place) if "count" in columns else None
    codes, distinct = _transitions(problem, columns, place)
    for name, column in table.items() if count is None else ():
        if _tidy(name) in _LIKE_COUNT and _could_count(column, len(distinct[0]) == len(codes)):
            raise InputError(
                f"{source}: the column {name!r} looks like counts, and would not be read. Name it "
                "'count' if it is, and something else if it is not."
            )

    def first_place(code: int) -> str:
        return place(int(np.argmax((codes == code) & (True if count is None else count > 0))))

    seen = np.bincount(codes, count, len(distinct[0])).astype(float)
    counts = replace(tally(problem, *distinct, seen, first_place), unused_columns=unused)
    if count is not None and (count != 1).any():
        return counts
    return replace(counts, steps=problem.find_edges(*distinct)[0].astype(np.int32)[codes])


def _could_count(column: pd.Series, each_once: bool) -> bool:
    """R calls its counts n or Freq, but in a log that repeats itself n may number the steps."""
    values = pd.to_numeric(column, errors="coerce").to_numpy(float)
    return bool((values > 1).any() and (each_once or np.mean(np.diff(values) == 1) < 0.5))


def _tidy(name: object) -> str:
    return "_".join(str(name).casefold().replace("-", " ").split())


def _labels(problem: Problem, kind: Kind) -> tuple[str, ...]:
    return problem.states if kind == "state" else problem.actions


def _dtype(problem: Problem, column: str) -> Any:
    """Names stay text, unless all are plain whole numbers, which pandas reads much faster."""
    if column not in _KINDS:
        return object if column == "count" else None
    labels = _labels(problem, _KINDS[column])
    if labels == tuple(map(str, range(len(labels)))):
        return None
    # Categories are fast where they are few, but pandas would read 007 or true in them as values.
    safe = len(labels) < 500 and not any(map(_READS_AS_VALUE.fullmatch, labels))
    return "category" if safe else object


def _columns(
    source: str, table: pd.DataFrame, problem: Problem
) -> tuple[dict[str, pd.Series], tuple[str, ...]]:
    """The columns that matter, whatever their case and spacing, and the names of the others."""
    names = [_tidy(name) for name in table.columns]
    needed = list(_KINDS) if problem.actions else ["state", "next_state"]
    for name in [*needed, "count"]:
        if names.count(name) > 1:
            raise InputError(f"{source}: two columns are named {name!r}. Keep one.")
        if name in needed and name not in names:
            raise InputError(
                f"{source}: there is no column {name!r}; the header has "
                f"{listing([repr(str(column)) for column in table.columns])}. A log has the "
                f"columns {', '.join(needed)} and, optionally, count, separated by commas."
            )
    used = {name: table.iloc[:, i] for i, name in enumerate(names) if name in [*needed, "count"]}
    pairs = zip(table.columns, names, strict=True)
    return used, tuple(str(column) for column, name in pairs if name and name not in used)


def _coded(column: pd.Series) -> tuple[Any, Sequence[Any]]:
    """Each cell's position in a list of cells, without hashing where that can be had."""
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.hasnans:
        return column.cat.codes.to_numpy(), list(column.cat.categories)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
        values = column.to_numpy()
        if values.min(initial=0) >= 0 and (top := values.max(initial=0)) < MOST_STATES:
            return values, range(top + 1)
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    return codes, list(cells)


def _transitions(
    problem: Problem, columns: dict[str, pd.Series], place: Place
) -> tuple[Ints, tuple[Ints, Ints, Ints]]:
    """Which distinct transition each row is, and their states, actions and next states."""
    coded = {name: _coded(column) for name, column in columns.items()}
    sizes = [max(len(cells), 1) for _, cells in coded.values()]
    first, *others = (codes for codes, _ in coded.values())
    key = first.astype(np.int32 if math.prod(sizes) < 2**31 else np.int64)
    for codes, size in zip(others, sizes[1:], strict=True):
        key *= size
        key += codes
    rows, keys = pd.factorize(key, size_hint=len(problem.mdp.state))
    found = {"action": np.zeros(len(keys), dtype=np.int64)}
    for (name, (codes, cells)), used in zip(
        coded.items(), np.unravel_index(keys, sizes), strict=True
    ):
        numbers = np.zeros(len(cells), dtype=np.int64)
        for code in pd.unique(used).tolist():
            try:
                numbers[code] = _number(problem, _KINDS[name], cells[code])
            except InputError as error:
                raise InputError(
                    f"{place(int(np.argmax(codes == code)))}, {name}: {error}"
                ) from None
        found[name] = numbers[used]
    return rows, (found["state"], found["action"], found["next_state"])


def _number(problem: Problem, kind: Kind, cell: Any) -> int:
    text = str(cell) if isinstance(cell, str | int) or not pd.isna(cell) else ""
    if problem.has(kind, text):
        return problem.number(kind, text)
    if not text.strip():
        raise InputError("the cell is empty. Fill it in, or remove the row.")
    # A column of whole numbers comes out of spreadsheets and DataFrames as 3.0.
    readings = text.strip(), text.strip().removesuffix(".0")
    return problem.number(kind, next((r for r in readings if problem.has(kind, r)), text))


def _counts(column: pd.Series, place: Place) -> Floats:
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    text = pd.Series([str(cell).strip() for cell in cells], dtype=object)
    values = pd.to_numeric(text, errors="coerce").to_numpy(float)
    usable = np.isfinite(values) & (values >= 0) & (values == np.round(values))
    # 1.000 is a thousand in much of the world.
    for code in np.flatnonzero(~usable | text.str.fullmatch(r"[1-9]\d{0,2}\.000").to_numpy(bool)):
        raise InputError(
            f"{place(int(np.argmax(codes == code)))}, count: {text[code]!r} is not a count. Give "
            "a whole number, 0 or more, in digits alone."
        )
    return np.asarray(values[codes])
