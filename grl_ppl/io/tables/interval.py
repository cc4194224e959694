"""The length of one step: a plain number, or a time such as `1d`, `6mo` or `1y`."""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd

from grl_ppl.arrays import Floats
from grl_ppl.errors import InputError
from grl_ppl.io.tables.times import DAY, MONTH

_UNITS = {"y": 12 * MONTH, "mo": MONTH, "w": 7 * DAY, "d": DAY, "h": 3600.0, "min": 60.0, "s": 1.0}


class Interval(NamedTuple):
    """Months and years follow the calendar."""

    size: float
    unit: str = ""

    @classmethod
    def parse(cls, given: object) -> Interval:
        """From what a user typed."""
        parts = re.fullmatch(
            rf"(\d*\.?\d+(?:e-?\d\d?)?) ?({'|'.join(_UNITS)})?", str(given).lower()
        )
        if not parts or not float(parts[1]):
            raise InputError(
                f"interval: {given!r:.40} is not a length of time. Give a number above 0, alone or "
                f"with one of {', '.join(_UNITS)}, as in 6mo."
            )
        return cls(float(parts[1]), parts[2] or "")

    @classmethod
    def of_seconds(cls, seconds: float) -> Interval:
        """In the largest unit that measures it."""
        for unit, length in _UNITS.items():
            if (size := round(seconds / length)) and abs(seconds / length - size) < 1e-6:
                return cls(size, unit)
        return cls(seconds, "s")

    @property
    def length(self) -> float:
        """In seconds, on average, if it has a unit."""
        return self.size * _UNITS.get(self.unit, 1)

    def steps(self, times: Floats, since: Floats) -> Floats:
        """How many steps each time is after `since`. One month's end is a month from the next."""
        if self.unit not in ("y", "mo"):
            return np.round((times - since) / self.length, 6)
        now, then = (pd.DatetimeIndex(pd.to_datetime(t, unit="s")) for t in (times, since))
        first = np.where(then.is_month_end, 31, then.day)
        days = np.where(now.is_month_end, np.maximum(now.day, first), now.day) - first
        months = 12 * (now.year - then.year) + now.month - then.month
        months = months + (days + (times % DAY - since % DAY) / DAY) / 31
        return np.asarray(months * MONTH / self.length, float).round(6)

    def __str__(self) -> str:
        return f"{self.size:.10g}{self.unit}"
