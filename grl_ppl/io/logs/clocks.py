"""Which column of a log tells the time, judged by its values and not by its name.

Dates that change within episodes are the clock. So are numbers that count each episode's rows, if
chance could hardly have made them. Numbers that only might be the clock are asked about.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import permutations, product

import numpy as np
import pandas as pd
from scipy.special import gammaln

from grl_ppl.arrays import Floats, Ints
from grl_ppl.errors import InputError
from grl_ppl.io.logs.spacing import Clock, Ticks, common_step, period_of, ticks
from grl_ppl.io.tables.cells import MISSING, blank, coded, text
from grl_ppl.io.tables.sheet import Sheet, option
from grl_ppl.io.tables.times import DAY, Times, readings, resembles_dates

SAMPLE = 2000
"""Columns are judged by whole episodes with about this many rows."""


def timed(sheet: Sheet, episode: Ints) -> Ticks | None:
    """By the column `step`, or whichever is the clock; None if there is none."""
    if sheet.table.columns.get("step", "") is None:
        return None
    sample = np.flatnonzero(episode <= np.searchsorted(np.bincount(episode).cumsum(), SAMPLE))
    part, ids = sheet.take(sample), episode[sample]
    columns = _columns(part)
    if "step" in sheet:
        names = [sheet.header.names[sheet.header.roles["step"]]]
        columns = {names[0]: _readable(part, names[0], part["step"])} | columns
        spell = _spell(part, ids, columns, names)
    else:
        dated = [
            n
            for n, (t, *_) in columns.items()
            if t.dated and _moves(t.values, ids, in_time=False).any()
        ]
        spell = _spell(part, ids, columns, dated or list(columns))
        names = spell or _candidates(part, ids, columns)
    found = {name: _by(sheet, episode, name, spell[1:]) for name in spell[:1] or names}
    if len(found) > 1 and len({frozenset(each.links(episode)) for each in found.values()}) > 1:
        raise _which(sheet, list(found))
    for name, each in found.items():
        return each._replace(clock=(name, *name.split(" + "), *spell))
    return None


def _columns(sheet: Sheet) -> dict[str, list[Times]]:
    """The readings of unread columns that are mostly filled."""
    found = {name: readings(column, sheet.table.dates) for name, column in sheet.covariates.items()}
    found = {n: r for n, r in found.items() if r and np.isfinite(r[0].values).mean() >= 0.5}
    return found | dict(_combined(found))


def _combined(columns: dict[str, list[Times]]) -> Iterator[tuple[str, list[Times]]]:
    """A date with a time of day, and a year with a month or a quarter."""
    for (one, large), (other, (small, *_)) in permutations(columns.items(), 2):
        days, part = large[0].values, small.values
        if (
            large[0].dated
            and small.dated
            and not (days % DAY).any()
            and 0 <= part.min() <= part.max() < DAY
        ):
            yield f"{one} + {other}", [Times(each.values + part, dated=True) for each in large]
        elif large[0].years and np.isfinite(days).all() and np.isin(part, range(1, 13)).all():
            months = 12 * (days - 1970) + (part - 1) * (3 if part.max() == 4 else 1)
            seconds = months.astype("datetime64[M]").astype("datetime64[s]").astype(float)
            yield f"{one} + {other}", [Times(seconds, dated=True)]


def _readable(sheet: Sheet, name: str, column: pd.Series) -> list[Times]:
    if found := readings(column, sheet.table.dates):
        return found
    if blank(column, *MISSING).all():
        return [Times(np.full(len(column), np.nan), dated=False)]
    good, bad = 0, len(column)  # The first row that cannot be read as those above it are.
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (
            (middle, bad) if readings(column[:middle], sheet.table.dates) else (good, middle)
        )
    raise InputError(
        f"{sheet.place(good)}, {name}: {text(column.iloc[good])[:40]!r} cannot be read as a time. "
        "Spell all of them alike, as numbers or as in 2024-01-31. If the rows are in order and a "
        "step apart, --column step= takes them so."
    )


def _moves(values: Floats, episode: Ints, *, in_time: bool) -> Floats:
    """From each row to the next of its episode, in the file's order or in that of the values."""
    rows = np.lexsort((values, episode)) if in_time else np.argsort(episode, stable=True)
    moves = np.diff(values[rows])[np.diff(episode[rows]) == 0]
    return np.asarray(moves[np.isfinite(moves)])


