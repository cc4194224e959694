"""The main job: a posterior, a closed-form belief, and the evidence for both."""

import math
import os
from copy import deepcopy
from functools import cached_property

import xarray as xr

from grl_ppl.arrays import in_float64, own_settings
from grl_ppl.beliefs.belief import Belief
from grl_ppl.beliefs.fitting.fit import FitMethod
from grl_ppl.beliefs.replacing import require_no_loss
from grl_ppl.checks.findings import Findings, investigate
from grl_ppl.checks.summary.data import findings_data
from grl_ppl.checks.summary.sections import summary
from grl_ppl.io.files import as_path
from grl_ppl.io.writing import locked
from grl_ppl.model.counts import CountsLike, as_counts, require_transitions
from grl_ppl.model.problem import Problem
from grl_ppl.progress import progress
from grl_ppl.report.data import Data
from grl_ppl.report.export import summary_tables
from grl_ppl.report.phrases import Section
from grl_ppl.report.result import Captioned, File, Result
from grl_ppl.sampling.given import Posterior, given_draws
from grl_ppl.sampling.tree import as_tree, with_arviz_groups
from grl_ppl.validation.validate import Validation
from grl_ppl.validation.verdict import Verdict

MOST_SAVED = 5_000_000
"""Numbers in each of the groups of posterior.nc that only ArviZ reads."""
_TABLES = {
    "states.csv": "every state: its value, P(best) of each action, and the expert's evidence",
    "summary.csv": "every transition probability",
    "rewards.csv": "every unknown reward or cost",
}


class Report(Result):
    """What `check` found. It prints as a short summary, and shows its plots in a notebook."""

    _stem, _page_stem = "summary", "report"

    def __init__(self, findings: Findings) -> None:
        self._findings = findings
        self._data = findings_data(findings)

    @property
    def verdict(self) -> Verdict:
        """`pass`, `fail` or `inconclusive`, from the update check and the samplers' health."""
        return self._findings.verdict

    @cached_property
    def posterior(self) -> xr.DataTree:
        """The exact posterior, as `sample` gives it with `groups=True`."""
        return self._tree()

    def _tree(self, most: float = math.inf) -> xr.DataTree:
        draws, seed = self._findings.inference.draws, self._findings.inference.seed
        with own_settings():
            return with_arviz_groups(as_tree(draws, seed), draws, self._findings.prior, seed, most)

    @property
    def belief(self) -> Belief:
        """The closed-form belief, fitted after the log."""
        return self._findings.refitted

    @property
    def update_check(self) -> Validation:
        """The update check in full, with its table and its plot."""
        return self._findings.update_check

    def to_dict(self) -> Data:
        """Every figure, as `grl check --json` prints it."""
        return deepcopy(self._data)

    def sections(self, *, in_full: bool = False) -> list[Section]:
        """The summary."""
        return summary(self._data, in_full=in_full)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write posterior.nc, belief.nc, summary.json, summary.csv, states.csv and report.html.

        An earlier result is replaced as a whole. An input, a file of your own, and a belief that
        has seen data that this one has not are never replaced: that is an `InputError`.
        """
        belief = as_path(folder) / "belief.nc"
        with locked(belief), progress("Writing the report"):
            require_no_loss(belief, self.belief.counts)
            super().save(folder)

    def _files(self) -> dict[str, File]:
        tables = summary_tables(self._data)
        return {name: File(_TABLES[name], table) for name, table in tables.items()} | {
            "posterior.nc": File("the exact posterior's draws, for ArviZ", self._tree(MOST_SAVED)),
            "belief.nc": File("the closed-form belief, for grl update", self.belief),
        }

    def _plots(self) -> Captioned:
        from grl_ppl.checks.summary.captions import report_plots  # Matplotlib is slow to import.

        return report_plots(self._findings, self._data)


@in_float64
def check(
    problem: Problem,
    counts: CountsLike = None,
    seed: int = 0,
    *,
    method: FitMethod = "em",
    posterior: Posterior | None = None,
) -> Report:
    """Sample the exact posterior, fit a closed-form belief by `method`, and check both.

    `posterior` is what `sample` returned, or a NumPyro run of `model`, to use instead of sampling.
    """
    seen = require_transitions(as_counts(problem, counts))
    given = None if posterior is None else given_draws(posterior, seen)
    return Report(investigate(seen, method, seed, given))
