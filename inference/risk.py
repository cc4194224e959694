"""Are the values that a plan reports the values that it delivers?

Run: uv run --extra icu python -m inference.risk [machine] [coverage] [exact] [icu]
"""

import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd

import grl_ppl as grl
from benchmarks.timing import header, line
from grl_ppl.arrays import generator, in_float64
from grl_ppl.decisions import posterior
from grl_ppl.decisions.criteria import Criterion
from grl_ppl.decisions.decide import plan_on
from grl_ppl.decisions.evaluation import Assessment, Evaluator
from grl_ppl.decisions.planning import Planner
from grl_ppl.decisions.scenarios import Scenarios
from grl_ppl.model.counts import as_counts
from grl_ppl.model.temperature import state_temperatures
from inference.icu import simulated_log
from tests import oracles

CRITERIA = [Criterion.of(name) for name in ("mean", "percentile", "cvar", "k_of_n", "minmax")]
STEPS, DRAWS = 30, 500
"""In each log of the coverage study, and in each of its chains."""
ICU_DRAWS = 220


def machine() -> None:
    """Machine replacement, in closed form."""
    problem = grl.load_problem("machine_replacement")
    header("criterion", "P(repair) in the last state", "mean cost", "99th-percentile cost")
    for name, options in [
        ("mean", {}),
        ("percentile", {"tail": 0.05}),
        ("percentile", {"tail": 0.01}),
        ("cvar", {"tail": 0.01}),
        ("k_of_n", {}),
        ("minmax", {}),
    ]:
        found = grl.plan(problem, None, name, **options).to_dict()
        cost, sd = -found["value"]["mean"], found["value"]["sd"]
        figures = found["policy"]["49"]["repair"], cost, cost + 2.326348 * sd
        line(f"{name} {options or ''}", *(f"{figure:.3f}" for figure in figures))


