"""A table once it has been read, whatever its format was."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from shlex import quote
from typing import Any, Self

import numpy as np
import pandas as pd

from grl_ppl.arrays import Bools, Floats
from grl_ppl.errors import InputError
from grl_ppl.io.tables import cells
from grl_ppl.io.tables.header import Header, missing
from grl_ppl.io.tables.table import ROLES, Table

NAMELESS = "nameless column"


def option(role: str, name: str) -> str:
    """What to type to say that a column is one of ours."""
    return f"--column {role}={quote(name)}"


@dataclass(frozen=True, eq=False)
class Sheet:
    """The rows under a header. `sheet["state"]` is one of our columns."""

    table: Table
    header: Header
    frame: pd.DataFrame
    """Indexed as the user would look a row up: by a spreadsheet's number, or the frame's index."""
    unit: str = "row"
    above: tuple[list[str], ...] = ()
    """The rows above the header."""
    points: bool = True
    """Whether the format makes a point a decimal point, as commas between the cells do."""
    notes: tuple[str, ...] = ()
    """What was left out, in sentences."""
    short: int | None = None
    """A row near the top that has fewer cells than the header, if there is one."""
    after_blank: Bools | None = None
    """The rows that follow a blank one, if any was dropped."""
    scattered: bool = False
    """Whether the rows come from several files, so that their order means nothing."""
    states: Collection[str] = ()
    """The problem's, if there is one."""
    interval: str | None = None
    """The length of a step, if the problem or the log's dates say."""
    clock: tuple[str, ...] = ()
    """The columns that gave the times."""

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, role: str) -> bool:
        return role in self.header.roles

    def __getitem__(self, role: str) -> pd.Series:
        if role not in self:
            raise missing(str(self.table), self.header.names, role)
        return self.frame.iloc[:, self.header.roles[role]]

    def name(self, role: str) -> str | None:
        """The table's own name for one of our columns, if it is there."""
        return self.header.names[self.header.roles[role]] if role in self else None

    def lacks(self, role: str) -> bool:
        """Whether the user has said that there is no such column."""
        return self.table.columns.get(role, role) is None

    @property
    def others(self) -> list[tuple[str, pd.Series]]:
        """The columns that are none of ours. Row names, which come first, do not count."""
        return [
            (name if name.strip() else f"{NAMELESS} {i + 1}", column)
            for i, name in enumerate(self.header.names)
            if i not in self.header.roles.values()
            for column in [self.frame.iloc[:, i]]
            if name.strip() or (i > self.first and not cells.blank(column).all())
        ]

    @cached_property
    def covariates(self) -> dict[str, pd.Series]:
        """The other columns, but for those with one of our names, such as an unwanted `reward`."""
        return {name: column for name, column in self.others if name.casefold() not in ROLES}

    @cached_property
    def first(self) -> int:
        """The first column that has a name or a cell."""
        for i, name in enumerate(self.header.names):
            if name.strip() or not cells.blank(self.frame.iloc[:, i]).all():
                return i
        return 0

    def place(self, position: int) -> str:
        """Of a row, for a message."""
        return f"{self.table}, {self.unit} {self.frame.index[position]}"

    def unseen(self, role: str) -> Bools:
        """The cells that are empty, or say that a state is missing. `None` is a likely name."""
        named = self.states or ["None"]
        return cells.blank(self[role], *(word for word in cells.MISSING if word not in named))

    def numbers(
        self, role: str, *, whole: bool = False, most: float = np.inf, guess: bool = False
    ) -> Floats:
        """A column as numbers, with NaN for what is none.

        1.000 is a doubtful `whole` number. A doubtful number is refused, unless a `guess` will do.
        """
        return cells.numbers(
            self[role],
            None if guess else lambda i: f"{self.place(i)}, {role}",
            self.table.decimal,
            points=self.points and not whole,
            most=most,
        )

    def require_full(self) -> None:
        """Where columns are states or actions, a short row's cells could be in any of them."""
        if self.short is not None:
            raise InputError(
                f"{self.table}, row {self.short}: this row has fewer cells than the header. Give "
                "every cell, with 0 for none."
            )

    def take(self, positions: Any) -> Self:
        """Only these rows."""
        return replace(self, frame=self.frame.iloc[positions])

    def reshaped(self, positions: Any, columns: dict[str, Any], *notes: str) -> Self:
        """With other columns, whose cells come from the rows at `positions`."""
        header = Header(self.header.row, list(columns), {n: i for i, n in enumerate(columns)})
        frame = pd.DataFrame(columns, copy=False).set_axis(self.frame.index[positions])
        return replace(self, header=header, frame=frame, notes=self.notes + notes)

    def without_blank_rows(self) -> Self:
        """The columns that are quickest to search go first, and most often settle it."""
        left: Any = slice(None)
        for i in np.argsort([dtype.kind != "i" for dtype in self.frame.dtypes], kind="stable"):
            if not (empty := cells.blank(self.frame.iloc[left, i])).any():
                return self
            left = np.arange(len(self))[left][empty]
        kept = np.delete(np.arange(len(self)), left)
        return replace(self.take(kept), after_blank=np.diff(kept, prepend=-1) > 1)
