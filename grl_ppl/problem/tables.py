"""Reading a CSV file without letting pandas reinterpret its names."""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd
from pandas.api.types import is_numeric_dtype

from grl_ppl.errors import InputError
from grl_ppl.files import reading

_OPTIONS: dict[str, Any] = {
    "compression": None,
    "na_filter": False,
    "skip_blank_lines": False,
    "skipinitialspace": True,
}
_REMEDY = "Save it as comma-separated values, with the column names in the first row."


def read_table(path: Path, dtype: Callable[[str], Any]) -> pd.DataFrame:
    """Indexed by row number as a spreadsheet shows it, less the blank rows.

    `dtype(name)` is the type to read a column as; None lets pandas read numbers as numbers.
    """
    with reading(path), warnings.catch_warnings():
        warnings.simplefilter("ignore", pd.errors.DtypeWarning)
        try:
            # With the header as names, pandas would rename repeated columns, and would take an
            # extra cell in the next row for an index instead of refusing it.
            names = pd.read_csv(path, header=None, nrows=2, dtype=str, **_OPTIONS).iloc[0].tolist()
            dtypes = {i: kind for i, name in enumerate(names) if (kind := dtype(name))}
            table: pd.DataFrame = pd.read_csv(
                path, header=0, names=range(len(names)), dtype=dtypes, **_OPTIONS
            )
        except pd.errors.EmptyDataError:
            raise InputError(f"{path}, row 1: this row is empty. {_REMEDY}") from None
        except pd.errors.ParserError as error:
            reason = str(error).split("error: ")[-1].strip()
            raise InputError(f"{path}: {reason}. {_REMEDY}") from None
    table = table.set_axis(names, axis=1).set_axis(pd.RangeIndex(2, len(table) + 2))
    texts = [
        (column, _cells(column)) for _, column in table.items() if not is_numeric_dtype(column)
    ]
    for column, cells in texts:
        for cell in cells:
            if isinstance(cell, str) and "\n" in cell and cell.count(",") >= len(names) - 1:
                raise InputError(
                    f"{path}, row {(column == cell).idxmax()}: a quotation mark here swallows the "
                    "rows after it. Remove it, or double it inside a quoted cell."
                )
    if len(texts) == len(names) and all("" in cells for _, cells in texts):
        return table[(table != "").any(axis=1)]
    return table


def _cells(column: pd.Series) -> list[Any]:
    """The distinct ones."""
    categorical = isinstance(column.dtype, pd.CategoricalDtype)
    return list(column.cat.categories if categorical else column.unique())
