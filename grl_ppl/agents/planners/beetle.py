"""BEETLE (Poupart, Vlassis, Hoey and Regan 2006): solve offline, and then only monitor the belief.

Random play collects points (s, b). The monomials of their counts supply a basis (basis.py), on
which point-based backups (alphas.py) build the polynomials Γ_s. The agent takes the action of the
α with the largest E_b[α(θ)].
"""

from itertools import islice
from random import Random
from typing import Literal

import jax.numpy as jnp
import numpy as np
import xarray as xr
from scipy import sparse
from scipy.special import comb

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm, Epoch, best_of
from grl_ppl.agents.planners import alphas, forward_search
from grl_ppl.agents.planners.basis import Basis
from grl_ppl.agents.planners.budget import SECONDS_TO_SOLVE, cut_off, padded, require_fit
from grl_ppl.agents.planners.hyperstates import Dynamics, HyperState
from grl_ppl.agents.planners.monomials import Monomials, beliefs_after
from grl_ppl.agents.planners.policy import OfflineAgent, Policy, Saved, matching
from grl_ppl.agents.planners.tree import Task, branching
from grl_ppl.agents.replanning import Memory, ModelBased
from grl_ppl.agents.tracker import Statistics, Tracker
from grl_ppl.arrays import Array, ByAction, Index, generator
from grl_ppl.mdp.batches import optima
from grl_ppl.options import Count, Positive
from grl_ppl.progress import progress

POINTS, BASES = 2000, 200
MOST_SWEEPS, LEAST_STEPS, MOST_STEPS = 100, 10, 50
"""Limits on the default `sweeps` and `steps`."""


class Beetle(OfflineAgent, ModelBased):
    """The polynomials Γ_s, as coefficients on scaled monomials."""

    monomials: Monomials
    log_scale: Array
    """(m,)"""
    coefficients: Array
    """(S, n, m)"""
    actions: Array
    """(S, n) of each α; -1 where a state has fewer."""

    def scores(self, seen: Statistics, state: Index) -> ByAction:
        """The best E[α] among each action's polynomials; -inf if it has none."""
        means = jnp.exp(self.monomials.log_means(self.tracker, seen) + self.log_scale)
        own = self.actions[state] == jnp.arange(self.tracker.mdp.shape[1])[:, None]
        return jnp.where(own, self.coefficients[state] @ means, -jnp.inf).max(1)

    def act(self, memory: Memory, epoch: Epoch) -> tuple[Index, Memory]:
        """Follow the best α."""
        scores = self.scores(memory.seen, epoch.state)
        return best_of(scores, scores != -jnp.inf, epoch.uniform), memory


def _played(
    dynamics: Dynamics, start: list[float], points: int, steps: int, random: Random
) -> list[HyperState]:
    """The hyper-states met under random actions. Fewer than `points` if they repeat."""
    met: dict[HyperState, None] = {}
    at, age = HyperState(0), steps
    for _ in range(5 * points):
        if age == steps or not dynamics.actions[at.state]:
            at, age = HyperState(random.choices(range(len(start)), start)[0]), 0
        if actions := dynamics.actions[at.state]:
            met[at] = None
            moves, _, below = dynamics.forecast(at, random.choice(actions))
            at, age = at.after(random.choices(moves, cum_weights=below)[0]), age + 1
        if len(met) == points:
            break
    return list(met)


def _points(dynamics: Dynamics, met: list[HyperState], random: Random | None) -> alphas.Points:
    """With `random`, each keeps just one explanation of its ambiguous transitions."""
    columns: dict[tuple[int, tuple[int, ...]], int] = {}
    cells = [
        (share, point, columns.setdefault((at.state, way), len(columns)))
        for point, at in enumerate(met)
        for way, share in (
            [(tuple(map(random.choice, at.seen)), 1.0)] if random else dynamics.explanations(at)
        )
    ]
    shares, point, column = map(np.array, zip(*cells, strict=True))
    size = len(dynamics.mixture.rows.index)
    counts = np.array([np.bincount(np.array(way, int), minlength=size) for _, way in columns])
    states = np.array([at.state for at in met])
    return alphas.Points(states, counts, sparse.csr_array((shares, (point, column))))


