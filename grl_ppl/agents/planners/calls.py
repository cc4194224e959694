"""The planners without their agents: one search from one state, or one offline solution."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd

from grl_ppl.agents.catalogue import recipe
from grl_ppl.agents.context import Context
from grl_ppl.agents.planners.hyperstates import acting_state
from grl_ppl.agents.planners.online import RootValues, Searcher
from grl_ppl.agents.planners.policy import Policy
from grl_ppl.arrays import Index, Key, generator, in_float64, jax_key
from grl_ppl.beliefs.belief import Belief
from grl_ppl.errors import InputError
from grl_ppl.model.caveats import caveats
from grl_ppl.model.counts import CountsLike
from grl_ppl.model.problem import Problem
from grl_ppl.options import one_of
from grl_ppl.progress import progress
from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section, counted
from grl_ppl.report.result import Tabular

SEARCHES = "forward_search", "sparse_sampling", "hmdp", "bfs3", "branch_and_bound", "bamcp"
SOLVERS = "beetle", "controller"


@dataclass(frozen=True, repr=False)
class Decision(Tabular):
    """What a search found. It prints as its table."""

    _stem = "search"

    _table: pd.DataFrame
    nodes: int
    """The number of nodes in the tree."""
    notes: tuple[str, ...] = ()
    """What these values might be mistaken for, in sentences."""

    @property
    def table(self) -> pd.DataFrame:
        """By available action: `q`, NaN if it was never tried, and any `lower` and `upper`."""
        return self._table

    @property
    def action(self) -> str:
        """The first of the actions that score best."""
        return str(self.table["q"].idxmax())

    @property
    def value(self) -> float:
        """Its score."""
        return float(self.table["q"].max())

    @property
    def details(self) -> Data:
        """The figures that are not in the table."""
        return {name: getattr(self, name) for name in ("action", "value", "nodes", "notes")}

    def _heading(self) -> Section:
        return Section(f"A search of {counted(self.nodes, 'node')}", list(self.notes))


def _recipe(
    method: str, options: dict[str, object], kind: str, names: tuple[str, ...]
) -> Callable[[Context], Any]:
    one_of(kind, str(method).partition(":")[0].strip(), names)
    return recipe(method, options)


@jax.jit
def _consider(searcher: Searcher, state: Index, key: Key) -> RootValues:
    return searcher.consider(searcher.start(key), state, key)[0]


@in_float64
def search(
    problem: Problem | Belief,
    method: str = "forward_search",
    state: object = None,
    counts: CountsLike = None,
    seed: int = 0,
    **options: object,
) -> Decision:
    """Search once, as the agent of this name would at its first step.

    Args:
        problem: a problem, or the belief to plan from.
        method: one of the six searches, as in `bamcp` or `bamcp:simulations=5000`.
        state: where to act; by default the likeliest start.
        counts: transitions seen so far.
        seed: the same seed gives the same result.
        options: the method's own; see docs/planning.md.
    """
    build = _recipe(method, options, "search", SEARCHES)
    context = Context.of(problem, counts, seed)
    number, actions = acting_state(context.problem, state), context.problem.actions
    searcher, key = build(context), jax_key(generator(seed, "search"))
    with progress("Searching"):
        found = jax.device_get(_consider(searcher, number, key))
    columns = {name: getattr(found, name) for name in ("q", "lower", "upper")}
    table = pd.DataFrame(columns, pd.Index(actions, name="action"))
    table = table[context.problem.available[number]].dropna(axis=1, how="all")
    if "q" not in table or np.isinf(table["q"]).any():
        raise InputError(
            "these values are too large to compute. Lower the discount or the rewards."
        )
    return Decision(table, int(found.nodes), tuple(caveats(context.problem)))


@in_float64
def solve_offline(
    problem: Problem | Belief,
    method: str = "beetle",
    counts: CountsLike = None,
    seed: int = 0,
    **options: object,
) -> Policy:
    """Solve once for a policy that an agent can follow, now or from a file.

    Args:
        problem: a problem, or the belief to plan from.
        method: `beetle` or `controller`, with any options as in `beetle:points=500`.
        counts: transitions seen so far.
        seed: the same seed gives the same result.
        options: the method's own; see docs/planning.md.
    """
    build = _recipe(method, options, "offline solver", SOLVERS)
    policy: Policy = build(Context.of(problem, counts, seed)).policy
    return policy
