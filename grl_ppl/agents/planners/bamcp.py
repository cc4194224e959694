"""BAMCP (Guez, Silver and Dayan 2012): Monte Carlo tree search with root sampling.

Each simulation runs in a model of its own, drawn lazily from the belief at the root. The nodes are
histories, and no node holds a belief: the simulations that reach it are a sample from its
posterior. In the tree, a simulation takes untried actions first, and then the one with the largest

    Q(h, a) + c · sqrt(ln N(h) / N(h, a))

It adds one node, finishes with an ε-greedy rollout, and averages its returns into Q along its path.
"""

from dataclasses import field
from typing import NamedTuple, Self

import jax
import jax.numpy as jnp

from grl_ppl.agents.context import Context
from grl_ppl.agents.interface import Algorithm, greedy_policy
from grl_ppl.agents.planners.budget import SECONDS_TO_DECIDE, capacity, cut_off, require_fit
from grl_ppl.agents.planners.online import Heuristic, RootValues, Searcher
from grl_ppl.agents.planners.scalar import Unsigned, bisect, one_kernel, put, uniform
from grl_ppl.agents.planners.urns import Move, Revealed, Urns
from grl_ppl.agents.replanning import Memory
from grl_ppl.arrays import STATIC, Array, ByAction, Index, Key, Scalar
from grl_ppl.mdp.layout import Layout
from grl_ppl.mdp.step import Step
from grl_ppl.options import Count, NonNegative, Positive, Probability

ROOT = NONE = Unsigned(0)
"""The root is nobody's child, so its number also ends a list of children."""


class _Histories(NamedTuple):
    """The tree. A branch is a node and an action, numbered node · A + action."""

    size: Index
    visits: Array
    state: Array
    sibling: Array
    """(nodes,)"""
    tries: Array
    returns: Array
    first_child: Array
    """(nodes · A,)"""

    @classmethod
    def empty(cls, nodes: int, actions: int) -> Self:
        """The root alone, with room for more."""
        by_node = (jnp.zeros(nodes, kind) for kind in (float, Unsigned, Unsigned))
        by_branch = (jnp.zeros(nodes * actions, kind) for kind in (float, float, Unsigned))
        return cls(Unsigned(1), *by_node, *by_branch)

    @property
    def actions(self) -> int:
        """The number of actions."""
        return len(self.tries) // len(self.visits)

    def choose(self, node: Index, available: ByAction, c: Scalar, u: Scalar) -> Index:
        """The action with the largest upper confidence bound. Ties depend on `u`."""
        log_visits, shift = jnp.log(self.visits[node]), (u * self.actions).astype(Unsigned)

        def offer(i: Index, best: tuple[Scalar, Index]) -> tuple[Scalar, Index]:
            action = (i.astype(Unsigned) + shift) % self.actions
            tries, total = (a[node * self.actions + action] for a in (self.tries, self.returns))
            score = jnp.where(tries > 0, total / tries + c * jnp.sqrt(log_visits / tries), jnp.inf)
            better = available[action] & (score > best[1])
            return jnp.where(better, action, best[0]), jnp.where(better, score, best[1])

        return jax.lax.fori_loop(0, self.actions, offer, (shift, -jnp.inf))[0]

    def child(self, branch: Index, state: Index) -> Index:
        """The branch's child in this state, or NONE."""
        return jax.lax.while_loop(
            lambda node: (node != NONE) & (self.state[node] != state),
            lambda node: self.sibling[node],
            self.first_child[branch],
        )

    def grown(self, branch: Index, state: Index, wanted: Scalar) -> Self:
        """With one more child of the branch, if it is wanted."""
        sibling = put(self.sibling, self.size, self.first_child[branch])
        first = jnp.where(wanted, self.size, sibling[self.size])
        return self._replace(
            size=self.size + wanted,
            state=put(self.state, self.size, state),
            sibling=sibling,
            first_child=put(self.first_child, branch, first),
        )

    def recorded(self, branch: Index, gain: Scalar) -> Self:
        """With one more return from the branch."""
        node = branch // self.actions
        return self._replace(
            visits=put(self.visits, node, self.visits[node] + 1),
            tries=put(self.tries, branch, self.tries[branch] + 1),
            returns=put(self.returns, branch, self.returns[branch] + gain),
        )


class _Walk(NamedTuple):
    """One simulation's way down."""

    revealed: Revealed
    branches: Array
    rewards: Array
    """(depth,) of its steps in the tree."""
    steps: Index
    state: Index
    node: Index


