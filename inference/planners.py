"""The planners on the benchmark worlds, and against forward search, for docs/planning.md.

Settings were chosen with seed 100, and are reported with seed 0.

Run: uv run python -m inference.planners [table ...]
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

import jax
import numpy as np

import grl_ppl as grl
from grl_ppl.agents import planners
from grl_ppl.agents.catalogue import recipe
from grl_ppl.agents.context import Context
from grl_ppl.agents.planners.monomials import beliefs_after
from grl_ppl.beliefs.joint import one_block
from inference.tables import Table, estimate, print_tables

STEPS = {"grid10": 2000, "maze": 20_000}
"""1,000 in the other worlds."""


def _scores(*cases: tuple[str, str, int, object]) -> Table:
    yield "world", "agent", "runs", "total reward", "published"
    for world, agent, runs, published in cases:
        found = grl.run(grl.load_problem(world), agent, STEPS.get(world, 1000), runs)
        total = estimate(found.total_reward.isel(agent=0, step=-1), 1)
        yield f"`{world}`", f"`{agent}`", runs, total, published


def small_worlds() -> Table:
    """Against Guez, Silver and Dayan (2012)."""
    return _scores(
        ("double_loop", "bamcp:exploration=3", 30, "387.6 ± 1.5"),
        ("double_loop", "bfs3", 20, "382.2 ± 1.5"),
        ("double_loop", "greedy", 40, ""),
        ("grid5", "bamcp:simulations=2000,depth=45,exploration=1", 16, "72.9 ± 3"),
        ("grid5", "bamcp", 8, ""),
    )


def large_worlds() -> Table:
    """The same, at small budgets."""
    return _scores(
        ("grid10", "bamcp:depth=60,exploration=0.3", 8, "32.7 ± 3"),
        ("maze", "bamcp:simulations=500,depth=60,exploration=1", 2, "965.2 ± 73"),
        ("maze", "bamcp:simulations=1500,depth=60,exploration=1", 2, "965.2 ± 73"),
    )


def offline() -> Table:
    """At their defaults. Always going forward totals 3,663.7 on the chains."""
    worlds = {"chain_tied": 200, "chain_semi_tied": 200, "chain": 20, "double_loop": 4}
    cases = [
        (w, agent, runs, "") for agent in ("beetle", "controller") for w, runs in worlds.items()
    ]
    return (row[:-1] for row in _scores(*cases))


def one_good_arm(discount: float) -> grl.Belief:
    """Two arms, of which one is good, and a mixture that does not know which."""
    arms, results = ("left", "right"), {"lose": "lose", "win": "win"}
    content = {
        "states": list(results),
        "actions": list(arms),
        "discount": discount,
        "rewards": {state: {arm: {"win": 1} for arm in arms} for state in results},
        "transitions": {s: {arm: {"shared": arm, "to": results} for arm in arms} for s in results},
        "shared": {arm: {"prior": {"lose": 1, "win": 1}} for arm in arms},
    }
    belief = grl.fit(grl.Problem.from_dict(content))
    alpha = np.array([[1.0, 4, 3, 1], [5, 2, 0.5, 2]])
    return replace(belief, settled=one_block(belief.problem.rows, alpha, np.log([0.55, 0.45])))


def convergence() -> Table:
    """The root mean square error of the value over five seeds, at depth 4 with zero leaves."""
    yield "belief", "exact value", "method", "budget", "error", "× 10", "× 100"
    beliefs = {
        "one good arm": one_good_arm(0.9),
        "`two_state`": grl.fit(grl.load_problem("two_state")),
    }
    for name, belief in beliefs.items():
        exact = planners.BayesAdaptiveMDP(belief).q(4).max()
        for method, option, least in [
            ("bamcp", "simulations", 1000),
            ("bfs3", "width", 20),
            ("hmdp", "paths", 10),
            ("branch_and_bound", "expansions", 2),
            ("sparse_sampling", "descents", 20),
        ]:
            if method == "sparse_sampling" and name != "one good arm":
                continue
            errors = []
            for budget in least * 10 ** np.arange(3):
                options = {"depth": 4, option: int(budget)}
                options["rollout" if method == "bamcp" else "leaf"] = "zero"
                found = [planners.search(belief, method, seed=s, **options).value for s in range(5)]
                errors.append(f"{np.sqrt(np.mean((np.array(found) - exact) ** 2)):.4f}")
            yield name, f"{exact:.4f}", f"`{method}`", f"`{option}={least}`", *errors


type Rule = Callable[[planners.HyperState], np.ndarray]
"""(nodes, A) the probability of each action."""


def exact_return(belief: grl.Belief, steps: int, rule: Rule, update: np.ndarray | None) -> float:
    """Of a policy with memory nodes, by summing over every hyper-state that it can reach."""
    mdp, problem, total = planners.BayesAdaptiveMDP(belief), belief.problem, 0.0
    update = np.ones((len(problem.mdp.state), 1, 1)) if update is None else update
    level = {planners.HyperState(0): np.eye(update.shape[1])[0]}
    for step in range(steps):
        ahead = defaultdict(float)
        for at, mass in level.items():
            for action, taking in enumerate(mass * rule(at).T):
                for chance, reward, after in mdp.successors(at, problem.actions[action]) * bool(
                    taking.any()
                ):
                    total += problem.discount**step * chance * reward * taking.sum()
                    ahead[after] += (
                        chance
                        * taking
                        @ update[problem.find_edges(at.state, action, after.state)[0]]
                    )
        level = ahead
    return total


def gaps() -> Table:
    """Each offline policy's exact shortfall over 15 steps, with one good arm at discount 0.7."""
    belief, steps = one_good_arm(0.7), 15
    best = planners.BayesAdaptiveMDP(belief).q(steps).max()
    yield "policy", "return", "gap"
    yield "forward search", f"{best:.4f}", ""
    scores = jax.jit(lambda agent, seen, state: agent.scores(seen, state))
    for method in (
        *(f"beetle:bases={n}" for n in (3, 10, 200)),
        *(f"controller:nodes={n}" for n in (1, 2, 4)),
    ):
        agent = recipe(method)(Context.of(belief, None, 0))

        def by_beetle(at: planners.HyperState, agent: object = agent) -> np.ndarray:
            counts = np.bincount(np.array(at.seen, int).ravel(), minlength=4)
            seen = jax.tree.map(lambda a: a[0], beliefs_after(agent.tracker, counts[None])[0])
            return np.eye(2)[[np.argmax(scores(agent, seen, at.state))]]

        if method.startswith("beetle"):
            found = exact_return(belief, steps, by_beetle, None)
        else:
            choice, update = agent.automaton
            found = exact_return(belief, steps, lambda at, c=choice: c[at.state], update)
        yield f"`{method}`", f"{found:.4f}", f"{best - found:.4f}"


if __name__ == "__main__":
    print_tables(convergence, gaps, small_worlds, large_worlds, offline)
