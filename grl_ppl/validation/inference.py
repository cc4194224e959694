"""Simulation-based calibration of any function that returns posterior draws."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from grl_ppl.arrays import Floats, generator, in_float64
from grl_ppl.errors import InputError, listing
from grl_ppl.options import whole_number
from grl_ppl.progress import progress
from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section
from grl_ppl.report.result import Captioned, Tabular
from grl_ppl.validation.arguments import bind_model
from grl_ppl.validation.integrals import flat
from grl_ppl.validation.program import Program
from grl_ppl.validation.ranks import DRAWS, MOST_AUTOCORRELATION, Ranks
from grl_ppl.validation.simulation import (
    log_densities,
    require_generative,
    returned_sites,
    scalars,
    simulate,
)
from grl_ppl.validation.subject import Values, count, joined, take
from grl_ppl.validation.variates import Rng
from grl_ppl.validation.verdict import Verdict

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Infer = Callable[[Values, int, int], Mapping[str, Any]]

SPACINGS = 1, 5, 25
"""Of a chain's draws, every so many are ranked."""
TRAINING = 400


@dataclass(frozen=True, repr=False)
class InferenceCalibration(Tabular):
    """The result of `calibrate_inference`."""

    _stem = "inference_calibration"

    ranks: Ranks
    spacing: int
    """Of the draws that `infer` returned, every so many were ranked."""
    unchecked: list[str]
    """Latent sites that it did not return."""

    @property
    def verdict(self) -> Verdict:
        """`inconclusive` if the draws stayed correlated."""
        return self.ranks.verdict

    @property
    def table(self) -> pd.DataFrame:
        """The p-value of each quantity's ranks, least first, and whether it is `off`."""
        ranks = self.ranks
        table = pd.DataFrame({"quantity": ranks.labels, "p_value": ranks.p_values})
        table["mean_rank"], table["off"] = ranks.positions.mean(0), ranks.p_values < ranks.limit
        return table.sort_values("p_value", ignore_index=True)

    @property
    def details(self) -> Data:
        """The verdict, and what it rests on."""
        return {
            "verdict": self.verdict,
            "replicates": len(self.ranks.positions),
            "limit": self.ranks.limit,
            "autocorrelation": self.ranks.autocorrelation,
            "spacing": self.spacing,
            "unchecked": self.unchecked,
        }

    def plot(self, most: int = 4) -> Figure:
        """ArviZ's ECDF plot of the least uniform quantities."""
        from grl_ppl.validation.rank_plots import plot_ranks  # Matplotlib is slow to import.

        return plot_ranks(self.ranks, whole_number("most", most, 1))

    def _plots(self) -> Captioned:
        yield "The least uniform ranks. Uniform ranks stay near 0.", self.plot()

    def _heading(self) -> Section:
        ranks, table = self.ranks, self.table
        replicates = f"{len(ranks.positions):,} replicates"
        off = listing(list(table[table["off"]]["quantity"]))
        sentences = {
            "pass": f"In {replicates}, no quantity's ranks differ from uniform. A small bias needs "
            "more replicates to show.",
            "fail": f"In {replicates}, the ranks of {off} "
            f"are not uniform: a p-value below {ranks.limit:.1g} is off.",
            "inconclusive": f"Draws {self.spacing} apart correlate by {ranks.autocorrelation:.2f}, "
            f"and ranks need {MOST_AUTOCORRELATION} or less. Thin the chain inside `infer`.",
        }
        missing = [f"No draws came for {listing(self.unchecked)}."] * bool(self.unchecked)
        return Section(f"verdict: {self.verdict}", [sentences[self.verdict], *missing])


def _distances(model: Program, sites: list[str], rng: Rng) -> Callable[[Values], dict[str, Floats]]:
    """How far each scalar is from a regression's guess at it from the data.

    Without all the sites there is no likelihood to rank, and draws of the prior would pass.
    """

    def features(points: Values) -> Floats:
        x = np.arcsinh(flat(points, list(model.observed)))
        summaries = [f(each, axis=1) for each in (x, np.abs(x)) for f in (np.mean, np.std)]
        return np.column_stack([np.ones(len(x)), *summaries, x[:, : TRAINING // 8]])

    def targets(points: Values) -> dict[str, Floats]:
        return {name: np.arcsinh(x) for name, x in scalars({s: points[s] for s in sites}).items()}

    training = simulate(model, TRAINING, rng)
    known = np.column_stack(list(targets(training).values()))
    weights = np.linalg.lstsq(features(training), known)[0]

    def distances(points: Values) -> dict[str, Floats]:
        both = zip(targets(points).items(), (features(points) @ weights).T, strict=True)
        return {f"distance of {name} from the data": np.abs(x - guess) for (name, x), guess in both}

    return distances


def _posterior_draws(
    model: Program, infer: Infer, worlds: Values, spacing: int, rng: Rng
) -> Values:
    """(replicates × DRAWS, ...) for each site that `infer` returns."""
    found = []
    with progress("Inferring", count(worlds)) as advance:
        for i, seed in enumerate(rng.integers(2**31, size=count(worlds)).tolist()):
            observed = {name: worlds[name][i].copy() for name in model.observed}
            returned = infer(observed, DRAWS * spacing, seed)
            draws = returned_sites(model, "infer", returned, (DRAWS * spacing,))
            if any(np.isnan(values).any() for values in draws.values()):
                raise InputError(
                    f"infer: it returned NaN with the seed {seed}, on {observed!r:.300}."
                )
            found.append(take(draws, slice(spacing - 1, None, spacing)))
            advance(1)
    return joined(*found)


@in_float64
def calibrate_inference(
    model: Callable[..., Any], infer: Infer, data: Any, replicates: int = 200, seed: int = 0
) -> InferenceCalibration:
    """Simulate unknowns and data from any model, and test that `infer` is calibrated on them.

    Args:
        model: a NumPyro model with proper priors, whose data enter by `obs=`.
        infer: `infer(observed, draws, seed)` takes a dict of the observed sites' values, and
            returns a dict with an array (draws, ...) for any of the latent sites. If its draws are
            correlated, it is asked for more, which are thinned.
        data: the model's one argument, or a tuple or a dict of several. The observed values give
            only their shapes, and covariates stay as they are.
        replicates: how many data sets.
        seed: the same seed gives the same result.
    """
    rng, program = generator(seed, "calibrate inference"), bind_model(model, data)
    replicates = whole_number("replicates", replicates, 20)
    require_generative(program, rng)
    worlds = simulate(program, replicates, rng)
    for spacing in SPACINGS:
        draws = _posterior_draws(program, infer, worlds, spacing, rng)
        sites = list(draws)
        whole = len(sites) == len(program.sites)
        with_data = partial(log_densities, program) if whole else _distances(program, sites, rng)
        truths, drawn = (
            {
                name: values.reshape(replicates, -1).astype(float)
                for name, values in (scalars({s: at[s] for s in sites}) | with_data(at)).items()
            }
            for at in (worlds, take(worlds, np.arange(replicates).repeat(DRAWS)) | draws)
        )
        ranks = Ranks.of("inference", "infer", truths, drawn, rng)
        if ranks.verdict != "inconclusive":
            break
    return InferenceCalibration(ranks, spacing, [s for s in program.sites if s not in sites])
