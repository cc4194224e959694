"""Sections as text for a terminal."""

from collections.abc import Iterator

from rich import box
from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from grl_ppl.errors import printable
from grl_ppl.report.phrases import Section

_COLOURS = {"pass": "green", "fail": "red", "inconclusive": "yellow"}


def _blocks(sections: list[Section]) -> Iterator[RenderableType]:
    for index, section in enumerate(sections):
        colour = "" if index else _COLOURS.get(section.title.rpartition(" ")[2], "")
        yield Text("\n" * bool(index) + printable(section.title), style=f"bold {colour}")
        yield from (Text(printable(sentence)) for sentence in section.sentences)
        if section.rows:
            table = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 0, 0, 1))
            for name in section.header:
                table.add_column(name, overflow="fold")
            for row in section.rows:
                table.add_row(*(Text(printable(cell)) for cell in row))
            yield table


def show(sections: list[Section], console: Console) -> None:
    """Print the sections."""
    for block in _blocks(sections):
        console.print(block)


def as_text(sections: list[Section]) -> str:
    """The sections without colour."""
    console = Console(width=100, color_system=None, force_jupyter=False)
    with console.capture() as captured:
        show(sections, console)
    return captured.get().rstrip()
