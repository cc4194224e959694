"""How every result shows itself: as text, in a notebook, and as a saved page."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section
from grl_ppl.report.text import as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Captioned = Iterable[tuple[str, "Figure"]]


class Result(ABC):
    """A result with data and plots."""

    @abstractmethod
    def to_dict(self) -> Data:
        """As `--json` prints it."""

    @abstractmethod
    def sections(self, *, in_full: bool = False) -> list[Section]:
        """In sentences and small tables; short enough to read in a minute unless `in_full`."""

    @abstractmethod
    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write its files."""

    @abstractmethod
    def _plots(self) -> Captioned:
        """New figures, each after its caption."""

    def _page(self, files: Mapping[str, str], *, whole: bool) -> str:
        from grl_ppl.report.page import page  # Matplotlib is slow to import.

        parts = self.sections(in_full=True)
        return page(getattr(self, "verdict", ""), parts, self._plots(), files, whole=whole)

    def _write_page(self, path: Path, files: Mapping[str, str]) -> None:
        """`files` says what each file holds. The page lists those that are beside it."""
        written = {name: holds for name, holds in files.items() if (path.parent / name).exists()}
        path.write_text(self._page(written, whole=True), encoding="utf-8")

    def _repr_html_(self) -> str:
        return self._page({}, whole=False)

    def __repr__(self) -> str:
        return as_text(self.sections())