class Bamcp(Searcher):
    """`Memory.cache` holds the urns' running sums."""

    urns: Urns
    simulations: Index
    exploration: Scalar
    epsilon: Scalar
    depth: int = field(metadata=STATIC)
    nodes: int = field(metadata=STATIC)

    def start(self, key: Key) -> Memory:
        """Nothing seen, so the urns hold the prior's concentrations."""
        return super().start(key)._replace(cache=jnp.asarray(self.urns.prior))

    def learn(self, memory: Memory, step: Step) -> Memory:
        """Also add the outcome to its urn."""
        memory = super().learn(memory, step)
        pair = step.state * self.tracker.mdp.shape[1] + step.action
        sums = self.urns.refilled(memory.cache, self.tracker, memory.seen, pair)
        return memory._replace(cache=sums)

    def search(self, memory: Memory, state: Index, key: Key) -> RootValues:
        """The mean simulated return of each of the root's actions."""
        mdp = self.tracker.mdp
        anything = mdp.available / jnp.maximum(mdp.available.sum(1, keepdims=True), 1)
        greedy = greedy_policy(memory.kept.q, mdp.available)
        below = (self.epsilon * anything + (1 - self.epsilon) * greedy).cumsum(1)
        seeds = jax.random.bits(key, (3,), jnp.uint64)
        move, revealed = self.urns.simulator(
            mdp, memory.cache, memory.seen.log_weight, seeds[0], self.depth
        )
        rollout, start = (below / below[:, -1:]).ravel(), jnp.asarray(state, Unsigned)
        q, nodes = one_kernel(lambda: self._simulate(mdp, move, revealed, rollout, start, seeds))()
        unbounded = jnp.full_like(q, jnp.nan)
        return RootValues(q, unbounded, unbounded, nodes)

    def _simulate(
        self, mdp: Layout, move: Move, unseen: Revealed, rollout: Array, start: Array, seeds: Array
    ) -> tuple[Array, Array]:
        actions, depth, going = mdp.shape[1], self.depth, mdp.available.any(1)

        def goes_on(walk: _Walk) -> Scalar:
            return (walk.steps < depth) & going[walk.state]

        def simulate(i: Index, loop: tuple[_Histories, _Walk]) -> tuple[_Histories, _Walk]:
            tree, walk = loop

            def step(walk: _Walk, pair: Index) -> tuple[_Walk, Scalar]:
                u = uniform(seeds[1], i * depth + walk.steps)
                revealed, reward, state = move(walk.revealed, i, pair, u)
                return walk._replace(revealed=revealed, steps=walk.steps + 1, state=state), reward

            def descend(walk: _Walk) -> _Walk:
                u = uniform(seeds[2], i * depth + walk.steps)
                action = tree.choose(walk.node, mdp.available[walk.state], self.exploration, u)
                after, reward = step(walk, walk.state * actions + action)
                branch = walk.node * actions + action
                return after._replace(
                    branches=put(walk.branches, walk.steps, branch),
                    rewards=put(walk.rewards, walk.steps, reward),
                    node=tree.child(branch, after.state),
                )

            def roll(loop: tuple[_Walk, Scalar, Scalar]) -> tuple[_Walk, Scalar, Scalar]:
                walk, weight, gain = loop
                first, u = walk.state * actions, uniform(seeds[2], i * depth + walk.steps)
                walk, reward = step(walk, bisect(rollout, first, first + actions - 1, u, actions))
                return walk, weight * mdp.discount, gain + weight * reward

            def back_up(loop: tuple[Index, _Histories, Scalar]) -> tuple[Index, _Histories, Scalar]:
                steps, tree, gain = loop
                gain = walk.rewards[steps - 1] + mdp.discount * gain
                return steps - 1, tree.recorded(walk.branches[steps - 1], gain), gain

            leaf = jax.lax.while_loop(
                lambda walk: goes_on(walk) & ((walk.node != NONE) | (walk.steps == 0)),
                descend,
                walk._replace(steps=Unsigned(0), state=start, node=ROOT),
            )
            tree = tree.grown(leaf.branches[leaf.steps - 1], leaf.state, goes_on(leaf))
            walk, _, gain = jax.lax.while_loop(
                lambda loop: goes_on(loop[0]), roll, (leaf, 1.0, 0.0)
            )
            _, tree, _ = jax.lax.while_loop(
                lambda loop: loop[0] > 0, back_up, (leaf.steps, tree, gain)
            )
            return tree, walk

        walk = _Walk(unseen, jnp.zeros(depth, Unsigned), jnp.zeros(depth), Unsigned(0), start, ROOT)
        empty = _Histories.empty(self.nodes, actions)
        tree, _ = jax.lax.fori_loop(0, self.simulations, simulate, (empty, walk))
        return tree.returns[:actions] / tree.tries[:actions], tree.size


def bamcp(
    context: Context,
    *,
    simulations: Count = 1000,
    depth: Count | None = None,
    exploration: NonNegative | None = None,
    epsilon: Probability = 0.5,
    rollout: Heuristic = "learned",
    most_seconds: Positive = SECONDS_TO_DECIDE,
) -> Algorithm:
    """`exploration` is c. By default it is the published 3, in units of the rewards' range.

    That suits returns over 20 steps. For longer ones it grows in proportion, since with too small a
    c one unlucky rollout rules an action out.
    """
    (states, actions), depth = context.problem.mdp.shape, depth or cut_off(context)
    nodes = capacity(simulations + 1)
    seconds = simulations * (5e-8 * depth + 1e-7 * actions)
    numbers = nodes * (2 + 2.5 * actions) + depth * (states * actions / 2 + 2)
    budget = {"simulations": simulations, "depth": depth}
    require_fit("bamcp: each step", budget, (seconds, numbers), most_seconds)
    steps = 1 / max(1 - float(context.problem.mdp.discount), 1 / depth)
    c = 3 * context.reward_range * max(steps / 20, 1) if exploration is None else exploration
    tracker = context.planning_tracker
    return Bamcp(tracker, rollout, Urns.of(tracker), simulations, c, epsilon, depth, nodes)
