"""Simulation-based calibration of the whole pipeline, and its result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast, get_args

import numpy as np
import pandas as pd
import xarray as xr

from grl_ppl.arrays import in_float64
from grl_ppl.checks.calibration import Subject, calibrate_subjects
from grl_ppl.checks.summary.check_words import SUBJECTS, about_calibration
from grl_ppl.errors import InputError, unknown, whole_number
from grl_ppl.model.problem import Problem, require_problem
from grl_ppl.report.data import Data, plain
from grl_ppl.report.phrases import Section
from grl_ppl.report.result import Captioned, File, Result
from grl_ppl.validation.ranks import DRAWS, Ranks
from grl_ppl.validation.verdict import Verdict, worst

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Calibration(Result):
    """What `calibrate` found. It prints as a summary, and shows its plots in a notebook."""

    _stem = "calibration"

    name: str
    observations: int
    prior_draws: str
    """`rejection` or `nuts`: how the worlds were drawn."""
    results: list[Ranks]

    @property
    def verdict(self) -> Verdict:
        """Of everything that should be exact. The fitted belief counts only on its own."""
        exact = [ranks for ranks in self.results if ranks.subject != "belief"]
        return worst(*(ranks.verdict for ranks in exact or self.results))

    @property
    def table(self) -> pd.DataFrame:
        """The p-value of each quantity of each subject, and whether it is `off`."""
        return pd.DataFrame(
            (ranks.subject, label, p_value, p_value < ranks.limit)
            for ranks in self.results
            for label, p_value in zip(ranks.labels, ranks.p_values, strict=True)
        ).set_axis(["subject", "quantity", "p_value", "off"], axis=1)

    @property
    def ranks(self) -> xr.DataTree:
        """A variable for each subject, in the group `prior_sbc` that `plot_ecdf_pit` reads."""
        variables = {
            ranks.subject: xr.DataArray(
                ranks.positions[None], {"quantity": ranks.labels}, ("chain", "draw", "quantity")
            ).reindex(quantity=self.results[0].labels)
            for ranks in self.results
        }
        dataset = xr.Dataset(variables)
        return xr.DataTree.from_dict({"prior_sbc": dataset})

    def plot(self, subject: Subject | None = None, most: int = 4) -> Figure:
        """ArviZ's ECDF plot of a subject's least uniform quantities; by default the first's."""
        from grl_ppl.validation.rank_plots import plot_ranks  # Matplotlib is slow to import.

        found = {str(ranks.subject): ranks for ranks in self.results}
        if subject and subject not in found:
            raise InputError(unknown("subject", subject, list(found)))
        return plot_ranks(
            found[subject] if subject else self.results[0], whole_number("most", most, 1)
        )

    def to_dict(self) -> Data:
        """As `grl calibrate --json` prints it."""
        subjects = {
            ranks.subject: {
                "verdict": ranks.verdict,
                "sampler": ranks.sampler,
                "worst": ranks.labels[np.argmin(ranks.p_values)],
                "limit": ranks.limit,
                "autocorrelation": ranks.autocorrelation,
                "p_values": dict(zip(ranks.labels, ranks.p_values, strict=True)),
            }
            for ranks in self.results
        }
        data = {
            "verdict": self.verdict,
            "name": self.name,
            "replicates": len(self.results[0].positions),
            "observations": self.observations,
            "draws": DRAWS,
            "prior_draws": self.prior_draws,
            "calibration": subjects,
        }
        return dict(plain(data))

    def sections(self, *, in_full: bool = False) -> list[Section]:
        """The summary."""
        return [about_calibration(self.to_dict())]

    def _files(self) -> dict[str, File]:
        return {
            "calibration.csv": File("the p-value of every quantity", self.table),
            "ranks.nc": File("the ranks, for ArviZ", self.ranks),
        }

    def _plots(self) -> Captioned:
        for ranks in self.results:
            caption = (
                f"The least uniform ranks of {SUBJECTS[ranks.subject]}. Uniform ranks stay near "
                f"0, and a p-value below {ranks.limit:.1g} is off."
            )
            yield caption, self.plot(cast("Subject", ranks.subject))


@in_float64
def calibrate(
    problem: Problem,
    replicates: int = 500,
    observations: int = 5,
    seed: int = 0,
    *,
    subjects: Sequence[Subject] = ("sampler", "nuts", "update", "belief"),
) -> Calibration:
    """Simulate worlds and logs from the model, and test that inference is calibrated on them.

    Args:
        problem: its own log is not used.
        replicates: how many worlds.
        observations: of each unknown row, in each world's log.
        seed: the same seed gives the same result.
        subjects: any of `sampler` (the default one), `nuts`, `update` (the closed-form update of
            the fitted mixture, on worlds drawn from that mixture) and `belief` (the same, on worlds
            drawn from the exact prior).
    """
    require_problem(problem)
    chosen, known = list(subjects), get_args(Subject.__value__)
    if not chosen or not set(chosen) <= set(known):
        raise InputError(f"subjects is {subjects!r}. Give a list of some of: {', '.join(known)}.")
    replicates = whole_number("replicates", replicates, 20)
    observations = whole_number("observations", observations, 0)
    results, source = calibrate_subjects(problem, chosen, replicates, observations, seed)
    return Calibration(problem.name, observations, source, results)
