"""Reading a log: a table of `state`, `action`, `next_state` and, optionally, `count`."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd
from scipy import sparse

from grl_ppl.arrays import Floats, Ints
from grl_ppl.errors import InputError, listing
from grl_ppl.files import reading
from grl_ppl.problem.counts import Counts, tally
from grl_ppl.problem.problem import Problem, require_problem

type Place = Callable[[int], str]

_LIKE_COUNT = {"counts", "n", "freq", "frequency"}


def read_log(log: str | os.PathLike[str] | pd.DataFrame, problem: Problem) -> Counts:
    """Count the transitions in a CSV file or a DataFrame. Rows need not chain."""
    require_problem(problem)
    if isinstance(log, pd.DataFrame):
        source, unit, table = "the log", "index", log
    elif isinstance(log, str | os.PathLike):
        source, unit, table = str(log), "row", _read_csv(Path(log))
    else:
        raise InputError(f"The log is a {type(log).__name__}. Give a path or a DataFrame.")

    def place(position: int) -> str:
        return f"{source}, {unit} {table.index[position]}"

    columns, unused = _columns(source, table, problem)
    state = _numbers(problem, "state", columns, "state", place)
    next_state = _numbers(problem, "state", columns, "next_state", place)
    action = np.zeros_like(state)
    if problem.actions:
        action = _numbers(problem, "action", columns, "action", place)
    count = _counts(columns["count"], place) if "count" in columns else None
    # A long log repeats itself, so the rest of the work is done once for each distinct transition.
    shape = *problem.mdp.shape, len(problem.states)
    codes, keys = pd.factorize((state * shape[1] + action) * shape[2] + next_state)
    s, a, n = np.unravel_index(keys, shape)
    seen = np.bincount(codes, count, len(keys)).astype(float)

    def first_place(code: int) -> str:
        return place(int(np.argmax((codes == code) & (True if count is None else count > 0))))

    counts = tally(problem, s, a, n, seen, first_place)
    # R calls its counts n or Freq. In a table of counts, no transition stands twice.
    lookalikes = [name for name in unused if name.strip().casefold() in _LIKE_COUNT]
    if lookalikes and count is None and len(keys) == len(codes) > 0:
        raise InputError(
            f"{source}: the column {lookalikes[0]!r} looks like counts, and would not be read. "
            "Name it 'count' if it is, and something else if it is not."
        )
    history = _history(problem, codes, s, a, n) if count is None or (count == 1).all() else None
    return replace(counts, unused_columns=unused, history=history)


def _history(
    problem: Problem, codes: Ints, state: Ints, action: Ints, next_state: Ints
) -> sparse.csr_array | None:
    """(E, S) counts of each edge by the state before it, from rows that chain.

    `codes` says which of the distinct transitions each row is. In a sorted log, rows chain by
    accident and in a pattern, so it has no history.
    """
    successions = pd.Series(codes[:-1] * len(state) + codes[1:]).value_counts(sort=False)
    earlier, later = np.divmod(successions.index.to_numpy(), max(len(state), 1))
    times = successions.to_numpy(float)
    for column in state * problem.mdp.shape[1] + action, next_state:
        if times[column[earlier] != column[later]].sum() < len(np.unique(column)):
            return None
    chained = next_state[earlier] == state[later]
    edge, _ = problem.find_edges(state, action, next_state)
    cells = edge[later[chained]], state[earlier[chained]]
    shape = len(problem.mdp.state), len(problem.states)
    return sparse.csr_array((times[chained], cells), shape=shape) if chained.any() else None


def _read_csv(path: Path) -> pd.DataFrame:
    """Cells as text, indexed by row number as a spreadsheet shows it, less the blank rows."""
    with reading(path):
        try:
            # With a header, pandas would rename repeated columns and take extra cells for an index.
            table = pd.read_csv(
                path,
                header=None,
                compression=None,
                dtype="category",
                na_filter=False,
                skip_blank_lines=False,
                skipinitialspace=True,
            )
        except pd.errors.EmptyDataError:
            raise InputError(
                f"{path}, row 1: this row is empty. Start the file with its column names."
            ) from None
        except pd.errors.ParserError as error:
            raise InputError(
                f"{path}: {str(error).split('error: ')[-1].strip()}. Save it as comma-separated "
                "values, with the column names in the first row."
            ) from None
    table.index += 1
    for _, column in table.items():
        cells = column.cat.categories
        for cell in cells[cells.str.contains("\n") & (cells.str.count(",") >= table.shape[1] - 1)]:
            raise InputError(
                f"{path}, row {(column == cell).idxmax()}: a quotation mark here swallows the rows "
                "after it. Remove it, or double it inside a quoted cell."
            )
    table = table.set_axis(table.iloc[0].tolist(), axis=1).iloc[1:]
    if not all("" in column.cat.categories for _, column in table.items()):
        return table
    return table[(table != "").any(axis=1)]


def _columns(
    source: str, table: pd.DataFrame, problem: Problem
) -> tuple[dict[str, pd.Series], tuple[str, ...]]:
    """The columns that matter, whatever their case and spacing, and the names of the others."""
    names = ["_".join(str(name).casefold().replace("-", " ").split()) for name in table.columns]
    needed = ["state", "action", "next_state"] if problem.actions else ["state", "next_state"]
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


def _numbers(
    problem: Problem,
    kind: Literal["state", "action"],
    columns: dict[str, pd.Series],
    column: str,
    place: Place,
) -> Ints:
    """The position of each cell's label. Each distinct label is looked up once."""
    codes, labels = pd.factorize(columns[column], use_na_sentinel=False)
    known = set(problem.states if kind == "state" else problem.actions)
    positions = []
    for code, label in enumerate(labels):
        text = "" if pd.isna(label) else str(label)
        # A column of whole numbers comes out of spreadsheets and DataFrames as 3.0.
        readings = text, text.strip(), text.strip().removesuffix(".0")
        try:
            if not text.strip():
                raise InputError("the cell is empty. Fill it in, or remove the row.")
            positions.append(problem.number(kind, next((r for r in readings if r in known), text)))
        except InputError as error:
            raise InputError(f"{place(int(np.argmax(codes == code)))}, {column}: {error}") from None
    return np.array(positions, dtype=np.int64)[codes]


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
