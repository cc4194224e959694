"""Which row of a table is its header, and which of our columns each name stands for."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from grl_ppl.errors import InputError, listing, nearest
from grl_ppl.io.tables.cells import plain_name
from grl_ppl.io.tables.table import Table

TOP = 100
"""The header is looked for in this many rows."""
_NUMERIC = re.compile(r"\s*([-+]?[\d.,][\d.,eE+\s%-]*)?")


class Header(NamedTuple):
    """A row of names."""

    row: int
    names: list[str]
    roles: dict[str, int]
    """The position of each of our columns that is there."""
    guessed: bool = False
    """Whether nothing but its place marks it as the header."""


def tidy(name: object) -> str:
    """`Next State`, `next.state` and `nextState` are one name."""
    return "".join(filter(str.isalnum, str(name).casefold()))


def words(name: str) -> set[str]:
    """Of a column's name, whether it is written `created_at` or `createdAt`."""
    return set(re.findall(r"[^\W_]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).casefold()))


def _positions(names: Sequence[str], name: object) -> list[int]:
    """Names such as `s` and `s'` are told apart by being given exactly."""
    exact = [i for i, each in enumerate(names) if each.strip() == str(name).strip()]
    return exact or [i for i, each in enumerate(names) if tidy(each) == tidy(name) != ""]


def named(table: Table, row: int, names: list[str], roles: Sequence[str]) -> Header:
    """Match `roles` to the names: those that the user mapped first, and then by our own names."""
    found: dict[str, int] = {}
    roles = [role for role in roles if table.columns.get(role, role) is not None]
    for role in sorted(roles, key=lambda role: role not in table.columns):
        at = _positions(names, table.columns[role]) if role in table.columns else []
        at = at or [i for i, name in enumerate(names) if tidy(name) == tidy(role)]
        at = [i for i in at if "*" not in str(table.columns.get(role)) or "*" in names[i]]
        at = [i for i in at if i not in found.values()]
        if len(at) > 1:
            raise InputError(
                f"{table}: two columns are named {role!r}: "
                f"{listing([repr(names[i]) for i in at])}. Keep one, or choose with --column."
            )
        if at:
            found[role] = at[0]
        elif role in table.columns and "*" not in str(table.columns[role]):
            raise missing(str(table), names, str(table.columns[role]), role)
    return Header(row, names, found)


def missing(source: str, names: Sequence[str], name: str, role: str = "") -> InputError:
    """That no column has this name."""
    near = nearest(name, [each for each in names if tidy(each) not in ("state", "nextstate")])
    return InputError(
        f"{source}: there is no column {name!r}; the header has "
        f"{listing([repr(each[:40]) for each in names], 12)}. "
        + (f"Is it {near!r}? " if near else "")
        + f"Rename the column, or give --column {role or name}=NAME."
        + " If the cells are split wrongly, give --separator." * ("state" in (role, name))
    )


def respelt(names: Sequence[str], known: Collection[str]) -> list[str]:
    """A header's states or actions, spelt as those `known`, where that is beyond doubt.

    They may differ in case, or as R changes a column's name: `in school` to `in.school`, 1 to `X1`.
    """
    known, meant = set(known), defaultdict(list)
    for name in known.difference(names):
        for form in {name, re.sub(r"^(?![^\W\d_])", "X", re.sub(r"\W", ".", name))}:
            meant[form.casefold()].append(name)
    found = (meant[name.casefold()] if name not in known else [] for name in names)
    return [one[0] if len(one) == 1 else name for name, one in zip(names, found, strict=True)]


def _folded(cells: Sequence[str]) -> set[str]:
    return {plain_name(cell).casefold() for cell in cells} - {""}


def _heads_a_matrix(names: list[str], below: list[list[str]]) -> bool:
    """Whether the rows below have some of these names, and numbers. R leaves out the corner."""
    start, *counts = below[0]
    cornerless = len(counts) >= len(names) and bool(counts[-1].strip())
    labels = _folded(respelt(names if cornerless else names[1:], [row[0] for row in below]))
    if not (start.strip() and labels & _folded([row[0] for row in below])):
        return False
    if not (cornerless or names[0].strip()):
        return True
    cornered = cornerless or not _NUMERIC.fullmatch(names[0])
    fits = plain_name(start).casefold() in labels or len(labels) >= sum(map(bool, counts))
    return cornered and fits and all(map(_NUMERIC.fullmatch, counts))


def header_row(
    table: Table, top: list[list[str]], roles: Sequence[str], labels: Collection[str] = ()
) -> int | None:
    """The first row that names the most of our columns, or else one that labels a matrix.

    A line of a title, such as `State, Ohio`, names fewer than the header does.
    """
    wanted = {tidy(name) for role in roles for name in (role, table.columns.get(role) or role)}
    filled = [i for i, row in enumerate(top) if "".join(row).strip()]
    scores = [len(wanted.intersection(map(tidy, top[i])) - {""}) for i in filled]
    if max(scores, default=0) < 2:
        starts = (next(j for j, cell in enumerate(top[i]) if cell.strip()) for i in filled)
        margin = min(starts, default=0)
        rows = [top[i][margin:] for i in filled]
        # A title can pass for labels, so a corner that says `state` goes first.
        for at in sorted(range(len(rows) - 1), key=lambda at: tidy(rows[at][0]) != "state"):
            if _heads_a_matrix(rows[at], rows[at + 1 :]):
                return filled[at]
    if any(scores):
        return filled[scores.index(max(scores))]
    if len(filled) > 1 and len(_folded(list(labels)) & _folded(first := top[filled[0]])) > 1:
        # With a corner, this could be the first row of a log that has no header.
        return filled[0] if not first[0].strip() or len(top[filled[1]]) > len(first) else None
    return None


def first_full_row(table: Table, top: list[list[str]]) -> int:
    """The header of a table that has none of our names. Its corner may be empty."""
    sizes = [sum(bool(cell.strip()) for cell in row) for row in top]
    if not any(sizes):
        raise InputError(f"{table}: this is empty. Even an empty table needs its header.")
    return next(
        i for i, size in enumerate(sizes) if size >= max(max(sizes) - 1, min(max(sizes), 2))
    )
