"""Random trajectories, written in each layout as analysts keep them, with their true counts."""

from collections import Counter
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import pandas as pd

import grl_ppl as grl
from grl_ppl.model.counts import require_transitions

STATES = [
    ["well", "ill", "dead"],
    ["AAA", "BB", "C", "in default"],
    ["0", "1", "2"],
    ["new", "worn"],
]
MONTHLY = "%Y-%m", "%b %Y", "%Y%m", "%m/%Y", "%B %Y", "%YM%m", "%b-%y"
DAILY = (
    *("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%m/%d/%y", "%d-%b-%y", "%Y%m%d", "%d%b%Y"),
    *("%B %d, %Y", "%a, %d %b %Y", "%Y/%m/%d", "%d/%m/%Y %H:%M", "%Y-%m-%dT%H:%M:%SZ"),
)
HOURLY = "%Y-%m-%d %H:%M:%S", "%m/%d/%Y %I:%M %p", "%d.%m.%Y %H:%M"
LAYOUTS = (
    "dated",
    "numbered",
    "in order",
    "wide",
    "paths",
    "spells",
    "transitions",
    "tally",
    "matrix",
)


class Case(NamedTuple):
    frame: pd.DataFrame
    columns: dict
    counts: Counter
    states: list
    ambiguous: bool = False
    """Whether no reader could tell what the file means without being told."""


def _name(rng):
    return "".join(rng.choice(list("bcfghjklpqrvwxz"), 2)) + "".join(rng.choice(list("aeiou"), 3))


def _clock(rng, length):
    """Labels for so many periods in a row."""
    start = pd.Timestamp("1990-01-01") + pd.Timedelta(days=int(rng.integers(12_000)))
    kind = rng.choice(["D", "7D", "h", "MS", "ME", "QE", "YE", "year", "quarter", "week"])
    if kind == "year":
        return [str(start.year + i) for i in range(length)]
    if kind == "quarter":
        spelling = rng.choice(["%YQ%q", "Q%q %Y", "%Y-Q%q"])
        return list(pd.period_range(start, periods=length, freq="Q").strftime(str(spelling)))
    if kind == "week":
        return list(pd.date_range(start, periods=length, freq="7D").strftime("%G-W%V"))
    spellings = HOURLY if kind == "h" else DAILY + MONTHLY * (kind[0] in "MQY")
    return list(
        pd.date_range(start, periods=length, freq=kind).strftime(str(rng.choice(spellings)))
    )


def _with_covariates(rng, frame, subject):
    size, subjects = len(frame), subject.max() + 1
    kinds = [
        lambda: rng.normal(70, 12, size).round(1),
        lambda: rng.integers(90, 180, size),
        lambda: rng.poisson(2, size),
        lambda: rng.integers(0, 2, size),
        lambda: rng.choice(["north", "south", "ward 3"], size),
        lambda: rng.integers(18, 90, subjects)[subject],
        lambda: rng.choice(["F", "M"], subjects)[subject],
        lambda: rng.choice(["1961-04-12", "1975-11-30", "1980-02-03"], subjects)[subject],
        lambda: np.where(rng.random(size) < 0.3, np.nan, rng.gamma(2, 100, size).round(2)),
    ]
    for kind in rng.choice(len(kinds), rng.integers(4), replace=False):
        frame.insert(
            int(rng.integers(frame.shape[1] + 1)),
            _name(rng) + "_" + "abcdefghi"[kind],
            kinds[kind](),
        )
    return frame


