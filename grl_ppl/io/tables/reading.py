"""From a path or a DataFrame to a `Sheet`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from grl_ppl.io.files import MOST_TABLE_BYTES, as_path, unpacked
from grl_ppl.io.tables.header import named, tidy
from grl_ppl.io.tables.sheet import Sheet
from grl_ppl.io.tables.table import Table

_WORKBOOKS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"


def read(
    table: Table,
    roles: Sequence[str],
    quick: Mapping[str, Any] | None = None,
    labels: Collection[str] = (),
) -> Sheet:
    """The rows under the header, less the blank ones. A file's content tells its format.

    Args:
        table: what to read.
        roles: our names for the columns to look for.
        quick: text stays text, but for these columns of a log of transitions: `int` or `float`
            lets pandas read numbers as numbers, and `"category"` makes a few names quick to count.
        labels: the states or the actions that may head the columns, if any are known.
    """
    if isinstance(table.source, pd.DataFrame | pd.Series):
        return _from_frame(table, table.source, roles).without_blank_rows()
    # Each format's libraries are imported only for a file that needs them.
    if (path := as_path(table.source)).is_dir():
        from grl_ppl.io.tables.binary import read_parquet_folder

        frame, files = read_parquet_folder(table, path)
        return replace(_from_frame(table, frame, roles), scattered=files > 1).without_blank_rows()
    content = unpacked(path, MOST_TABLE_BYTES)
    if content.startswith(_WORKBOOKS[0]):
        from grl_ppl.io.tables.binary import only_file

        content = only_file(table, content)
    if content.startswith(b"PAR1"):
        from grl_ppl.io.tables.binary import read_parquet

        sheet = _from_frame(table, read_parquet(table, content), roles)
    elif content.startswith(_WORKBOOKS):
        from grl_ppl.io.tables.binary import read_workbook

        sheet = read_workbook(table, content, roles, labels)
    else:
        from grl_ppl.io.tables.text import read_text

        sheet = read_text(table, content, roles, quick or {}, labels)
    if filled := [row for row in sheet.above if "".join(row).strip()]:
        title = " ".join(cell for cell in filled[0] if cell)
        note = f"The text above the header was not read, from {title[:60]!r} on."
        sheet = replace(sheet, notes=(*sheet.notes, note))
    return sheet.without_blank_rows()


def _from_frame(table: Table, given: pd.DataFrame | pd.Series, roles: Sequence[str]) -> Sheet:
    """An index counts as columns if it has names, holds times, or labels a matrix."""
    timed = isinstance(given.index, pd.DatetimeIndex | pd.PeriodIndex | pd.TimedeltaIndex)
    if isinstance(given, pd.Series):
        in_sequence = "episode" in roles and given.index.nlevels == 1
        given = given.to_frame(given.name or ("state" if in_sequence else "count"))
    frame, names = given, list(map(str, given.columns))
    index = frame.index.rename(frame.index.name or "index") if timed else frame.index
    ours = {tidy(table.columns.get(role) or role) for role in roles}
    levels = [i for i, name in enumerate(index.names) if name and str(name) not in names]
    only_counts_rows = isinstance(index, pd.RangeIndex) and str(index.start) not in names
    if not (levels or (only_counts_rows and "episode" in roles)) and not ours.intersection(
        map(tidy, names)
    ):
        levels = [0]
    frame = frame.set_axis(range(len(names)), axis=1)
    for level in reversed(levels):
        frame.insert(0, -1 - level, index.get_level_values(level))
        names.insert(0, str(index.names[level] or ""))
    return Sheet(table, named(table, 0, names, roles), frame, "index")
