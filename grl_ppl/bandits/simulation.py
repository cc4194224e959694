"""Comparing policies on simulated arms, with all the runs stepping together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from grl_ppl.arrays import Bools, Floats, Ints, generator
from grl_ppl.bandits.arms import Arms, Bernoulli, History, random_argmax
from grl_ppl.bandits.policies import Policy
from grl_ppl.bandits.settings import DOUBT, LARGEST, Opinion, Settings
from grl_ppl.curves import over_runs
from grl_ppl.errors import InputError
from grl_ppl.model.axes import upright
from grl_ppl.model.inputs import numbers
from grl_ppl.options import at_most, between, each, whole_number
from grl_ppl.progress import progress
from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section, counted
from grl_ppl.report.result import Captioned, Tabular

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RECORDED = 200
MOST_RUNS, MOST_CELLS, MOST_STEPS = 100_000, 5_000_000, 100_000_000


@dataclass(frozen=True, repr=False)
class Simulation(Tabular):
    """What `simulate` found. It prints as its table, and shows its curves in a notebook."""

    _stem = "simulation"

    regret: xr.DataArray
    """(policy, run, step) the sum of the best mean on offer less the pulled one, at ≤ 200 steps."""
    total_reward: xr.DataArray
    """(policy, run, step) the rewards so far."""
    pulls: xr.DataArray
    """(policy, run, arm) at the end."""

    @property
    def curves(self) -> xr.Dataset:
        """(policy, step) the means over runs, and their standard errors: NaN for a single run."""
        return over_runs(regret=self.regret, total_reward=self.total_reward)

    @property
    def table(self) -> pd.DataFrame:
        """By policy, at the last step."""
        return self.curves.isel(step=-1, drop=True).to_dataframe()

    def plot(self) -> Figure:
        """Regret against time, with bands of two standard errors."""
        from grl_ppl.figures import learning_curves  # Matplotlib is slow to import.

        return learning_curves(self.curves, "pulls", regret="regret, ± 2 standard errors")

    @property
    def details(self) -> Data:
        """The size of the simulation."""
        return {"runs": self.regret.sizes["run"], "steps": int(self.regret["step"][-1])}

    def _heading(self) -> Section:
        runs, steps = self.details.values()
        return Section(f"{counted(runs, 'run')} of {counted(steps, 'pull')}", [])

    def _plots(self) -> Captioned:
        yield "Mean regret over the runs, with bands of two standard errors.", self.plot()


def _play(
    name: str,
    policy: Policy,
    prior: Arms,
    means: Floats,
    masks: Bools,
    checkpoints: Ints,
    seed: int,
) -> tuple[Floats, Floats, Floats]:
    """The regret and the total reward at each checkpoint, and the pulls, with the runs first."""
    runs = np.arange(means.shape[1])
    history, top, regret, record = History(prior, len(runs)), means.max(0), np.zeros(len(runs)), []
    # Common random numbers for the rewards; no policy's result depends on which others are run.
    world, rng = generator(seed, "rewards"), generator(seed, name)
    with progress(f"Simulating {name}", int(checkpoints[-1])) as advance:
        for checkpoint in checkpoints:
            for step in range(history.steps, checkpoint):
                mask = masks[step % len(masks)]
                allowed = None if mask.all() else mask
                at = random_argmax(policy(history, allowed, rng), allowed, rng), runs
                pulled = means[at]
                regret += (top if allowed is None else means[allowed].max(0)) - pulled
                history.add(at, history.belief.rewards(pulled, at, world))
                history.steps += 1
                advance(1)
            record.append([regret.copy(), history.totals.sum(0)])
    regrets, totals = np.transpose(record, (1, 2, 0))
    return regrets, totals, history.pulls.T


def _arms_and_means(given: Any, runs: int) -> tuple[Any, Floats]:
    if isinstance(given, Mapping):
        return list(given), numbers("means", list(given.values()), (len(given),), signed=True)
    if isinstance(given, xr.DataArray) and given.ndim in (1, 2):
        given = given.to_pandas()
    if isinstance(given, pd.DataFrame):
        given = upright("means", given, {"run": runs, "arm": given.size // runs})
    means = numbers("means", given, signed=True)
    if not means.size or not means.ndim or means.shape[:-1] not in ((), (runs,)):
        raise InputError(
            f"means has the shape {means.shape}. Give a mean for each arm, or a row of them for "
            f"each of the {runs:,} runs."
        )
    named = isinstance(given, pd.Series | pd.DataFrame)
    return list(given.axes[-1]) if named else means.shape[-1], means


def simulate(
    means: Mapping[Any, float] | ArrayLike,
    policies: str | Sequence[str] = "thompson",
    steps: int = 1000,
    runs: int = 100,
    seed: int = 0,
    *,
    prior: Arms | None = None,
    opinion: Opinion = None,
    doubt: float = DOUBT,
    discount: float | None = None,
    mask: ArrayLike | None = None,
) -> Simulation:
    """Let each policy learn on simulated arms, many times over.

    Args:
        means: the true mean rewards: (arms,), by name, or (runs, arms) for a world in each run.
        policies: from `thompson`, `bayes_ucb`, `ucb1` and `gittins`.
        steps: pulls in each run.
        runs: of each policy.
        seed: the same seed gives the same result.
        prior: as for `Bandit`. Its family and noise are also those of the simulated rewards.
        opinion: as for `Bandit`.
        doubt: as for `Bandit`.
        discount: for `gittins`. Regret is not discounted.
        mask: (arms,) or (steps, arms), true for the arms on offer.
    """
    steps = whole_number("steps", steps, 1, MOST_STEPS)
    runs = whole_number("runs", runs, 1, MOST_RUNS)
    arms, truth = _arms_and_means(means, runs)
    at_most("runs", runs * truth.shape[-1], MOST_CELLS, "runs × arms")
    settings = Settings(arms, prior, opinion, doubt)
    if isinstance(settings.prior, Bernoulli):
        each(between, "a Bernoulli arm's mean", truth, 0, 1)
    each(between, "a mean", truth, -LARGEST, LARGEST)
    names = list(policies) if isinstance(policies, list | tuple) else [policies]
    chosen = settings.policies(list(map(str, names)), discount)
    count = len(settings.arms)
    masks = np.atleast_2d(np.ones(count, bool) if mask is None else settings.mask(mask, steps))
    truth = np.broadcast_to(truth, (runs, count)).T.copy()
    checkpoints = np.unique(np.linspace(1, steps, RECORDED).round().astype(int))
    played = [
        _play(*named, settings.prior, truth, masks, checkpoints, seed) for named in chosen.items()
    ]
    regret, total, pulls = map(np.array, zip(*played, strict=True))

    def labelled(values: Any, dim: str, labels: Any) -> xr.DataArray:
        return xr.DataArray(values, {"policy": list(chosen), dim: labels}, ("policy", "run", dim))

    return Simulation(
        labelled(regret, "step", checkpoints),
        labelled(total, "step", checkpoints),
        labelled(pulls.astype(int), "arm", list(settings.arms)),
    )
