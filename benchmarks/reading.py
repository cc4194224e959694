"""Reading logs and problem files at two sizes, and refusing those beyond a limit.

Run on Linux: uv run python -m benchmarks.reading
"""

import gzip
import json
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from openpyxl import Workbook

import grl_ppl as grl
from benchmarks.scale import peak
from benchmarks.timing import header, line
from grl_ppl.io.starter import starter

NAMES = np.array([f"état {i}" for i in range(50)], object)
PROBLEM = {"states": list(NAMES), "actions": ["run", "repair"], "discount": 0.9}
# Each measurement has a process of its own, which starts with the libraries imported.
PROCESSES = get_context("forkserver")
PROCESSES.set_forkserver_preload(
    ["benchmarks.scale", "grl_ppl.io.loading", "grl_ppl.io.tables.text", "grl_ppl.io.tables.binary"]
)

type Reader = Callable[[Path], object]


def log(path: Path) -> object:
    """With its rewards."""
    return grl.read_log(path, grl.Problem.from_dict(PROBLEM).with_unknown_rewards(0, 1, noise=1))


def init(path: Path) -> object:
    """What `grl init` does. `grl check LOG` starts as `load_problem` does."""
    return starter(grl.Table(path), path.parent)


def load(path: Path) -> object:
    """A problem file, or a log alone."""
    return grl.load_problem(path)


def transitions(rows: int) -> pd.DataFrame:
    """At random."""
    rng = np.random.default_rng(0)
    names = {"state": NAMES, "action": PROBLEM["actions"], "next_state": NAMES}
    columns = {role: rng.choice(each, rows) for role, each in names.items()}
    return pd.DataFrame(columns | {"reward": rng.normal(size=rows).round(4)})


def trajectories(rows: int) -> pd.DataFrame:
    """Of 20 steps each."""
    episode, step = np.divmod(np.arange(rows), 20)
    return transitions(rows).drop(columns="next_state").assign(episode=episode, step=step)


def matrix(cells: int) -> pd.DataFrame:
    """Square."""
    names = [f"s{i}" for i in range(round(cells**0.5))]
    return pd.DataFrame(np.random.default_rng(0).poisson(2, (len(names),) * 2), names, names)


def ring(states: int, *, shared: bool = False) -> dict:
    """A problem file's content, with a row for each state."""
    if shared:
        rows = {s: {"shared": s, "to": {"stay": s, "go": (s + 1) % states}} for s in range(states)}
        priors = {s: {"prior": {"stay": 1, "go": 1}} for s in range(states)}
        return {"states": states, "transitions": rows, "shared": priors}
    rows = {s: {"prior": {s: 1, (s + 1) % states: 1}} for s in range(states)}
    return {"states": states, "transitions": rows}


def csv(frame: Callable[[int], pd.DataFrame], **options: object) -> Callable[[int, Path], object]:
    """A writer."""
    return lambda size, path: frame(size).to_csv(path, **{"index": False} | options)


JOBS = [
    ("CSV", "rows", 50_000, "csv", log, csv(transitions)),
    (
        "CSV, gzipped",
        "rows",
        50_000,
        "csv.gz",
        log,
        csv(transitions, compression={"method": "gzip", "compresslevel": 1}),
    ),
    (
        "UTF-16, decimal commas",
        "rows",
        50_000,
        "csv",
        log,
        csv(transitions, sep=";", decimal=",", encoding="utf-16"),
    ),
    ("Parquet", "rows", 50_000, "parquet", log, lambda n, p: transitions(n).to_parquet(p)),
    ("Excel", "rows", 5_000, "xlsx", log, lambda n, p: transitions(n).to_excel(p, index=False)),
    ("trajectories", "rows", 50_000, "csv", log, csv(trajectories)),
    ("count matrix, alone", "cells", 100_000, "csv", load, csv(matrix, index=True)),
    ("`grl init`", "rows", 50_000, "csv", init, csv(transitions)),
    (
        "YAML",
        "states",
        3_000,
        "yaml",
        load,
        lambda n, p: p.write_text(yaml.dump(ring(n), Dumper=yaml.CDumper)),
    ),
    ("JSON", "states", 3_000, "json", load, lambda n, p: p.write_text(json.dumps(ring(n)))),
    (
        "JSON, shared rows",
        "states",
        2_000,
        "json",
        load,
        lambda n, p: p.write_text(json.dumps(ring(n, shared=True))),
    ),
    (
        "flat prior",
        "transitions",
        400_000,
        "yaml",
        load,
        lambda n, p: p.write_text(f"states: {round(n**0.5)}"),
    ),
]