def _solve(
    context: Context, project: bool, leaf: str, steps: int, points: int, bases: int, sweeps: int
) -> Policy:
    problem, tracker, rng = (
        context.problem,
        context.planning_tracker,
        generator(context.seed, "beetle"),
    )
    mdp, random = tracker.mdp, Random(rng.random())
    dynamics, size = Dynamics(mdp, tracker.mixture), len(tracker.mixture.rows.index)
    met = [HyperState(state) for state in range(mdp.shape[0])]
    if project:
        met += _played(dynamics, problem.start.tolist(), points, steps, random)
    else:
        tasks = [Task(dynamics, root, np.zeros(len(met))) for root in met]
        met += [at for task in tasks for at, _ in forward_search.grow(task, sweeps).nodes]
    met = [at for at in dict.fromkeys(met) if dynamics.actions[at.state]]
    states, counts, _ = found = _points(dynamics, met, random if project else None)
    values = np.zeros(mdp.shape[0])
    if leaf == "mean":
        values = optima(mdp, context.belief.mixture.mean()[None]).value[0]
    with progress("Solving BEETLE", sweeps) as advance:
        basis = (
            Basis.projecting(tracker, counts, bases) if project else Basis.complete(tracker, sweeps)
        )
        for sets in islice(alphas.sweeps(mdp, basis, values, found, rng), sweeps):  # noqa: B007
            advance(1)
    at_root = basis.means(beliefs_after(tracker, np.zeros((1, size), int))[0])[0]
    value = problem.start @ [(each.coordinates @ at_root).max() for each in sets]
    acting = {state: sets[state] for state in np.unique(states)}
    coordinates, actions = map(np.concatenate, zip(*acting.values(), strict=True))
    tables = {
        "exponent": (("monomial", "entry"), basis.exponents),
        "log_scale": ("monomial", basis.log_scale),
        "coefficient": (("alpha", "monomial"), coordinates @ basis.mixing),
        "alpha_state": ("alpha", np.repeat(list(acting), [len(a.action) for a in acting.values()])),
        "alpha_action": ("alpha", actions),
    }
    return Policy(problem, "beetle", xr.Dataset(tables), float(value), np.nan)


def _cost(
    context: Context, project: bool, points: float, bases: float, sweeps: int
) -> tuple[float, float]:
    """The rough cost of solving: in seconds, and in numbers held in memory."""
    problem, tracker = context.problem, context.planning_tracker
    points += len(problem.states)
    bases = min(bases, points)
    if not project:
        bases = min(float(comb(max(len(problem.prior), 1) + sweeps, sweeps)), 1e50)
        nodes = forward_search.expanded_nodes(problem, sweeps)
        points = len(problem.states) * (nodes if problem.ambiguity else min(nodes, bases))
    mdp, (components, size) = tracker.mdp, tracker.mixture.concentration.shape
    states, moves, width = mdp.shape[0], branching(mdp), tracker.width
    products = size * bases * (bases if project else 2)
    beliefs = points * moves + project * size * bases
    once = beliefs * (2e-9 * size + 4e-8 * components * bases) + 3e-7 * points * components * size
    per_entry = moves * points / max(states / 3, 1) + width * (bases if project else 50)
    seconds = (
        once + 1e-4 * points + sweeps * (5e-11 * points * bases * per_entry + 1e-4 * len(mdp.state))
    )
    each = (moves + 3 * components) * bases + 6 * components * size + points / max(states / 9, 1)
    return seconds, products + points * each


def _agent(tracker: Tracker, policy: Policy) -> Beetle:
    tables, states = policy.tables, tracker.mdp.shape[0]
    state = tables["alpha_state"].to_numpy()
    place = np.arange(len(state)) - np.searchsorted(state, state)
    coefficients = np.zeros((states, place.max() + 1, tables.sizes["monomial"]))
    actions = np.full(coefficients.shape[:2], -1)
    coefficients[state, place] = tables["coefficient"]
    actions[state, place] = tables["alpha_action"]
    return Beetle(
        tracker,
        Monomials.of(tracker, tables["exponent"].to_numpy()).padded(),
        padded(tables["log_scale"].to_numpy(), 0),
        padded(coefficients, 1, 2),
        padded(actions, 1, fill=-1),
        policy=policy,
    )


def beetle(
    context: Context,
    *,
    policy: Saved | None = None,
    points: Count | None = None,
    bases: Count | None = None,
    sweeps: Count | None = None,
    steps: Count | None = None,
    leaf: Literal["mean", "zero"] | None = None,
    project: bool = True,
    most_seconds: Positive = SECONDS_TO_SOLVE,
) -> Algorithm:
    """Follow a saved `policy`, or solve for one. Random play runs for `steps` steps at a time.

    With `project` false, the points are all the beliefs within `sweeps` steps, and it is exact.
    """
    tracker = context.planning_tracker
    if policy is not None:
        has_settings = any((points, bases, sweeps, steps, leaf, not project))
        return _agent(tracker, matching(policy, "beetle", context.problem, has_settings))
    sweeps = sweeps or min(cut_off(context), MOST_SWEEPS)
    steps = steps or min(max(context.horizon, LEAST_STEPS), MOST_STEPS)
    sizes = {"points": points or POINTS, "bases": bases or BASES, "sweeps": sweeps}
    budget, also = (sizes, "") if project else ({"sweeps": sweeps}, "project")
    require_fit("beetle: solving", budget, _cost(context, project, **sizes), most_seconds, also)
    return _agent(tracker, _solve(context, project, leaf or "mean", steps, **sizes))
