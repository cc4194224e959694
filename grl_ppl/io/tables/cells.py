"""What a column's cells hold: nothing, one of a few names, or a number."""

import re
from collections.abc import Callable, Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from pandas.api.types import is_any_real_numeric_dtype, is_bool_dtype

from grl_ppl.arrays import Bools, Floats
from grl_ppl.errors import InputError

type Place = Callable[[int], str]

_SMALL = 2**20
_SPACES = " '’\u00a0\u202f"
_WORDS = {"true": "1", "false": "0"}
_WITH_ZEROS = re.compile(r"(?![1-9][0-9]{0,2}[.,]000$)(-?[0-9]+)[.,]0+")
"""But not 1.000, which may be a thousand."""
_SCIENTIFIC = re.compile(r"-?[0-9](\.[0-9]+)?[eE]\+0[0-9]")
MISSING = "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "<NA>", "\\N"
"""What programs write for a value that they do not have."""


def is_numeric(column: pd.Series) -> bool:
    """Whether its cells are numbers already."""
    return is_any_real_numeric_dtype(column) or is_bool_dtype(column)


def coded(column: pd.Series) -> tuple[Any, Sequence[Any]]:
    """Each cell's position in a list of cells, without hashing where that can be had."""
    if isinstance(column.dtype, pd.CategoricalDtype) and not column.hasnans:
        return column.cat.codes.to_numpy(), list(column.cat.categories)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
        values = column.to_numpy()
        if values.min(initial=0) >= 0 and (top := int(values.max(initial=0))) < _SMALL:
            return values, range(top + 1)
    try:
        codes, cells = pd.factorize(column, use_na_sentinel=False)
    except TypeError, NotImplementedError:  # Cells such as lists have no hash.
        codes, cells = pd.factorize(column.map(str))
    # As a Python float, the float32 0.1 would be 0.10000000149.
    return codes, list(cells.to_numpy()) if cells.dtype == np.float32 else cells.tolist()


def text(cell: Any) -> str:
    """Empty for a missing value."""
    if isinstance(cell, str | int):
        return str(cell)
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if pd.isna(cell) is True else str(cell)


def plain_name(cell: Any) -> str:
    """Without padding. A whole number is 3.0 to spreadsheets, and 1e+05 to R and NumPy."""
    name = normalize("NFC", text(cell).strip())
    if _SCIENTIFIC.fullmatch(name) and float(name).is_integer():
        return str(int(float(name)))
    return whole[1] if (whole := _WITH_ZEROS.fullmatch(name)) else name


def names_in(column: pd.Series) -> list[str]:
    """The distinct ones, in order of appearance."""
    codes, cells = coded(column)
    return list(dict.fromkeys(plain_name(cells[code]) for code in pd.unique(codes)))


def blank(column: pd.Series, *words: str) -> Bools:
    """The cells that are empty, or hold one of `words`."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind == "i":
        return np.zeros(len(column), bool)
    if is_numeric(column):
        return column.isna().to_numpy()
    codes, cells = coded(column)
    empty = np.array([text(cell).strip() in ("", *words) for cell in cells], bool)
    return np.asarray(empty[codes]) if empty.any() else np.zeros(len(column), bool)


def _reading(cells: pd.Series, mark: str) -> Floats:
    """With this decimal mark, and the other between thousands; NaN where that does not fit."""
    between = f"[{',' if mark == '.' else '.'}{_SPACES}]"
    fraction = f"(?:[{mark}][0-9]*)?"
    grouped = f"[1-9][0-9]{{0,2}}(?:{between}[0-9]{{3}})+{fraction}"
    fits = cells.str.fullmatch(f"[-+]?(?:{grouped}|[0-9]*{fraction}(?:e[-+]?[0-9]{{1,3}})?) ?%?")
    digits = cells.where(fits).str.replace(f"{between}|%", "", regex=True).str.replace(",", ".")
    usable = digits.str.match("[-+]?[.]?[0-9]", na=False)
    values = digits.where(usable).astype(float).to_numpy()
    return np.asarray(values / np.where(cells.str.endswith("%"), 100, 1))


def numbers(
    column: pd.Series,
    place: Place | None,
    decimal: str | None,
    *,
    points: bool,
    most: float = np.inf,
) -> Floats:
    """NaN where a cell is no number. One decimal mark must suit the whole column.

    With `points`, a column without commas has decimal points. No number can be above `most`.
    With no `place` to name, a doubtful number such as 1,234 is not refused.
    """
    if is_numeric(column):
        return column.to_numpy(float, na_value=np.nan)
    codes, given = coded(column)
    cells = pd.Series([_WORDS.get(t := text(c).strip().lower(), t) for c in given], dtype=str)
    cells = cells.str.replace("−", "-")
    point = _reading(cells, ".")
    if decimal == "." or (points and not decimal and not cells.str.contains(",").any()):
        return np.asarray(point[codes])
    comma = np.where([isinstance(cell, str) for cell in given], _reading(cells, ","), point)
    with_point, with_comma = np.abs(point) <= most, np.abs(comma) <= most
    if place and not decimal and with_point.sum() == with_comma.sum():
        for code in np.flatnonzero(with_point & with_comma & (point != comma)):
            raise InputError(
                f"{place(int(np.argmax(codes == code)))}: {cells[code]!r} is {point[code]:g} with "
                f"decimal points and {comma[code]:g} with decimal commas. Say which, with "
                "--decimal . or --decimal ,"
            )
    return np.asarray((comma if decimal or with_comma.sum() > with_point.sum() else point)[codes])