def tilted_world(problem: grl.Problem, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Transitions and rewards (S, A, S) from P̄(θ) · w(θ), by rejection in plain NumPy."""
    mdp, unknown = problem.mdp, problem.unknown_rewards
    alpha, advised = problem.transitions(problem.prior), problem.opinions.any(1)
    temperature = state_temperatures(problem)[advised, None]
    most = problem.mean_opinions[advised].max(1).prod()
    while True:
        p = oracles.dirichlet_tables(rng, alpha, 1)[0]
        r = mdp.reward.reshape(p.shape)
        if unknown:
            r = r + rng.normal(0, unknown.std).reshape(*mdp.shape, 1)
        q = oracles.enumerated(p, r, problem.discount)[1]
        if rng.random() * most < oracles.tilt(q[None], problem.opinions, temperature)[0]:
            return p, r


def random_log(p: np.ndarray, r: np.ndarray, rng: np.random.Generator) -> pd.DataFrame:
    """Under random actions. Rewards have a noise of 1, and are read only where they are unknown."""
    rows, state = [], 0
    for action in rng.integers(p.shape[1], size=STEPS):
        reached = rng.choice(len(p), p=p[state, action])
        rows.append((state, action, reached, rng.normal(r[state, action, reached])))
        state = reached
    return pd.DataFrame(rows, columns=["state", "action", "next_state", "reward"])


def plans(
    problem: grl.Problem, log: pd.DataFrame, rng: np.random.Generator
) -> Iterator[Assessment]:
    """By each criterion, chosen and judged as `grl plan` does."""
    names = {"state": problem.states, "action": problem.actions, "next_state": problem.states}
    log = log.assign(**{column: np.take(names[column], log[column]) for column in names})
    draws = posterior.decision_draws(grl.read_log(log, problem), rng, DRAWS)
    planner, judge = (
        Planner(Scenarios.of(draws, posterior.CHOOSING)),
        Evaluator(draws, posterior.JUDGING),
    )
    return (judge.assess(planner.choose(criterion).policy) for criterion in CRITERIA)


@in_float64
def misses(problem: grl.Problem, worlds: int) -> np.ndarray:
    """(world, criterion, 2) whether the true value is below the 90% interval, or above it."""
    rng, found = np.random.default_rng(0), []
    for _ in range(worlds):
        p, r = tilted_world(problem, rng)
        for policy, value, _ in plans(problem, random_log(p, r, rng), rng):
            truth = problem.start @ oracles.policy_values(p, r, problem.discount, policy)
            found.append((truth < value.quantile(0.05), truth > value.quantile(0.95)))
    return np.reshape(found, (worlds, len(CRITERIA), 2))


def three_states() -> grl.Problem:
    """With an expert, and unknown rewards that are N(0, 1) and are seen with a noise of 1."""
    rewards, opinions = np.random.default_rng(0).normal(size=(3, 2)), [[18, 2], [2, 18], [18, 2]]
    three = grl.Problem.from_arrays(np.ones((3, 2, 3)), rewards, 0.9, opinions)
    return three.with_unknown_rewards(0, 1, noise=1)


def coverage() -> None:
    """How often the 90% interval holds the chosen policy's true value."""
    problems = {
        "`two_state`": (grl.load_problem("two_state"), 300),
        "three states, unknown rewards": (three_states(), 300),
    }
    header("problem", "worlds", "criterion", "covered", "truth below", "truth above")
    for name, (problem, worlds) in problems.items():
        shares = misses(problem, worlds).mean(0)
        for criterion, (below, above) in zip(CRITERIA, shares, strict=True):
            covered = f"{1 - below - above:.3f} ± {np.sqrt(0.09 / worlds):.3f}"
            line(name, worlds, criterion.name, covered, f"{below:.3f}", f"{above:.3f}")


class Reference:
    """The posterior of `three_states` in plain NumPy: conjugate draws, weighted by the tilt."""

    def __init__(
        self, problem: grl.Problem, log: pd.DataFrame, rng: np.random.Generator, n: int
    ) -> None:
        state, action, reached, reward = (log[column].to_numpy() for column in log)
        seen, surplus = np.zeros((3, 2, 3)), np.zeros((3, 2))
        known = problem.mdp.reward.reshape(seen.shape)[..., 0]
        np.add.at(seen, (state, action, reached), 1)
        np.add.at(surplus, (state, action), reward - known[state, action])
        precision, self.discount = 1 + seen.sum(2), problem.discount
        self.p = oracles.dirichlet_tables(rng, 1 + seen, n)
        self.r = known + rng.normal(surplus / precision, precision**-0.5, (n, 3, 2))
        policies = np.eye(2)[np.array(list(product(range(2), repeat=3)))]
        best = np.max([self.values(policy) for policy in policies], 0)
        self.q = self.r + self.discount * np.einsum("nsat,nt->nsa", self.p, best)
        weights = oracles.tilt(self.q, problem.opinions, state_temperatures(problem)[:, None])
        self.weights = weights / weights.sum()

    def values(self, policy: np.ndarray) -> np.ndarray:
        """(n, S)."""
        system = np.eye(3) - self.discount * np.einsum("sa,nsat->nst", policy, self.p)
        return np.linalg.solve(system, (policy * self.r).sum(2, keepdims=True))[..., 0]


@in_float64
def exact(many: int = 3000, few: int = 60) -> None:
    """The coverage of `three_states` again, in fresh worlds and without the luck of the truth.

    `many` worlds show that the reference is their posterior. Then the reference's probability of a
    plan's interval is the chance that it covers, which varies far less than a hit or a miss.
    """
    problem, rng = three_states(), np.random.default_rng(1)

    def show(name: str, outside: np.ndarray) -> None:
        covered, worlds = 1 - outside.sum(1), len(outside)
        share = f"{covered.mean():.3f} ± {covered.std(ddof=1) / np.sqrt(worlds):.3f}"
        line(name, worlds, share, *(f"{side:.3f}" for side in outside.mean(0)))

    header("interval", "worlds", "covered", "truth below", "truth above")
    found = []
    for _ in range(many):
        p, r = tilted_world(problem, rng)
        reference = Reference(problem, random_log(p, r, rng), rng, 1000)
        policy = np.eye(2)[np.tensordot(reference.weights, reference.q, 1).argmax(1)]
        truth = oracles.policy_values(p, r, problem.discount, policy)
        rank = reference.weights @ ((reference.values(policy) - truth) @ problem.start < 0)
        found.append((rank < 0.05, rank > 0.95))
    show("the reference's", np.array(found))
    found = []
    for _ in range(few):
        log = random_log(*tilted_world(problem, rng), rng)
        reference = Reference(problem, log, rng, 20_000)
        for policy, value, _ in plans(problem, log, rng):
            truths = reference.values(policy) @ problem.start
            outside = truths < value.quantile(0.05), truths > value.quantile(0.95)
            found.append(outside @ reference.weights)
    for i, criterion in enumerate(CRITERIA):
        show(criterion.name, np.array(found[i :: len(CRITERIA)]))


def cpu[T](work: Callable[..., T], *arguments: object) -> tuple[T, float]:
    """The result, and the CPU seconds that it took."""
    began = time.process_time()
    return work(*arguments), time.process_time() - began


def survival(problem: grl.Problem, policy: np.ndarray) -> float:
    """In the true world."""
    moves = np.einsum("sa,sat->st", policy, problem.transitions(problem.truth))
    return float(problem.start @ np.linalg.solve(np.eye(len(moves)) - moves, moves[:, 714]))


def plug_ins(name: str, problem: grl.Problem, counts: grl.Counts) -> None:
    """Solve a point estimate as if it were true. An unseen pair takes its prior's mean."""
    seen, rows = counts.by_parameter, problem.rows
    unseen = rows.spread(rows.sum(seen) == 0)
    for estimate, alpha in ("frequencies", seen + unseen), ("posterior mean", seen + problem.prior):
        solved = grl.solve(problem, rows.normalise(alpha))
        policy = (solved.policy.values[:, None] == np.arange(len(problem.actions))) + 0.0
        claimed, delivered = problem.start @ solved.value.values, survival(problem, policy)
        line(name, f"plug-in, {estimate}", f"{claimed:.3f}", "", f"{delivered:.3f}", "")


@in_float64
def claims(name: str, counts: grl.Counts, criteria: list[Criterion]) -> None:
    """Sample once, as `grl plan` does, and plan by each criterion."""
    problem = counts.problem
    draws, seconds = cpu(posterior.decision_draws, counts, generator(0, "plan"), ICU_DRAWS)
    health = posterior.health_of(draws)
    sampling = f"sampling: R-hat {health.r_hat:.3f}, ESS {health.ess:.0f}"
    line(name, sampling, "", "", "", f"{seconds:.0f}")

    def report(label: str, value: dict[str, float], policy: np.ndarray, seconds: str) -> None:
        interval = f"{value['q05']:.3f} to {value['q95']:.3f}"
        line(
            name,
            label,
            f"{value['mean']:.3f}",
            interval,
            f"{survival(problem, policy):.3f}",
            seconds,
        )

    random = problem.without_expert().mean_opinions
    for criterion in criteria:
        plan, seconds = cpu(plan_on, draws, criterion, {"random": random})
        found = plan.to_dict()
        share = found["criterion"]["share_kept"]
        label = criterion.name + ("" if share is None else f", {share:.0%} kept")
        report(label, found["value"], plan.policy.values, f"{seconds:.0f}")
    report("random actions", found["comparisons"]["random"]["value"], random, "")


def icu() -> None:
    """Claimed against delivered survival; last in a world of which the prior is true."""
    problem = grl.load_problem("icu_sepsis")
    alone = problem.without_expert()
    counts = grl.read_log(simulated_log(problem), problem)
    header("prior", "policy", "claimed", "90% interval", "delivered", "CPU seconds")
    plug_ins("flat", alone, counts)
    claims("flat", as_counts(alone, counts), CRITERIA)
    gammas = np.random.default_rng(0).standard_gamma(alone.prior)
    drawn = replace(alone, truth=alone.rows.normalise(gammas))
    log = grl.read_log(simulated_log(drawn), drawn)
    plug_ins("flat, and true", drawn, log)
    claims("flat, and true", log, [CRITERIA[0], CRITERIA[-1]])
    claims("flat, with the clinicians", counts, CRITERIA)


if __name__ == "__main__":
    for study in machine, coverage, exact, icu:
        if study.__name__ in sys.argv[1:] or not sys.argv[1:]:
            study()
