"""What an expert is worth to `psrl`, and what a wrong one costs.

Run: uv run python -m inference.advice
"""

import gymnasium as gym
import jax
import numpy as np

import grl_ppl as grl
from benchmarks.timing import header, line
from grl_ppl.agents.catalogue import recipe
from grl_ppl.agents.context import Context
from grl_ppl.agents.runner import Outcome, simulate
from grl_ppl.agents.world import Environments
from grl_ppl.arrays import in_float64
from grl_ppl.mdp.bellman import best_actions

CONFIDENCE = 0.95


def advised(problem: grl.Problem, *, right: bool) -> grl.Problem:
    """With an opinion in every state: for a best action, or for the worst."""
    q = grl.solve(problem).q.dropna("state")
    named = q.idxmax("action") if right else q.idxmin("action")
    opinions = {s: {"best": a, "confidence": CONFIDENCE} for s, a in named.to_series().items()}
    return problem.with_expert(opinions)


def with_error(values: np.ndarray, digits: int = 1) -> str:
    """A mean and its standard error."""
    return f"{values.mean():,.{digits}f} ± {values.std(ddof=1) / np.sqrt(len(values)):.{digits}f}"


def right_expert() -> None:
    """Regret with and without."""
    lake = grl.Problem.from_gymnasium(gym.make("FrozenLake-v1"), 0.99, support="dense")
    header("world", "steps", "runs", "what is lost", "without", "with", "ratio")
    for problem, steps, runs in (
        (grl.load_problem("chain"), 1000, 400),
        (grl.load_problem("river_swim"), 1000, 200),
        (lake, 10_000, 60),
    ):
        results = [
            grl.run(each, ["optimal", "psrl"], steps, runs)
            for each in (problem, advised(problem, right=True))
        ]
        losses = {"reward": [r.total_reward[0] - r.total_reward[1] for r in results]}
        losses |= {"value": [r.regret[1] for r in results]} if results[0].by_value else {}
        for kind, both in losses.items():
            without, helped = (each[:, -1].to_numpy() for each in both)
            ratio = helped.mean() / without.mean()
            error = (helped - ratio * without).std(ddof=1) / np.sqrt(runs) / without.mean()
            cells = with_error(without), with_error(helped), f"{ratio:.2f} ± {error:.2f}"
            line(problem.name, f"{steps:,}", runs, kind, *cells)


@in_float64
def many_opinions(runs: int = 24, draws: int = 20) -> None:
    """How many of Grid5's states follow an expert, before any data. Symmetry gives the answer."""
    problem = grl.load_problem("grid5").with_expert(np.tile([19, 1 / 3, 1 / 3, 1 / 3], (25, 1)))
    agent = jax.device_put(recipe("psrl")(Context.of(problem, None, 0)))
    source, tracker = agent.source, agent.tracker

    @jax.jit
    def followed(keys: jax.Array) -> jax.Array:
        def draw(state: object, key: jax.Array) -> tuple[object, jax.Array]:
            q, state = source.draw(tracker, tracker.start(), state, key)
            return state, source.opinions.choice(q)[:, 0].sum()

        return jax.lax.scan(draw, source.start(tracker, keys[0]), keys[1:])[1]

    found = np.array([followed(k) for k in jax.random.split(jax.random.key(0), (runs, draws + 1))])
    theta = grl.fit(problem.without_expert()).sample(2000)
    choice = source.opinions.choice(grl.solve(problem, theta).q.to_numpy())
    orders = np.stack([np.roll(np.asarray(choice), i, -1) for i in range(4)])
    weight = (orders * problem.mean_opinions).sum(-1)
    exact = 0.75 * (weight * orders[..., 0]).sum(0).mean(0).sum() + 0.25 * 25 / 4
    header("exact", "first draw", f"mean of {draws} draws")
    line(f"{exact:.1f}", with_error(found[:, 0]), with_error(found.mean(1)))


@in_float64
def wrong_expert(steps: int = 20_000, runs: int = 128) -> None:
    """On Chain."""
    chain = grl.load_problem("chain")
    wrong, world = advised(chain, right=False), Environments.of(chain, chain.truth[None])

    def simulated(problem: grl.Problem, agent: str) -> Outcome:
        algorithm = recipe(agent)(Context.of(problem, None, 0))
        return simulate(algorithm, world, steps, runs, 0, agent)

    best = best_actions(grl.solve(chain).q.to_numpy(), chain.available)
    optimal = simulated(chain, "optimal").reward
    header("expert", "agent", "regret at 1,000", f"at {steps:,}", "last policy optimal")
    for problem, agent in (chain, "psrl"), (wrong, "psrl"), (wrong, "psrl:doubt=0"):
        totals, _, memories = simulated(problem, agent)
        regret, found = optimal - totals, (memories().policy == best).all((1, 2))
        early = regret[:, regret.shape[1] * 1000 // steps - 1]
        cells = with_error(early, 0), with_error(regret[:, -1], 0), f"{found.sum()} of {runs}"
        line("wrong" if problem is wrong else "none", f"`{agent}`", *cells)


if __name__ == "__main__":
    right_expert()
    print()
    wrong_expert()
    print()
    many_opinions()
