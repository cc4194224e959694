"""From the names in a table's cells to a problem's numbers.

A long log repeats itself, so its rows are first reduced to codes of its distinct transitions, and
names are looked up once for each of those.
"""

import math
import re
from functools import lru_cache, partial
from typing import Any, Literal
from unicodedata import normalize

import numpy as np
import pandas as pd

from grl_ppl.arrays import Ints
from grl_ppl.errors import InputError
from grl_ppl.io.tables.cells import blank, coded, plain_name, text
from grl_ppl.io.tables.header import missing, respelt
from grl_ppl.io.tables.sheet import Sheet
from grl_ppl.model.problem import Problem

type Kind = Literal["state", "action"]

KINDS: dict[str, Kind] = {"state": "state", "action": "action", "next_state": "state"}
_READS_AS_VALUE = re.compile(r"\s*([-+.\d].*|true|false|inf|infinity|nan)\s*", re.I | re.S)


def quick_types(problem: Problem) -> dict[str, Any]:
    """Names stay text, unless all are plain whole numbers, which pandas reads much faster."""

    def dtype(labels: tuple[str, ...]) -> Any:
        if labels == tuple(map(str, range(len(labels)))):
            return int
        # Categories are fast where they are few, but pandas would read 007 or true as values.
        safe = len(labels) < 500 and not any(map(_READS_AS_VALUE.fullmatch, labels))
        return "category" if safe else object

    states = dtype(problem.states)
    names = {"state": states, "next_state": states, "action": dtype(problem.actions)}
    return names | {"reward": float, "cost": float, "episode": int, "step": int}


def _known(problem: Problem, kind: Kind, cell: Any) -> str | None:
    """Our own tables guard a name like a formula with a quote, and macOS splits accents off."""
    if problem.has(kind, name := text(cell)):
        return name
    bare = name.strip()
    readings = bare, plain_name(bare), bare.removeprefix("'"), bare.replace(",", ".")
    forms = *readings, normalize("NFC", bare), normalize("NFD", bare)
    return next((form for form in forms if problem.has(kind, form)), None)


def number(problem: Problem, kind: Kind, cell: Any) -> int:
    """Of the state or the action that a cell names."""
    name = _known(problem, kind, cell) or text(cell)
    if not name.strip():
        lost = not isinstance(cell, str) and any(problem.has(kind, n) for n in ("NA", "None"))
        hint = " pandas reads NA and None as missing: give the file's path instead." * lost
        raise InputError(f"the cell is empty. Fill it in.{hint}")
    try:
        return problem.number(kind, name)
    except InputError as error:
        hint = " If the letters look wrong, give --encoding." * (not name.isascii())
        raise InputError(f"{error}{hint}") from None


def refuse_data_above(problem: Problem, sheet: Sheet) -> None:
    """Sorting a file's lines moves its header down among its rows."""
    at = [i for role, i in sheet.header.roles.items() if role in KINDS]
    kinds = [KINDS[role] for role in sheet.header.roles if role in KINDS]
    for row, cells in enumerate(sheet.above, 1):
        if at and max(at) < len(cells):
            known = (_known(problem, kind, cells[i]) for kind, i in zip(kinds, at, strict=True))
            if all(known):
                raise InputError(
                    f"{sheet.table}, row {row}: this looks like data, but the header is in row "
                    f"{sheet.header.row + 1}. Move the header above it."
                )


def by_action(problem: Problem, sheet: Sheet, role: str) -> Sheet:
    """A table that has a column for each action gets a row for each filled cell, under `role`."""
    if "action" in sheet:
        return sheet
    given, first = sheet.header.names, sheet.header.roles.get("state", sheet.first)
    names = respelt([name.strip() for name in given], problem.actions)
    at = [i for i, name in enumerate(names) if name and i != first]
    if not any(_known(problem, "action", names[i]) for i in at):
        raise missing(str(sheet.table), given, "state" if sheet.header.guessed else "action")
    if _known(problem, "action", names[first]) and "state" not in sheet:
        raise missing(str(sheet.table), given, "state")
    sheet.require_full()
    column, row = np.nonzero([~blank(sheet.frame.iloc[:, i]) for i in at])
    columns = {
        "state": sheet.frame.iloc[:, first].to_numpy(object)[row],
        "action": np.array(names, object)[at][column],
        role: sheet.frame.iloc[:, at].to_numpy(object)[row, column],
    }
    return sheet.reshaped(row, columns)


def numbered(
    problem: Problem, sheet: Sheet, roles: list[str]
) -> tuple[Ints, tuple[Ints, Ints, Ints]]:
    """Which distinct transition each row is, and their states, actions and next states.

    Those that are not among `roles` are 0.
    """
    columns = {role: coded(sheet[role]) for role in roles}
    sizes = [max(len(cells), 1) for _, cells in columns.values()]
    if math.prod(sizes) >= 2**63:
        raise InputError(f"{sheet.table}: nearly every name differs. Check the columns.")
    first, *others = (codes for codes, _ in columns.values())
    key = first.astype(np.int32 if math.prod(sizes) < 2**31 else np.int64)
    for codes, size in zip(others, sizes[1:], strict=True):
        key *= size
        np.add(key, codes, out=key, dtype=key.dtype, casting="unsafe")
    rows, keys = pd.factorize(key, size_hint=2 * len(problem.mdp.state))
    found = dict.fromkeys(KINDS, np.zeros(len(keys), dtype=np.int64))
    parts = np.unravel_index(keys, sizes)
    number_of = lru_cache(None, typed=True)(partial(number, problem))  # States come twice.
    for (role, (codes, cells)), used in zip(columns.items(), parts, strict=True):
        known = np.zeros(len(cells), dtype=np.int64)
        for code in pd.unique(used).tolist():
            try:
                known[code] = number_of(KINDS[role], cells[code])
            except InputError as error:
                place = sheet.place(int(np.argmax(codes == code)))
                raise InputError(f"{place}, {role}: {error}") from None
        found[role] = known[used]
    return rows, (found["state"], found["action"], found["next_state"])
