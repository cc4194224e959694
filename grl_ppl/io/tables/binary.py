"""Workbooks and Parquet files. Both are compressed, so their claimed sizes are checked first."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from io import BytesIO
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile, is_zipfile

import pandas as pd
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook, CellError, MergedCellsNotSupported

from grl_ppl.errors import InputError, listing, unknown
from grl_ppl.io.files import MOST_TABLE_BYTES, require_size
from grl_ppl.io.tables.header import TOP, Header, first_full_row, header_row, named
from grl_ppl.io.tables.sheet import Sheet
from grl_ppl.io.tables.table import Table

MOST_SHEET_CELLS = 50_000_000
MOST_PARQUET_CELLS = 1_000_000_000
_NAMING = "state", "action", "next_state", "episode"
_FILLED = re.compile(rb' r="([A-Z]{1,3})([0-9]{1,9})"[^<>/]*><[^/]')
_FORMULA = (
    rb'<c r="([A-Z]+)([0-9]+)"(?![^>]*t="str")[^>]*><f[^<]*(?:</f>)?(?:<v ?/>|<v>%b</v>)?</c>'
)


@contextmanager
def _unpacking(table: Table, kind: str) -> Iterator[None]:
    try:
        yield
    except InputError, MemoryError, KeyboardInterrupt, SystemExit:
        raise
    except BaseException as error:  # A panic in calamine's Rust is no Exception.
        raise InputError(
            f"{table}: this cannot be read as {kind} ({error!s:.100}). If it is damaged, locked or "
            "an archive of other files, save the table again as CSV."
        ) from None


def _require_cells(table: Table, cells: int, most: int) -> None:
    if cells > most:
        raise InputError(
            f"{table}: this spans {cells:,} cells, and the limit is {most:,}. Remove any stray "
            "cells far from the table, or split it."
        )


def read_parquet(table: Table, content: bytes) -> pd.DataFrame:
    """With its own types."""
    with _unpacking(table, "Parquet"):
        about = pq.read_metadata(BytesIO(content))
        _require_parquet_size(table, [about])
        # As dictionaries, names take room once, and not in every row.
        texts = [c.path for c in about.schema if c.physical_type == "BYTE_ARRAY"]
        columns = pq.ParquetFile(
            BytesIO(content), read_dictionary=texts, page_checksum_verification=True
        ).read()
        columns.validate(full=True)
        frame: pd.DataFrame = columns.to_pandas(strings_to_categorical=True)
    return frame


def read_parquet_folder(table: Table, folder: Path) -> tuple[pd.DataFrame, int]:
    """And how many files it has. The names of its folders are text, so 007 stays 007."""
    with _unpacking(table, "a folder of Parquet files"):
        keys = ds.dataset(folder, partitioning="hive").partitioning.schema.names
        keys = [key for key in keys if any(folder.rglob(f"{key}=*"))]
        as_text = ds.partitioning(pa.schema([(key, pa.string()) for key in keys]), flavor="hive")
        parts = ds.dataset(folder, partitioning=as_text)
        _require_parquet_size(table, [part.metadata for part in parts.get_fragments()])
        return parts.to_table().to_pandas(strings_to_categorical=True), len(parts.files)


def _require_parquet_size(table: Table, files: list[Any]) -> None:
    _require_cells(table, sum(f.num_rows * f.num_columns for f in files), MOST_PARQUET_CELLS)
    unpacked = sum(f.row_group(i).total_byte_size for f in files for i in range(f.num_row_groups))
    require_size(str(table), unpacked, MOST_TABLE_BYTES)


def only_file(table: Table, content: bytes) -> bytes:
    """Of a zip archive with one table in it. A workbook, which has many files, stays as it is."""
    with _unpacking(table, "a workbook or a zipped table"):
        archive = ZipFile(BytesIO(content))
        files = [f for f in archive.infolist() if not (f.is_dir() or "__MACOSX" in f.filename)]
        if len(files) != 1 or files[0].filename.endswith(".xml"):
            return content
        require_size(str(table), files[0].file_size, MOST_TABLE_BYTES)
        return archive.read(files[0])


def _column_number(letters: bytes) -> int:
    return sum((c - 64) * 26**i for i, c in enumerate(letters[::-1]))


def _refuse_uncomputed(table: Table, archive: ZipFile, sheet: int, header: Header) -> None:
    """A program that writes a formula leaves its value out, or puts 0 to be recalculated."""
    if (part := f"xl/worksheets/sheet{sheet + 1}.xml") not in archive.namelist():
        return
    placeholder = b"0?" if b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml") else b""
    all_are_read = not {"next_state", "episode"} & header.roles.keys()
    for cell in re.finditer(_FORMULA % placeholder, archive.read(part)):
        read = all_are_read or _column_number(cell[1]) - 1 in header.roles.values()
        if read and int(cell[2]) > header.row:
            raise InputError(
                f"{table}, cell {(cell[1] + cell[2]).decode()}: this formula has no saved value. "
                "Open the workbook in a spreadsheet program, recalculate it, and save it."
            )


def _span(sheet: IO[bytes]) -> int:
    """Cells up to the last filled ones. The extent that a sheet states includes mere formatting."""
    letters, rows, tail = {b""}, 0, b""
    while chunk := sheet.read(2**20):
        if filled := _FILLED.findall(tail + chunk):
            letters.update(column for column, _ in filled)
            rows = max(rows, int(filled[-1][1]))
        tail = chunk[-200:]
    return rows * max(map(_column_number, letters))


def _require_small(table: Table, archive: ZipFile) -> None:
    """A sheet is unpacked as a full rectangle, however few of its cells are filled."""
    require_size(str(table), sum(part.file_size for part in archive.infolist()), MOST_TABLE_BYTES)
    cells = 0
    for name in archive.namelist():
        if "worksheets/" in name:
            with archive.open(name) as part:
                _require_cells(table, cells := cells + _span(part), MOST_SHEET_CELLS)


def _rows(book: CalamineWorkbook, name: str) -> list[list[Any]]:
    """An error such as #REF! is kept as text, so that it is not taken for an empty cell."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=False)
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    return [[cell.value if type(cell) is CellError else cell for cell in row] for row in rows]


