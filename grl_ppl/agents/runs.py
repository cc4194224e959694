"""Comparing agents in simulated worlds, and the result."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from grl_ppl.agents.catalogue import recipe
from grl_ppl.agents.context import Context, require_memory
from grl_ppl.agents.runner import MOST_POINTS, recorded, simulate
from grl_ppl.agents.world import Origin, environments
from grl_ppl.arrays import in_float64
from grl_ppl.beliefs.belief import Belief
from grl_ppl.curves import over_runs
from grl_ppl.errors import InputError
from grl_ppl.model.caveats import caveats
from grl_ppl.model.counts import CountsLike
from grl_ppl.model.problem import Problem
from grl_ppl.options import whole_number
from grl_ppl.report.data import Data, about_log, plain
from grl_ppl.report.phrases import Section, counted, rounded, unread
from grl_ppl.report.result import Captioned, File, Result

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_REGRETS = {
    "reward_lost": "Regret is the reward of the world's optimal policy, with the same luck, less "
    "the agent's.",
    "value_lost": "Regret is the value that the agent's actions gave up, V* - Q*, summed. Compare "
    "agents by it: total reward also depends on how long their episodes last.",
}


def _with_error(estimate: Data) -> str:
    if estimate["se"] is None:
        return f"{estimate['mean']:.6g}"
    if estimate["se"] <= 1e-9 * abs(estimate["mean"]):
        return f"{estimate['mean']:.6g} ± 0"
    return " ± ".join(rounded(estimate["se"], estimate["mean"], estimate["se"]))


def _summary(data: Data) -> Section:
    """Total reward and regret."""
    where = (
        "in the problem's true world"
        if data["worlds"] == "truth"
        else "each in its own world, drawn from what is known at the start"
    )
    sentences = [
        f"{counted(data['runs'], 'run')} of {counted(data['steps'], 'step')}, {where}.",
        _REGRETS[data["regret_is"]],
        "± is one standard error." if data["runs"] > 1 else "One run gives no standard error.",
    ]
    if data["transitions_seen"]:
        seen = counted(data["transitions_seen"], "transition")
        sentences.insert(1, f"The model-based agents start with a log of {seen}.")
    sentences += [*unread(data), *data["value_notes"]]
    rows = [
        [name, _with_error(found["total_reward"]), _with_error(found["regret"])]
        for name, found in data["agents"].items()
    ]
    return Section(f"{data['name']}: agents", sentences, ["agent", "total reward", "regret"], rows)


@dataclass(frozen=True, repr=False)
class Runs(Result):
    """What `run` found. It prints as a table, and shows its curves in a notebook."""

    _stem = "runs"

    name: str
    worlds: Origin
    log: Data
    total_reward: xr.DataArray
    """(agent, run, step) the reward so far, at up to 1,000 steps. The last is among them."""
    regret: xr.DataArray
    """The same for the optimal policy, less the agent's; or, `by_value`, the sum of V* - Q*."""
    by_value: bool
    """True where there are terminal states. A total over a fixed number of steps then depends on
    how long episodes last, and can favour an agent that never finishes."""
    value_notes: tuple[str, ...] = ()
    """What the values behind the policies and the regret might be mistaken for."""

    @property
    def curves(self) -> xr.Dataset:
        """(agent, step) the means over runs, and their standard errors."""
        return over_runs(total_reward=self.total_reward, regret=self.regret)

    @property
    def table(self) -> pd.DataFrame:
        """Each agent's total reward and regret at the last step."""
        return self.curves.isel(step=-1, drop=True).to_dataframe()

    def plot(self) -> Figure:
        """Total reward and regret against time, with bands of two standard errors."""
        from grl_ppl.figures import learning_curves  # Matplotlib is slow to import.

        return learning_curves(self.curves, "step", total_reward="total reward", regret="regret")

    def to_dict(self) -> Data:
        """As `grl run --json` prints it."""
        agents = {
            name: {
                figure: {"mean": ends[figure], "se": ends[f"{figure}_se"]}
                for figure in ("total_reward", "regret")
            }
            for name, ends in self.table.iterrows()
        }
        data = {
            "name": self.name,
            "steps": self.regret["step"].to_numpy()[-1],
            "runs": self.regret.sizes["run"],
            "worlds": self.worlds,
            **self.log,
            "regret_is": "value_lost" if self.by_value else "reward_lost",
            "value_notes": self.value_notes,
            "agents": agents,
        }
        return dict(plain(data))

    def sections(self, *, in_full: bool = False) -> list[Section]:
        """The summary."""
        return [_summary(self.to_dict())]

    def _files(self) -> dict[str, File]:
        curves = self.curves.to_dataframe().reset_index()
        return {
            "runs.csv": File("the table", self.table.reset_index()),
            "curves.csv": File("the curves, with their standard errors", curves),
            "curves.png": File("the plot", self.plot()),
        }

    def _plots(self) -> Captioned:
        bands = "Means over the runs, with bands of two standard errors."
        yield bands if self.regret.sizes["run"] > 1 else "The one run.", self.plot()


@in_float64
def run(
    problem: Problem | Belief,
    agents: str | Sequence[str] = "psrl",
    steps: int = 1000,
    runs: int = 20,
    seed: int = 0,
    *,
    counts: CountsLike = None,
    worlds: Origin = "auto",
) -> Runs:
    """Let each agent learn in a simulated world, many times over.

    Args:
        problem: a problem, or a belief for the agents to start from.
        agents: names, each with any options, as in `beb:beta=0.5,period=2`.
        steps: in each run. An episode that ends starts again.
        runs: of each agent.
        seed: the same seed gives the same result.
        counts: transitions seen before the start.
        worlds: `truth`, or `prior` for a world drawn for each run, which gives the Bayesian regret.
            `auto` is the truth if the problem has one.
    """
    names: list[Any] = list(agents) if isinstance(agents, list | tuple) else [agents]
    recipes = {str(name): recipe(name) for name in names}
    if not names or len(recipes) < len(names):
        raise InputError("agents: give at least one agent, and each of them once.")
    steps, runs = whole_number("steps", steps, 1), whole_number("runs", runs, 1)
    context = Context.of(problem, counts, seed)
    problem = context.problem
    require_memory("runs", 4 * runs * (len(problem.mdp.state) + MOST_POINTS))
    by_value = bool(problem.terminal.any())
    oracle = {} if by_value else {"optimal": recipe("optimal")}
    algorithms = {name: build(context) for name, build in (recipes | oracle).items()}
    origin, simulated = environments(context.counts, worlds, runs, seed)
    found = {
        name: simulate(algorithm, simulated, steps, runs, seed, name)[:2]
        for name, algorithm in algorithms.items()
    }
    labels = {"agent": list(recipes), "step": np.array(recorded(steps)) + 1}
    total, lost = (
        xr.DataArray([found[name][i] for name in recipes], labels, ("agent", "run", "step"))
        for i in range(2)
    )
    regret = lost if by_value else found["optimal"][0] - total
    log, notes = about_log(context.counts), tuple(caveats(problem))
    return Runs(problem.name, origin, log, total, regret, by_value, notes)
