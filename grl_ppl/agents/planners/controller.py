"""A finite-state controller (Duff 2002): a few memory nodes in place of a belief.

It acts by π(a | s, q) and moves to node q' by η(q' | q, s, a, s'), both softmaxes. For one θ the
pair (s, q) is a Markov chain T with rewards r, so

    V = (I - γ T)⁻¹ r

Stochastic gradient ascent raises the mean of V(start, node 0) over draws of θ. That has local
optima, so several starts run side by side, and fresh draws choose among them.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
import xarray as xr

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm, Epoch, pick
from grl_ppl.agents.planners.budget import SECONDS_TO_SOLVE, require_fit
from grl_ppl.agents.planners.policy import OfflineAgent, Policy, Saved, matching
from grl_ppl.arrays import (
    Array,
    ByEdge,
    ByParameter,
    ByState,
    Floats,
    Index,
    Key,
    Scalar,
    generator,
)
from grl_ppl.errors import InputError
from grl_ppl.mdp import linear
from grl_ppl.mdp.layout import Layout
from grl_ppl.mdp.step import Step
from grl_ppl.options import Count, Positive
from grl_ppl.progress import progress

NODES, ITERATIONS, SAMPLES, STARTS = 4, 400, 32, 4
HELD_OUT_DRAWS = 2048

# A short memory for the gradient's size keeps the steps long as a softmax saturates.
_ASCENT = optax.adam(-0.1, b2=0.95, eps=1e-12)


class Automaton(NamedTuple):
    """A controller's two tables of probabilities, or their logits."""

    choice: Array
    """(S, Q, A) π."""
    update: Array
    """(E, Q, Q) η. Edges that explain one transition all use the first one's."""


def _transitions(mdp: Layout) -> ByEdge:
    """Ascending codes of (s, a, s')."""
    return mdp.pair * mdp.shape[0] + mdp.next_state


def softmaxes(mdp: Layout, logits: Automaton) -> Automaton:
    """The controller's probabilities, from their logits."""
    available = mdp.available[:, None]
    choice = available * jax.nn.softmax(jnp.where(available, logits.choice, -1e30))
    first = jnp.searchsorted(_transitions(mdp), _transitions(mdp))
    return Automaton(choice, jax.nn.softmax(logits.update)[first])


def value(mdp: Layout, automaton: Automaton, theta: ByParameter) -> ByState:
    """V at node 0, under one θ."""
    states, nodes, _ = automaton.choice.shape
    choice = jnp.where(mdp.ended[:, None, None], 0, automaton.choice)
    flow = choice[mdp.state, :, mdp.action] * mdp.probabilities(theta)[:, None]
    reward = jax.ops.segment_sum(flow * mdp.reward[:, None], mdp.state, states)
    link = mdp.state * states + mdp.next_state
    moves = jax.ops.segment_sum(flow[..., None] * automaton.update, link, states**2)
    moves = moves.reshape(states, states, nodes, nodes).swapaxes(1, 2).reshape(states * nodes, -1)
    leak = jnp.repeat(jnp.where(mdp.ended, 1, 1 - mdp.discount), nodes)
    return linear.directly(mdp.discount * moves, leak, reward.ravel(), slow=mdp.slow)[::nodes]


def mean_value(
    logits: Automaton, mdp: Layout, start: ByState, thetas: ByParameter
) -> tuple[Scalar, Array]:
    """The objective, and the value under each θ of (n, D)."""
    values = jax.vmap(partial(value, mdp, softmaxes(mdp, logits)))(thetas) @ start
    return values.mean(), values


@jax.jit
def _ascend(
    logits: Automaton, momentum: Any, unit: Array, *setting: Any
) -> tuple[Automaton, Any, Array]:
    """One step of every start, and their values (start, n) before it."""
    slope, values = jax.vmap(lambda own: jax.grad(mean_value, has_aux=True)(own, *setting))(logits)
    change, momentum = _ASCENT.update(jax.tree.map(lambda g: g / unit, slope), momentum)
    return optax.apply_updates(logits, change), momentum, values


