"""Geweke's (2004) test of a transition kernel, with many short chains in place of one long one.

Start from a joint draw of the unknowns and the data. A step of a right kernel keeps that joint
distribution, and so does drawing the data again. So every function of both has the same
distribution at the end as at the start. The chains are independent, which makes that a paired test
with no autocorrelation to estimate.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri
from scipy.stats import rankdata

from grl_ppl.arrays import Floats, generator, in_float64
from grl_ppl.errors import InputError, listing
from grl_ppl.options import whole_number
from grl_ppl.progress import progress
from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section
from grl_ppl.report.result import Tabular
from grl_ppl.validation.arguments import bind_model
from grl_ppl.validation.program import Program
from grl_ppl.validation.simulation import (
    log_densities,
    require_generative,
    returned_sites,
    scalars,
    simulate,
)
from grl_ppl.validation.subject import Values, count, stacked
from grl_ppl.validation.variates import Rng
from grl_ppl.validation.verdict import FALSE_ALARMS, Verdict

type Step = Callable[[Values, Values, int], Mapping[str, Any]]

LEAST_MOVED = 0.1
"""A site must have moved in this share of the chains, or nothing was learnt about its step."""


@dataclass(frozen=True, repr=False)
class Geweke(Tabular):
    """The result of `validate_kernel`."""

    _stem = "geweke"

    comparisons: pd.DataFrame
    limit: float
    """The number of standard errors beyond which a comparison fails."""
    stuck: list[str]
    """Sites that the kernel returned but hardly ever moved."""
    unchecked: list[str]
    """Sites that it did not return."""

    @property
    def verdict(self) -> Verdict:
        """`inconclusive` for a kernel that stays put, since that keeps any distribution."""
        return "fail" if self.table["off"].any() else "inconclusive" if self.stuck else "pass"

    @property
    def table(self) -> pd.DataFrame:
        """How far each quantity's location and spread drifted, in standard errors, worst first."""
        return self.comparisons

    @property
    def details(self) -> Data:
        """The verdict, and what it rests on."""
        return {name: getattr(self, name) for name in ("verdict", "limit", "stuck", "unchecked")}

    def _heading(self) -> Section:
        worst = self.table.iloc[0]
        outcome = "does not keep" if self.verdict == "fail" else "is not seen to change"
        sentences = [
            f"The kernel {outcome} the joint distribution. The largest drift is in the "
            f"{worst['statistic']} of {worst['quantity']}: {abs(worst['z']):.1f} standard errors, "
            f"and {self.limit:.1f} are allowed."
        ]
        sentences += [f"It hardly moves {listing(self.stuck)}. Take more steps."] * bool(self.stuck)
        sentences += [f"It does not return {listing(self.unchecked)}."] * bool(self.unchecked)
        return Section(f"verdict: {self.verdict}", sentences)


def _stepped(model: Program, step: Step, points: Values, rng: Rng) -> Values:
    """The sites that the kernel returns, after one step of every chain."""
    states = []
    for i, seed in enumerate(rng.integers(2**31, size=count(points)).tolist()):
        state, observed = (
            {s: points[s][i].copy() for s in each} for each in (model.sites, model.observed)
        )
        states.append(returned_sites(model, "step", step(state, observed, seed), ()))
        if any(np.isnan(value).any() for value in states[-1].values()):
            raise InputError(f"step: it returned NaN with the seed {seed}, from {state!r:.300}.")
    return stacked(states)


def _drift(before: Floats, after: Floats) -> dict[str, float]:
    """Normal scores have light tails whatever the prior, so their paired sums are near Normal."""
    ranks = rankdata(np.concatenate([before, after]))
    scores = ndtri(ranks / (len(ranks) + 1)).reshape(2, -1)
    changes = {"location": np.diff(scores, axis=0), "spread": np.diff(np.abs(scores), axis=0)}
    return {name: float(x.sum() / (np.linalg.norm(x) or 1)) for name, x in changes.items()}


@in_float64
def validate_kernel(
    model: Callable[..., Any],
    step: Step,
    data: Any,
    seed: int = 0,
    *,
    chains: int = 1000,
    steps: int = 10,
) -> Geweke:
    """Geweke's test that a Markov chain's step leaves the model's posterior invariant.

    Args:
        model: a NumPyro model with proper priors, whose data enter by `obs=`.
        step: `step(state, observed, seed)` takes dicts of the latent and of the observed sites'
            values, and returns a dict with new values of any latent sites.
        data: the model's one argument, or a tuple or a dict of several. The observed values give
            only their shapes. Few observations make the test sharper.
        seed: the same seed gives the same result.
        chains: how many, each from its own draw of the prior.
        steps: of each chain, with new data between them.
    """
    rng, program = generator(seed, "geweke"), bind_model(model, data)
    chains, steps = whole_number("chains", chains, 100), whole_number("steps", steps, 1)
    require_generative(program, rng)
    start = points = simulate(program, chains, rng)
    with progress("Running the kernel", steps) as advance:
        for i in range(steps):
            if i:
                points = program.draw(
                    chains, rng, {s: points[s] for s in program.sites}, "simulate"
                )
            points = points | (moved := _stepped(program, step, points, rng))
            advance(1)
    before, after = (
        scalars({site: at[site] for site in moved}) | log_densities(program, at)
        for at in (start, points)
    )
    rows = [
        (name, *drift) for name in before for drift in _drift(before[name], after[name]).items()
    ]
    table = pd.DataFrame(rows, columns=["quantity", "statistic", "z"])
    limit = float(-ndtri(FALSE_ALARMS / 2 / len(table)))
    table["off"] = table["z"].abs() > limit
    shares = {s: (start[s] != points[s]).reshape(chains, -1).any(1).mean() for s in moved}
    return Geweke(
        table.sort_values("z", key=np.abs, ascending=False, ignore_index=True),
        limit,
        [site for site, share in shares.items() if share < LEAST_MOVED],
        [site for site in program.sites if site not in moved],
    )
