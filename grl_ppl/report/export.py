"""Results as files."""

import csv
import json
import re
from pathlib import Path
from typing import Any

import pandas as pd

from grl_ppl.io.writing import write_netcdf
from grl_ppl.report.data import Data

_FORMULA = re.compile(r"\s*[=@\t\r＝＠＋－]|\s*[+-](?![\d.]+$)")


def as_json(data: Data) -> str:
    """Strict JSON."""
    return json.dumps(data, indent=2, allow_nan=False)


def _inert(cell: object) -> object:
    """A spreadsheet would run a name such as `=A1` as a formula; a leading quote keeps it text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_table(table: pd.DataFrame, path: Path) -> None:
    """As CSV, with the mark that tells Excel that it is UTF-8 only where that matters."""
    inert = table.map(_inert).rename(columns=_inert)
    text = inert.to_csv(index=False, lineterminator="\n")
    if "\r" in text:  # Python may leave it unquoted, and the rest of the name would start a row.
        text = inert.to_csv(index=False, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    path.write_bytes(text.encode("ascii" if text.isascii() else "utf-8-sig"))


def write(content: Any, path: Path) -> None:
    """Data, a table, text, a figure, an xarray object, or anything that has `save(path)`."""
    if isinstance(content, dict):
        write(as_json(content) + "\n", path)
    elif isinstance(content, pd.DataFrame):
        write_table(content, path)
    elif isinstance(content, str):
        path.write_text(content, encoding="utf-8")
    elif hasattr(content, "savefig"):
        content.savefig(path, dpi=130)
    elif hasattr(content, "to_netcdf"):
        write_netcdf(content, path)
    else:
        content.save(path)


def summary_tables(data: Data) -> dict[str, pd.DataFrame]:
    """A posterior's summary as summary.csv for the parameters, states.csv and any rewards.csv."""
    columns = ["label", "state", "action", "next_state", "shared", "outcome"]
    parameters = pd.DataFrame(data["parameters"])
    others = [column for column in parameters if column not in columns]
    tables = {
        "states.csv": pd.json_normalize(data["states"]),
        "summary.csv": parameters.reindex(columns=[*columns, *others]),
    }
    return tables | ({"rewards.csv": pd.DataFrame(data["rewards"])} if data.get("rewards") else {})