def simulate(seed, layout):
    rng = np.random.default_rng([seed, LAYOUTS.index(layout)])
    states, length = STATES[rng.integers(len(STATES))], int(rng.integers(4, 16))
    rows = rng.dirichlet(np.ones(len(states)), len(states)) / 2 + np.eye(len(states)) / 2
    paths = []
    for _ in range(rng.integers(4, 30)):
        path = [rng.integers(len(states))]
        while len(path) < rng.integers(length // 2 + 1, length + 1):
            path.append(rng.choice(len(states), p=rows[path[-1]]))
        paths.append([states[s] for s in path])
    holes = layout in ("dated", "numbered", "in order", "wide") and rng.random() < 0.5
    paths = [[None if holes and rng.random() < 0.08 else s for s in path] for path in paths]
    counts = Counter(pair for path in paths for pair in pairwise(path) if None not in pair)
    long = pd.DataFrame(
        [(e, t, s) for e, path in enumerate(paths) for t, s in enumerate(path)],
        columns=["episode", "t", "state"],
    )
    who, when, columns, ambiguous = _name(rng), _name(rng).title(), {}, False
    ids = (
        np.array([f"p{i:03}" for i in range(len(paths))])
        if rng.random() < 0.5
        else 101 + np.arange(len(paths))
    )
    subject, shuffle = np.arange(len(paths)), rng.random() < 0.7

    if layout in ("dated", "numbered", "in order"):
        skips = holes and layout != "in order" and rng.random() < 0.5
        long = long.dropna() if skips else long
        subject, columns = long["episode"].to_numpy(), {"episode": who}
        frame = pd.DataFrame({who: ids[subject], "state": long["state"].to_numpy()})
        if layout == "dated":
            frame[when] = np.array(_clock(rng, length))[long["t"]]
        elif layout == "numbered":
            frame[when] = (
                str(rng.choice(["", "wave "]))
                + (long["t"] + rng.integers(2)).astype(str).to_numpy()
            )
            ambiguous = skips  # A running total of points skips numbers too.
        shuffle &= layout != "in order"
    elif layout == "wide":
        stem = rng.choice(["t", "wave_", "status.", "Y"])
        heads = (
            _clock(rng, length) if rng.random() < 0.5 else [f"{stem}{t + 1}" for t in range(length)]
        )
        frame = long.pivot(index="episode", columns="t", values="state").rename(
            columns=dict(enumerate(heads))
        )
        frame.insert(0, who, ids)
    elif layout == "paths":
        arrow = rng.choice([" > ", ">", " -> ", "→"])
        frame = pd.DataFrame({who: ids, when: [arrow.join(path) for path in paths]})
    elif layout == "spells":
        stays = long.groupby(((long["state"] != long["state"].shift()) | (long["t"] == 0)).cumsum())
        subject, columns = stays["episode"].first().to_numpy(), {"episode": who}
        frame = pd.DataFrame(
            {
                who: ids[subject],
                when: stays["t"].min() + 1,
                _name(rng): stays["t"].max() + 1,
                "state": stays["state"].first(),
            }
        )
    elif layout == "transitions":
        pairs = [(e, *pair) for e, path in enumerate(paths) for pair in pairwise(path)]
        frame = pd.DataFrame(pairs, columns=[who, "state", "next_state"])
        subject = frame[who].to_numpy()
        frame = frame.drop(columns=[who] * int(rng.integers(2)))
    else:
        frame = pd.Series(counts).rename_axis(["state", "next_state"]).rename(when).reset_index()
        ambiguous = layout == "tally"  # Only its name could say that the column holds counts.
        if layout == "matrix":
            frame = (
                frame.pivot(index="state", columns="next_state", values=when).fillna(0).astype(int)
            )
            if rng.random() < 0.5:
                frame.insert(int(rng.choice([0, frame.shape[1]])), when, frame.sum(axis=1))
            frame = frame.rename_axis(index=who, columns=None).reset_index()
    if layout not in ("tally", "matrix"):
        frame = _with_covariates(rng, frame.reset_index(drop=True), subject)
    frame = frame.sample(frac=1, random_state=rng) if shuffle else frame
    return Case(frame, columns, counts, states, ambiguous)


def outcomes(layout, seeds, path):
    """How many were read `right` or `wrong`, `refused`, or `asked` about with reason."""
    found = Counter()
    for seed in seeds:
        case = simulate(seed, layout)
        case.frame.to_csv(path, index=False)
        table = grl.Table(path, columns=case.columns)
        try:
            if seed % 2:
                counts = grl.read_log(table, grl.Problem.from_dict({"states": case.states}))
            else:
                counts = grl.load_problem(table).counts
            read = {(s, n): k for s, n, k in require_transitions(counts).to_frame().values}
            found["right" if read == dict(case.counts) else "wrong"] += 1
        except grl.InputError:
            found["asked" if case.ambiguous else "refused"] += 1
    return found


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        for layout in LAYOUTS:
            print(layout, dict(outcomes(layout, range(10_000, 11_000), Path(folder, "log.csv"))))
