"""What a command prints."""

from pathlib import Path
from shlex import quote
from typing import NamedTuple

from rich.console import Console

from grl_ppl.report.data import Data
from grl_ppl.report.export import as_json
from grl_ppl.report.phrases import Section, counted, unread
from grl_ppl.report.text import show


class Output(NamedTuple):
    """The same result for a program and for a reader."""

    data: Data
    sections: list[Section]

    def saved_in(self, where: Path | None) -> Output:
        """With a last line that says so."""
        line = Section(f"Saved in {where}" if where else "Nothing was saved: --out does that.", [])
        return Output(self.data | {"saved": where and str(where)}, [*self.sections, line])

    def print(self, *, json: bool) -> None:
        """On standard output."""
        if json:
            print(as_json(self.data))
        else:
            show(self.sections, Console())


def about_starter(data: Data) -> Section:
    """What `grl init` wrote, and what to do next."""
    problem, path = data["problem"], data["starter"]
    sentences = [
        f"{counted(problem['states'], 'state')}, {counted(problem['actions'], 'action')}, "
        f"{counted(problem['transitions_seen'], 'transition')} seen.",
        *unread(problem),
        *["If an unused column holds the actions, start again with --column action=NAME."]
        * bool(problem["unused_columns"] and not problem["actions"]),
        f"Add what you know to it, then run: grl check {quote(path)}"
        + " --log LOG" * data["needs_log"],
    ]
    return Section(f"Wrote {path}", sentences)
