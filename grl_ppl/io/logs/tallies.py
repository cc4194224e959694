"""How many times each row of a log happened: its column of counts, or one that may be."""

import numpy as np
import pandas as pd

from grl_ppl.arrays import Floats, Ints
from grl_ppl.errors import InputError
from grl_ppl.io.tables.cells import coded, text
from grl_ppl.io.tables.sheet import NAMELESS, Sheet, option
from grl_ppl.io.tables.times import readings

SAMPLE = 5000
"""Rows by which columns are judged."""


def counts_in(sheet: Sheet) -> Floats | None:
    """None if each row is one. A count may be fractional, as a survey's weights are."""
    if "count" not in sheet:
        return None
    values = sheet.numbers("count", whole=True)
    for i in np.flatnonzero(~(np.isfinite(values) & (values >= 0))):
        raise InputError(
            f"{sheet.place(int(i))}, count: {text(sheet['count'].iloc[i])[:40]!r} is not a count. "
            "Give a number, 0 or more."
        )
    return values


def are_shares(sums: Floats, whole: float) -> bool:
    """Whether rows sum to 1 or to 100, as nearly as rounded figures do."""
    return bool(sums.any() and (np.abs(sums[sums > 0] / whole - 1) < 0.0201).all())


def refuse_shares(sheet: Sheet, times: Floats | None) -> None:
    """Of a table with a row for each transition."""
    if times is not None and (times % 1).any():
        sums = np.bincount(_keys(sheet, [r for r in ("state", "action") if r in sheet]), times)
        if are_shares(sums, 1) or are_shares(sums, 100):
            raise InputError(
                f"{sheet.table}: the counts out of each state sum to {sums.max():.3g}, so they are "
                "probabilities or percentages. Multiply each by the number of times that its state "
                "was seen."
            )


def _keys(sheet: Sheet, columns: list[str] | list[pd.Series]) -> Ints:
    """Which rows are alike in these columns."""
    keys = np.zeros(len(sheet), np.int64)
    for each in columns:
        codes, cells = coded((sheet[each] if isinstance(each, str) else each)[: len(sheet)])
        keys = pd.factorize(keys * len(cells) + codes)[0]
    return keys


def _pairs_alike(keys: Ints) -> float:
    sizes = np.bincount(keys)
    return float(sizes @ (sizes - 1) / 2)


def refuse_unread_counts(sheet: Sheet, outcome: list[pd.Series], *, ranks: bool = False) -> None:
    """Refuse a tally whose counts would not be read. `outcome` holds what each row says happened.

    A tally has each outcome once, or once in each of its strata, where a log repeats itself. With
    `ranks`, the numbers from 1 up, in any order, are never taken for counts.
    """
    if "count" in sheet or "count" in sheet.table.columns or not len(sheet) or not sheet.covariates:
        return
    sheet = sheet.take(slice(SAMPLE))
    size, keys = len(sheet), _keys(sheet, outcome)
    others = sheet.covariates | {r: sheet[r] for r in ("episode", "step") if r in sheet}
    strata = {name: _keys(sheet, [column]) for name, column in others.items()}
    suspects, named = [], "episode" in sheet or "step" in sheet
    for name, column in sheet.covariates.items():
        values = sheet.reshaped(slice(None), {"count": column.array}).numbers("count", guess=True)
        numeric, times = np.isfinite(values).mean() > 0.5, readings(column[:200])
        values = values[np.isfinite(values)]
        in_turn = numeric and len(values) == size > 1 and (np.diff(np.sort(values)) == 1).all()
        rising = in_turn and (np.diff(values) > 0).all() and (size > 2 or "state" not in sheet)
        if rising or (in_turn and (ranks or size > 3)) or not numeric or (times and times[0].dated):
            named |= size > 1 and strata[name].max() == size - 1
        elif (
            (values >= 0).all()
            and (values != 1).any()
            and not (size > 1 and times and times[0].years)
        ):
            suspects.append(name)
    # That two rows of a log are alike, if its columns were independent. One column cannot say.
    chance = np.prod([1 / max(column[:size].nunique(), 1) for column in outcome]) * (
        len(outcome) > 1
    )
    chance = np.maximum(chance, _pairs_alike(keys) / max(size * (size - 1) / 2, 1))
    once_or_twice = set(np.bincount(keys)) in ({1}, {2})  # As in two tallies, one under the other.
    for name in suspects:
        rest = [n for n in strata if n != name and strata[n].max() < size / 2]
        layers = [[], *([n] for n in rest), rest]
        # How many repeats a log would have had, by each stratification under which there is none.
        missed = [
            _pairs_alike(_keys(sheet, [others[n] for n in layer])) * chance
            for layer in layers
            if not _pairs_alike(_keys(sheet, [*outcome, *(others[n] for n in layer)]))
        ]
        if max(missed, default=0) > 3 or (
            not named and (max(missed, default=0) > 1 or once_or_twice)
        ):
            remedy = (
                "Head it 'count'" if name.startswith(NAMELESS) else f"Give {option('count', name)}"
            )
            raise InputError(
                f"{sheet.table}: the column {name!r} looks like counts, and would not be read. "
                f"{remedy} if it is, and --column count= if it is not."
            )