def _candidates(sheet: Sheet, episode: Ints, columns: dict[str, list[Times]]) -> list[str]:
    """The columns that are surely clocks. If there is none, one that might be is refused."""
    dated: dict[str, tuple[float, int]] = {}
    kinds: dict[str | None, list[str]] = defaultdict(list)
    for name, (times, *_) in columns.items():
        if not (gaps := _moves(times.values, episode, in_time=True)).any():
            continue
        step = common_step(gaps[gaps > 0], dated=times.dated)
        # Any small number beside a year could pass for its month, unless they move evenly together.
        paired = name not in sheet.covariates and not (times.values % DAY).any()
        yearly = times.years and step and step[0] in range(1, 11)
        if yearly or (times.dated and (step or not paired)):
            # Of those with the fewest ties, a date with its time of day goes first.
            dated[name] = (
                float(np.mean(gaps == 0)),
                1 if paired else 0 if name in sheet.covariates else -1,
            )
        elif not times.dated:
            kinds[_kind(times.values, episode)].append(name)
    counters, gapped, doubtful = kinds["counter"], kinds["gapped"], kinds["doubtful"]
    for name, column in sheet.covariates.items() if not dated else ():
        varies = _moves(coded(column)[0].astype(float), episode, in_time=True) != 0
        if name not in columns and 2 * varies.sum() > len(varies) and resembles_dates(column):
            _readable(sheet, name, column)
    if dated and not (counters and min(dated.values())[0] > 0.5):
        return [name for name, ties in dated.items() if ties == min(dated.values())]
    # The file's own row numbers say nothing that its order does not.
    own = [name for name in counters if (np.diff(columns[name][0].values) != 1).any()]
    if gapped or (doubtful and not own):
        raise _which(sheet, own + gapped + doubtful)
    return own


def _kind(values: Floats, episode: Ints) -> str | None:
    """`counter`, `gapped` (a counter that skips), `doubtful`, or None for a covariate."""
    gaps, moves = (_moves(values, episode, in_time=each) for each in (True, False))
    sizes, starts = np.bincount(episode), pd.Series(values).groupby(episode).min()
    common = common_step(gaps[gaps > 0], dated=False) if np.mean(gaps == 0) <= 0.1 else None
    if common and common[0] != 1 and np.count_nonzero(common[1] == 1) < 3:
        common = None
    # As months do each year, or the steps of two episodes under one name.
    restarts = (moves < 0).any() and np.mean(moves == 1) >= 2 / 3 and (moves[moves > 0] == 1).all()
    one_way = (moves > 0).all() or (moves < 0).all()
    alike = np.count_nonzero(sizes > 2) > 1 and (starts.nunique() == 1 or len(gaps) >= 10)
    if common and common[1].max() == 1 and gaps.all() and not restarts:
        # Numbers that only fall may be a countdown.
        if np.isfinite(values).all() and ((moves > 0).all() or (alike and not one_way)):
            return "counter"
        return "doubtful" if len(gaps) > 1 else None
    if common and not restarts and (one_way or np.count_nonzero(common[1] == 1) >= 4):
        return "gapped"
    sorted_by_design = one_way and gammaln(sizes + 1).sum() > np.log(100)
    from_zero = gaps.all() and len(gaps) > 1 and (starts == 0).all()
    return "doubtful" if restarts or sorted_by_design or from_zero else None


def _which(sheet: Sheet, names: list[str]) -> InputError:
    return InputError(
        f"{sheet.table}: {' or '.join(map(repr, names[:4]))} could be the clock. Give "
        f"{option('step', names[0] if len(names) == 1 else 'NAME')} if it is, or --column step= if "
        "the rows are in order and a step apart."
    )


