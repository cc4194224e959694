"""Many runs of one agent. Run i has the same world and random numbers for every agent."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.agents.interface import ActiveLearner, Algorithm, Epoch, pick
from grl_ppl.agents.world import Environment, Environments, Simulator
from grl_ppl.arrays import Array, ByAction, Floats, Index, Key, generator
from grl_ppl.sampling.chains import Chains

STRIDE = 250
QUESTION, REWARD = 2**31, 2**31 + 1
"""Folded into a step's key. An agent's own numbers stay far below these."""
MOST_POINTS = 1000
"""The most steps at which a curve is recorded."""
EDGES_IN_A_BATCH, MOST_IN_A_BATCH = 2**17, 64


class _Run(NamedTuple):
    memory: Any
    state: Array
    age: Array
    """Steps into the episode."""
    total: Array
    """(2,) the reward so far, and the value given up."""


class _Batch(NamedTuple):
    """Runs that step together. All but `time` start with the run's axis."""

    runs: _Run
    world: Environment
    key: Key
    time: Index


class Outcome(NamedTuple):
    """Running sums, as (run, recorded step)."""

    reward: Floats
    value_lost: Floats
    memories: Callable[[], Any]
    """Gives each run's last memory."""


def _over_runs(function: Any, *arguments: Any) -> Any:
    """`vmap`, but one run alone keeps its branches."""
    if len(jax.tree.leaves(arguments)[0]) > 1:
        return jax.vmap(function)(*arguments)
    alone = function(*jax.tree.map(lambda a: a[0], arguments))
    return jax.tree.map(lambda a: a[None], alone)


@jax.jit
def _begin(algorithm: Algorithm, simulator: Simulator, truth: Any, keys: Array) -> _Run:
    def begin(truth: Any, key: Key) -> _Run:
        own, other = jax.random.split(key)
        state = simulator.first_state(jax.random.uniform(other))
        return _Run(algorithm.with_truth(*truth).start(own), state, jnp.array(0, int), jnp.zeros(2))

    return _over_runs(begin, truth, keys)  # type: ignore[no-any-return]


def _consulted(learner: ActiveLearner, run: _Run, epoch: Epoch, best: ByAction) -> _Run:
    """The simulated expert names one of the `best` actions. Asking costs reward and value."""
    own, other = jax.random.split(jax.random.fold_in(epoch.key, QUESTION))
    asks, memory = learner.query(run.memory, epoch._replace(key=own))
    answer = pick(best, jax.random.uniform(other))
    memory = jax.lax.cond(asks, lambda: learner.advise(memory, epoch.state, answer), lambda: memory)
    return run._replace(memory=memory, total=run.total + asks * learner.cost * jnp.array([-1, 1]))


def _step(
    algorithm: Algorithm,
    simulator: Simulator,
    world: Environment,
    run: _Run,
    time: Index,
    noise: Any,
) -> _Run:
    (choice, outcome, restart), key = noise
    epoch = Epoch(run.state, time, run.age == 0, choice, key)
    if isinstance(algorithm, ActiveLearner):
        best = (world.gaps[run.state] == 0) & simulator.mdp.available[run.state]
        run = _consulted(algorithm, run, epoch, best)
    action, memory = algorithm.act(run.memory, epoch)
    step = simulator.step(world.thresholds, run.state, action, run.age, outcome)
    step = world.with_drawn_reward(step, jax.random.fold_in(key, REWARD))
    over = step.terminated | step.truncated
    return _Run(
        algorithm.learn(memory, step),
        jnp.where(over, simulator.first_state(restart), step.next_state),
        jnp.where(over, 0, run.age + 1),
        run.total + jnp.stack([step.reward, world.gaps[run.state, action]]),
    )


@dataclass(frozen=True)
class _Stride:
    def __call__(self, shared: Any, batch: _Batch, inputs: None) -> tuple[_Batch, Any]:
        algorithm, simulator, steps = shared

        def stride(run: _Run, world: Any, key: Key) -> tuple[_Run, Array]:
            keys = jax.random.split(jax.random.fold_in(key, 2 + batch.time // STRIDE), STRIDE + 1)
            uniforms = jax.random.uniform(keys[-1], (STRIDE, 3))

            def step(i: Index, loop: tuple[_Run, Array]) -> tuple[_Run, Array]:
                run = _step(
                    algorithm, simulator, world, loop[0], batch.time + i, (uniforms[i], keys[i])
                )
                return run, loop[1].at[i].set(run.total)

            length = jnp.minimum(steps - batch.time, STRIDE)
            return jax.lax.fori_loop(0, length, step, (run, jnp.zeros((STRIDE, 2))))  # type: ignore[no-any-return]

        runs, totals = _over_runs(stride, batch.runs, batch.world, batch.key)
        return batch._replace(runs=runs, time=batch.time + STRIDE), {"total": totals.swapaxes(0, 1)}


def recorded(steps: int) -> range:
    """The steps, counted from 0, after which the total is kept. The last is among them."""
    gap = -(-steps // MOST_POINTS)
    return range((steps - 1) % gap, steps, gap)


def simulate(
    algorithm: Algorithm, worlds: Environments, steps: int, runs: int, seed: int, task: str
) -> Outcome:
    """`worlds` has one for each run, or one for all."""
    simulator, truths, each = worlds
    most = np.clip(EDGES_IN_A_BATCH // len(simulator.mdp.state), 1, MOST_IN_A_BATCH)
    cores = os.cpu_count() or 1
    count = min(cores * -(-runs // (cores * most)), runs) if algorithm.lockstep else runs
    size = -(-runs // count)
    members = np.minimum(np.arange(-(-runs // size) * size), runs - 1).reshape(-1, size)
    keys = generator(seed, "runs").integers(2**32, size=(runs, 2), dtype=np.uint32)
    shared = jax.device_put((algorithm, simulator, steps))
    begin = partial(_begin, *shared[:2])

    def batch(run: Array) -> _Batch:
        truth, world = jax.tree.map(lambda a: a[run % len(a)], (truths, each))
        return _Batch(begin(truth, keys[run]), world, keys[run], np.int64(0))

    batches = [batch(run) for run in members]
    chains = Chains(_Stride(), STRIDE, shared, batches)
    totals = chains.run(recorded(steps), lambda _: None, task, ["total"])["total"]

    def by_run(array: Array) -> Array:
        return array.reshape(members.size, *array.shape[2:])[:runs]

    reward, lost = np.moveaxis(by_run(totals.swapaxes(1, 2)), -1, 0)
    return Outcome(reward, lost, lambda: jax.tree.map(by_run, chains.states.runs.memory))
