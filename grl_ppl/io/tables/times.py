"""The times in a column, whatever their spelling.

A date's words and marks are reduced to fields, and pandas tries the fields in each order. One order
must suit the whole column. Where several do, as for 01/02/2024, each is a reading.
"""

import re
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from dateutil.parser import parserinfo

from grl_ppl.arrays import Floats
from grl_ppl.io.tables.cells import MISSING, coded, is_numeric, plain_name

DAY = 86_400.0
MONTH = DAY * 365.25 / 12

_ENGLISH = parserinfo()
_MONTHS = [names[0] for names in _ENGLISH.MONTHS]
_TIME_OF_DAY = re.compile(
    r"[t:]?(?<!\d)(\d{1,2}):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*(?:([ap])\.?m\b\.?)?"
    r"\s*(?:z|[a-z]{2,3}t|utc)?\s*(?:([-+]\d\d):?(\d\d)?)?"
)
_LIKE_A_DATE = re.compile(
    r"\d{1,4}[-./ ]+(\d{1,2}|[^\W\d]{3,9})[-./ ]+\d{1,4}\b|[^\W\d]{3,9}[-./ ]+(19|20)\d\d$"
)


class Times(NamedTuple):
    """One reading of a column."""

    values: Floats
    """Seconds since 1970 if they are `dated`. NaN for an empty cell."""
    dated: bool

    @property
    def years(self) -> bool:
        """Whether they are plain numbers that could all be years."""
        return not self.dated and not ((self.values < 1900) | (self.values > 2100)).any()


def readings(column: pd.Series, order: str | None = None) -> list[Times]:
    """As dates, or else as numbers, also within one wording such as `wave 3`.

    `order` is that of the day, the month and the year, as in `dmy`, if the user gave it.
    """
    if column.dtype.kind == "M":
        return [Times(_seconds(pd.to_datetime(column, utc=True)), dated=True)]
    if column.dtype.kind == "m":
        return [Times(column.dt.total_seconds().to_numpy(float), dated=True)]
    if isinstance(column.dtype, pd.PeriodDtype):
        return readings(column.dt.start_time)
    if is_numeric(column) and not column.between(190001, 21001231).any():
        return [Times(column.to_numpy(float, na_value=np.nan), dated=False)]
    codes, cells = coded(column if not is_numeric(column) else column.astype(object))
    given = pd.Series([plain_name(cell)[:60] for cell in cells], dtype=object)
    given = given[~given.isin(["", *MISSING]) & (np.bincount(codes, minlength=len(given)) > 0)]
    dates = _dates(given, order) if _dates(given[:3], order) else []
    found = dates or _numbers(given)
    spread = (pd.Series(values, given.index).reindex(range(len(cells))) for values in found)
    return [Times(each.to_numpy(float)[codes], bool(dates)) for each in spread]


def resembles_dates(column: pd.Series) -> bool:
    """Of a column with no reading: it may have a slip, mix spellings, or name months in German."""
    cells = pd.Series([plain_name(cell)[:60] for cell in column[:200].unique()], dtype=object)
    cells = cells[cells.str.contains(r"\d")][:12]
    alike = [_LIKE_A_DATE.match(cell) or _dates(pd.Series([cell]), None) for cell in cells]
    return 3 * sum(map(bool, alike)) > len(alike)


def _seconds(dates: pd.Series) -> Floats:
    return np.asarray((dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds(), float)


def _numbers(cells: pd.Series) -> list[Floats]:
    numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
    if numbers.hasnans and cells.str.replace(r"\d+", "0", regex=True).nunique() == 1:
        # The school year 2019/20 is 2019.
        digits = cells.str.extract(r"^\D*?(\d+)(?:(?<=\d{4})[-/–]\d+)?\D*$")[0]
        numbers = pd.to_numeric(digits)
    elif numbers.hasnans:
        numbers = pd.to_numeric(cells.map(_ENGLISH.month))
    return (
        []
        if numbers.hasnans or numbers.empty or numbers.abs().max() > 1e30
        else [numbers.to_numpy(float)]
    )


def _fields(day: str) -> str:
    """`Mon, 15th January 24` gives `15 Jan 24`, and `2024Q3` gives `2024 Jul`."""
    if re.fullmatch(r"(19|20)\d{4}(\d\d)?", day):
        return f"{day[:4]} {day[4:6]} {day[6:]}".strip()
    if re.fullmatch(r"[-+]?(?!(19|20)\d\d\.\d\d$)\d*[.,]?\d+|\d{1,2}-\d{1,2}|\d/\d+", day):
        return "a number, a range or a score"
    day = re.sub(r"^([1-4])q", r"q\1 ", day)
    for mark, months in ("q", 3), ("h", 6), ("m", 1):
        starts = dict(enumerate(_MONTHS[::months], 1))
        if found := re.search(rf"(?<![a-z]){mark}0?(\d\d?)(?!\d)", day):
            day = day.replace(found[0], f" {starts.get(int(found[1]))} ")
    words = re.findall(r"\d+|[a-zA-Z]+", day)
    kept = (w for w in words if not _ENGLISH.jump(w) and _ENGLISH.weekday(w) is None)
    return " ".join(_MONTHS[month - 1] if (month := _ENGLISH.month(w)) else w for w in kept)


def _dates(cells: pd.Series, order: str | None) -> list[Floats]:
    """In seconds. A time of day with no date is on the first day of 1970."""
    if cells.empty:
        return []
    if re.match(r"\d{4}-\d\d-\d\d", cells.iloc[0]):
        dates = pd.to_datetime(cells, format="ISO8601", errors="coerce", utc=True)
        if dates.dt.year.between(1678, 2261).all():
            return [_seconds(dates)]
    cells = cells.str.lower()
    hour, minute, second, half, *zone = (c for _, c in cells.str.extract(_TIME_OF_DAY).items())
    hour, ahead = hour.astype(float), zone[0].astype(float)
    hour = hour.where(half.isna(), hour % 12 + 12 * (half == "p")) - ahead.fillna(0)
    minute = minute.astype(float) - (np.sign(ahead) * zone[1].astype(float)).fillna(0)
    second = second.fillna("0").str.replace(",", ".").astype(float)
    within = (3600 * hour + 60 * minute + second).fillna(0).to_numpy(float)
    codes, days = pd.factorize(cells.str.replace(_TIME_OF_DAY, " ", regex=True).str.strip())
    if list(days) == [""]:
        return [within]
    fields, found = pd.Series([_fields(day) for day in days]), []
    if " w " in fields[0]:
        fields, spellings = fields + " 1", ["%G w %V %u"]
    else:
        orders = ["dmy", "mdy", "ymd", "my", "ym", "dm", "md"]
        orders = [o for o in orders if len(o) == len(fields[0].split())]
        spellings = [
            " ".join({"d": "%d", "m": month, "y": year}[part] for part in each)
            for each, month, year in product(orders, ("%m", "%b"), ("%Y", "%y"))
            if not order or each in order or each == order.replace("d", "")
        ]
    for spelling in dict.fromkeys(spellings):
        # A day with no year is put in a leap year.
        text, full = fields, spelling
        if not {"y", "g"} & set(spelling.lower()):
            text, full = fields + " 2000", spelling + " %Y"
        dates = pd.to_datetime(text, format=full, errors="coerce", utc=True)
        if dates.dt.year.between(1678, 2261).all():
            found.append(_seconds(dates)[codes] + within)
    return found