def _solve(context: Context, nodes: int, iterations: int, samples: int, starts: int) -> Policy:
    problem, rng = context.problem, generator(context.seed, "controller")
    mdp, mixture = jax.device_put(context.planning_tracker.mdp), context.planning_tracker.mixture
    shapes = (mdp.shape[0], nodes, mdp.shape[1]), (len(mdp.state), nodes, nodes)
    logits = Automaton(*(rng.normal(size=(starts, *shape)) for shape in shapes))
    momentum = _ASCENT.init(logits)

    def step() -> tuple[Automaton, Any, Array]:
        thetas = np.exp(mixture.log_draws(rng, samples))
        return _ascend(logits, momentum, context.reward_range, mdp, problem.start, thetas)  # type: ignore[no-any-return]

    def held_out() -> Floats:
        return np.hstack([step()[2] for _ in range(-(-HELD_OUT_DRAWS // samples))])

    with progress("Solving for a controller", iterations) as advance:
        for _ in range(iterations):
            logits, momentum, _ = jax.block_until_ready(step())
            advance(1)
        best = np.nan_to_num(held_out().mean(1), nan=-np.inf).argmax()
        values = held_out()[best]
    if not np.isfinite(values).all():
        raise InputError("controller: the values are too large to compute. Lower the discount.")
    automaton = jax.jit(softmaxes)(mdp, Automaton(*(np.asarray(each)[best] for each in logits)))
    tables = {
        "choice": (("state", "node", "action"), np.asarray(automaton.choice)),
        "update": (("edge", "node", "next_node"), np.asarray(automaton.update)),
    }
    error = values.std(ddof=1) / np.sqrt(len(values))
    return Policy(problem, "controller", xr.Dataset(tables), float(values.mean()), float(error))


class _Memory(NamedTuple):
    node: Index
    u: Scalar
    """A uniform random number, for the next change of node."""


class Controller(OfflineAgent):
    """Each episode starts in node 0."""

    mdp: Layout
    automaton: Automaton

    lockstep = True

    def start(self, key: Key) -> _Memory:
        """In node 0."""
        return _Memory(jnp.array(0, int), jax.random.uniform(key))

    def act(self, memory: _Memory, epoch: Epoch) -> tuple[Index, _Memory]:
        """Draw from π."""
        node = jnp.where(epoch.first, 0, memory.node)
        action = pick(self.automaton.choice[epoch.state, node], epoch.uniform)
        return action, _Memory(node, jax.random.uniform(epoch.key))

    def learn(self, memory: _Memory, step: Step) -> _Memory:
        """Draw from η."""
        (states, actions), codes = self.mdp.shape, _transitions(self.mdp)
        edge = jnp.searchsorted(
            codes, (step.state * actions + step.action) * states + step.next_state
        )
        return memory._replace(node=pick(self.automaton.update[edge, memory.node], memory.u))


def controller(
    context: Context,
    *,
    policy: Saved | None = None,
    nodes: Count | None = None,
    iterations: Count | None = None,
    samples: Count | None = None,
    starts: Count | None = None,
    most_seconds: Positive = SECONDS_TO_SOLVE,
) -> Algorithm:
    """Follow a saved `policy`, or solve for one. Each iteration draws `samples` models."""
    problem, mdp = context.problem, context.problem.mdp
    if policy is not None:
        policy = matching(policy, "controller", problem, any((nodes, iterations, samples, starts)))
    else:
        nodes, iterations = nodes or NODES, iterations or ITERATIONS
        samples, starts = samples or SAMPLES, starts or STARTS
        size = float(mdp.shape[0] * nodes)
        numbers = 6 * (size**2 + len(mdp.state) * nodes**2) + 3 * min(size, 16) ** 3
        steps = iterations + 2 * HELD_OUT_DRAWS / samples
        seconds = steps * (3e-4 + starts * samples * (2e-9 * numbers + 3e-11 * size**3))
        budget = {"nodes": nodes, "iterations": iterations, "samples": samples, "starts": starts}
        require_fit(
            "controller: solving", budget, (seconds, starts * samples * numbers), most_seconds
        )
        policy = _solve(context, **budget)
    automaton = Automaton(policy.tables["choice"].to_numpy(), policy.tables["update"].to_numpy())
    return Controller(mdp, automaton, policy=policy)