def _unmerge(book: CalamineWorkbook, name: str, rows: list[list[Any]], header: Header) -> None:
    """A name that is merged down several rows, as pandas saves an index, is that of each."""
    at = {i for role, i in header.roles.items() if role in _NAMING}
    if any(row[i] == "" for row in rows[header.row :] for i in at):
        with suppress(MergedCellsNotSupported):
            sheet = book.get_sheet_by_name(name, load_merged_cells=True)
            for (first, i), (last, _) in sheet.merged_cell_ranges:
                for row in rows[first + 1 : last + 1] if i in at and first > header.row else ():
                    row[i] = rows[first][i]


def read_workbook(
    table: Table, content: bytes, roles: Sequence[str], labels: Collection[str]
) -> Sheet:
    """The sheet that was asked for, or the only one that has our header."""
    with _unpacking(table, "a workbook"):
        if is_zipfile(BytesIO(content)):
            _require_small(table, ZipFile(BytesIO(content)))
        book = CalamineWorkbook.from_filelike(BytesIO(content))
        if table.sheet is not None and table.sheet not in book.sheet_names:
            raise InputError(f"{table}: {unknown('sheet', str(table.sheet), book.sheet_names)}")
        names = book.sheet_names if table.sheet is None else [table.sheet]
        sheets = {name: _rows(book, name) for name in names}
    tops = {n: [list(map(str, row)) for row in rows[:TOP]] for n, rows in sheets.items() if rows}
    found = {name: header_row(table, top, roles, labels) for name, top in tops.items()}
    rows = {name: row for name, row in found.items() if row is not None}
    if len(rows) > 1:  # A sheet of notes may name one column, where the table names more.
        rich = {n: r for n, r in rows.items() if len(named(table, r, tops[n][r], roles).roles) > 1}
        if len(rich) != 1:
            raise InputError(
                f"{table}: several sheets hold a table: {listing([*map(repr, rich or rows)])}. "
                "Choose one with --sheet."
            )
        rows = rich
    if not rows:
        name = max(tops, key=lambda name: len(sheets[name]), default="")
        rows = {name: first_full_row(table, tops.get(name, []))}
    ((name, row),) = rows.items()
    top, others = tops[name], [repr(other) for other in tops if other != name]
    header = named(table, row, top[row], roles)._replace(guessed=found[name] is None)
    with _unpacking(table, "a workbook"):
        _unmerge(book, name, sheets[name], header)
        if is_zipfile(BytesIO(content)):
            _refuse_uncomputed(
                table, ZipFile(BytesIO(content)), book.sheet_names.index(name), header
            )
    index = pd.RangeIndex(row + 2, len(sheets[name]) + 1)
    frame = pd.DataFrame(sheets[name][row + 1 :], index, range(len(top[row])), dtype=object)
    notes = [f"Sheets not read: {listing(others)}."] if others else []
    return Sheet(table, header, frame, above=tuple(top[:row]), notes=tuple(notes))