def _spell(
    sheet: Sheet, episode: Ints, columns: dict[str, list[Times]], starts: list[str]
) -> list[str]:
    """The columns of a spell's start and end. Most end where the next begins, or just before."""
    for role in {"end", "duration"} & sheet.header.roles.keys():
        if "step" not in sheet and role == "end":
            raise InputError(
                f"{sheet.table}: say when a spell begins too, with --column step=NAME."
            )
        return [starts[0], sheet.header.names[sheet.header.roles[role]]] if "step" in sheet else []
    stays = _moves(coded(sheet["state"])[0].astype(float), episode, in_time=False) == 0
    found = {}
    for start, end in permutations(columns, 2):
        for begins, ends in product(columns[start] * (start in starts), columns[end]):
            rows = np.lexsort((begins.values, episode))
            between = (begins.values[rows[1:]] - ends.values[rows[:-1]])[
                np.diff(episode[rows]) == 0
            ]
            lengths = ends.values - begins.values
            if not (
                len(between) and between.min() >= 0 and np.nanmin(lengths) >= 0 and lengths.any()
            ):
                continue
            joined = np.mean(between <= period_of(begins) * (between.min() > 0))
            # An odometer's readings before and after each step join up too, but states repeat.
            plain = between.min() == 1 or (between.min() == 0 and stays.mean() < 0.5)
            distinct = _moves(begins.values, episode, in_time=True).all()
            if joined >= 0.5 and distinct and (begins.dated or (plain and len(episode) > 2)):
                found[start, end] = (
                    joined,
                    -pd.Series(begins.values).groupby(episode).min().nunique(),
                )
    return list(max(found, key=found.__getitem__, default=()))


def _by(sheet: Sheet, episode: Ints, name: str, end: list[str]) -> Ticks:
    """Of several readings of its dates, the one that is plainly the most regular."""
    cells = dict(zip(sheet.header.names, (c for _, c in sheet.frame.items()), strict=False))
    cells |= sheet.covariates
    parts = {
        n: _readable(sheet, n, cells[n]) for n in ([name] if name in cells else name.split(" + "))
    }
    starts = parts.get(name) or dict(_combined(parts))[name]
    ends = _readable(sheet, end[0], cells[end[0]]) if end else []
    clocks = [Clock(name, each) for each in starts]
    if ends:
        since = float("duration" in sheet)
        pairs = [(s, e.values + since * s.values) for s in starts for e in ends]
        clocks = [Clock(name, s, e) for s, e in pairs if not (e < s.values).any()]
        clocks = clocks or [Clock(name, *pairs[0])]
    found = []
    for clock in clocks if len(clocks) > 1 else ():
        with suppress(InputError):
            found.append(ticks(sheet, episode, clock))
    if len(found) < 2:
        return found[0] if found else ticks(sheet, episode, clocks[0])
    links = [each.links(episode) for each in found]
    best = int(np.argmax(list(map(len, links))))
    rivals = [i for i, each in enumerate(links) if each != links[best]]
    complete = len(links[best]) == len(episode) - episode.max() - 1
    if any(
        sheet.table.rows
        or len(links[i]) == len(links[best])
        or not (complete or links[i] < links[best])
        for i in rivals
    ):
        raise InputError(
            f"{sheet.table}: the dates in {name!r} can be read in more than one way. Give the "
            "order of day, month and year, as in --dates dmy."
        )
    if len(steps := {str(each.interval) for i, each in enumerate(found) if i not in rivals}) == 1:
        return found[best]
    note = f"Rows were ordered by {name!r}, in steps of {' or '.join(sorted(steps))}."
    return found[best]._replace(interval=None, notes=(note,))


def subjects(sheet: Sheet) -> str | None:
    """The column that plainly says whose row each is, if there is one."""
    columns = _columns(sheet)
    if "step" in sheet:
        columns[""] = readings(sheet["step"])
    clocks = {
        n: r[0].values for n, r in columns.items() if r and (r[0].dated or r[0].years or not n)
    }
    groups = {
        n: pd.factorize(c, use_na_sentinel=False)[0]
        for n, c in sheet.covariates.items()
        if n not in clocks
    }
    groups = {
        n: codes for n, codes in groups.items() if 0 < codes.max(initial=0) < 2 * len(codes) / 3
    }
    counting = {n: r[0].values for n, r in columns.items() if r and n not in clocks}

    def orders(codes: Ints) -> bool:
        if clocks:
            return any(_moves(each, codes, in_time=True).all() for each in clocks.values())
        runs = np.count_nonzero(np.diff(codes)) == codes.max()
        return bool(
            runs
            or any(
                _kind(each, codes) == "counter"
                for each in counting.values()
                if _moves(each, codes, in_time=True).any()
            )
        )

    found = [name for name, codes in groups.items() if orders(codes)]
    return max(found, key=lambda name: (name not in columns, groups[name].max()), default=None)
