"""How every result shows itself: as data, as text, in a notebook, and as a folder of files."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import pandas as pd

from grl_ppl.io.files import as_path
from grl_ppl.io.sources import Source
from grl_ppl.report.data import Data, plain
from grl_ppl.report.folder import save_files
from grl_ppl.report.phrases import MOST_ROWS, Section, part_shown
from grl_ppl.report.text import as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Captioned = Iterable[tuple[str, "Figure"]]

PRINTED_ROWS = 10


class File(NamedTuple):
    """One of the files that a result saves."""

    holds: str
    """What it is for, in a few words for the saved page."""
    content: object
    """Anything that `export.write` takes."""


class Result(ABC):
    """It prints as a summary, shows its plots in a notebook, and has `to_dict` and `save`."""

    _stem: ClassVar[str]
    """The name of its JSON file and of its page, less the suffix."""
    _page_stem: ClassVar[str | None] = None
    """That of the page, if it differs."""
    _inputs: Collection[Source] = ()
    """Files that it was made from, which saving must not replace."""

    @abstractmethod
    def to_dict(self) -> Data:
        """Its figures in built-in types, as `--json` prints them."""

    @abstractmethod
    def sections(self, *, in_full: bool = False) -> list[Section]:
        """In sentences and small tables; short enough to read in a minute unless `in_full`."""

    def _plots(self) -> Captioned:
        """New figures, each after its caption."""
        return ()

    def _files(self) -> dict[str, File]:
        """By name, those beside the JSON and the page."""
        return {}

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write its figures as JSON, its tables as CSV, and an HTML page with its plots.

        An earlier result of the same kind is replaced as a whole. An input or a file of your own
        is never replaced: that is an `InputError`.
        """
        files = self._files() | {f"{self._stem}.json": File("every figure", self.to_dict())}
        page = self._page({name: file.holds for name, file in files.items()}, whole=True)
        contents = {name: file.content for name, file in files.items()}
        contents[f"{self._page_stem or self._stem}.html"] = page
        save_files(as_path(folder), contents, self._inputs)

    def _page(self, files: Mapping[str, str], *, whole: bool) -> str:
        from grl_ppl.report.page import page  # Matplotlib is slow to import.

        parts = self.sections(in_full=True)
        return page(getattr(self, "verdict", ""), parts, self._plots(), files, whole=whole)

    def _repr_html_(self) -> str:
        return self._page({}, whole=False)

    def __repr__(self) -> str:
        return as_text(self.sections())


class Tabular(Result):
    """A result that is one table, under a heading."""

    @property
    @abstractmethod
    def table(self) -> pd.DataFrame:
        """Its figures. An index that has a name counts as a column."""

    @abstractmethod
    def _heading(self) -> Section:
        """The title, and any sentences."""

    @property
    def details(self) -> Data:
        """The figures that are not in the table."""
        return {}

    def _flat_table(self) -> pd.DataFrame:
        table = self.table
        return table.reset_index(drop=not any(table.index.names))

    def to_dict(self) -> Data:
        """The kind of `result`, its `details`, and the rows of its `table`."""
        rows = self._flat_table().to_dict("records")
        return dict(plain({"result": self._stem, **self.details, "table": rows}))

    def sections(self, *, in_full: bool = False) -> list[Section]:
        """The heading, and the table's first rows."""
        heading, table = self._heading(), self._flat_table()
        rows = [
            [f"{cell:.5g}" if isinstance(cell, float) else str(cell) for cell in row]
            for row in table.head(MOST_ROWS if in_full else PRINTED_ROWS).itertuples(index=False)
        ]
        sentences = heading.sentences + part_shown(rows, table, "first", "its table")
        return [replace(heading, sentences=sentences, header=list(table.columns), rows=rows)]

    def _files(self) -> dict[str, File]:
        return {f"{self._stem}.csv": File("the whole table", self._flat_table())}