def _measured(read: Reader, path: Path) -> tuple[float, float, bool]:
    before, began, refused = peak(), time.process_time(), True
    with suppress(grl.InputError):
        read(path)
        refused = False
    return time.process_time() - began, peak() - before, refused


def measured(read: Reader, path: Path, *, refused: bool) -> tuple[str, str]:
    """CPU seconds and added megabytes."""
    with ProcessPoolExecutor(1, PROCESSES) as pool:
        seconds, megabytes, was_refused = pool.submit(_measured, read, path).result()
    assert was_refused == refused, path
    return f"{seconds:.2f}", f"{megabytes:.0f}"


def growth(folder: Path) -> None:
    """At a usual size, and at ten times it."""
    header("file", "usual size", "CPU (s)", "added (MB)", "ten times: CPU (s)", "added (MB)")
    for name, unit, size, suffix, read, write in JOBS:
        path, cells = folder / f"file.{suffix}", []
        for each in size, 10 * size:
            write(each, path)
            cells += measured(read, path, refused=False)
        line(name, f"{size:,} {unit}", *cells)


def beyond_limits(folder: Path) -> Iterator[tuple[str, Path]]:
    """A file for each limit."""
    doubling = "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))
    start = b"state,next_state"
    for name, suffix, content in [
        ("nesting", "yaml", b"states: " + b"[" * 1_000_000),
        ("aliases", "yaml", f"a0: &a0 [x, x]\n{doubling}".encode()),
        ("states", "yaml", b"states: 1000001"),
        ("pairs", "yaml", b"states: 1000000\nactions: 1000000"),
        ("dense size", "yaml", b"states: 5000"),
        ("problem file's size, gzipped", "yaml.gz", gzip.compress(b"#" * 2**20) * 65),
        ("table's size, gzipped", "csv.gz", gzip.compress(b"#" * 2**20) * 2049),
        ("dense size of a log", "csv", start + b"".join(b"\n%d,0" % i for i in range(100_000))),
        ("columns", "csv", start + b",x" * 20_000),
        ("length of a line", "csv", start + b",x" * 10_000_000),
        ("cells that rows lack", "csv", start + b",x" * 10_000 + b"\na,b" * 1_000_000),
    ]:
        (path := folder / f"limit.{suffix}").write_bytes(content)
        yield name, path
    for name, suffix in ("problem file's size", "yaml"), ("table's size", "csv"):
        with (path := folder / f"limit.{suffix}").open("wb") as file:
            file.truncate(3 * 2**30)  # This takes no room on the disk.
        yield name, path
    book = Workbook()
    book.active["A1"], book.active["XFD1000000"] = "state", 1
    book.save(path := folder / "limit.xlsx")
    yield "cells of a workbook", path
    empty = pa.table({"state": pa.nulls(10**9 + 1)})
    pq.write_table(empty, path := folder / "limit.parquet")
    yield "cells of a Parquet file", path


def limits(folder: Path) -> None:
    """A table is given to `grl init` too, and the worse figures are shown."""
    header("limit", "CPU to refuse (s)", "added (MB)")
    for name, path in beyond_limits(folder):
        readers = [load] if ".yaml" in path.suffixes else [load, init]
        figures = zip(*(measured(read, path, refused=True) for read in readers), strict=True)
        line(name, *map(partial(max, key=float), figures))


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        for study in growth, limits:
            study(Path(scratch))
            print()
