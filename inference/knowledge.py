"""The studies behind docs/knowledge.md.

uv run python -m inference.knowledge bus FOLDER     FOLDER holds Rust's records
uv run python -m inference.knowledge calibration
uv run python -m inference.knowledge conflicts
uv run python -m inference.knowledge expert [WORLDS [choices]]
"""

import sys
from pathlib import Path

import jax
import numpy as np
from scipy.optimize import minimize

import grl_ppl as grl
from grl_ppl.checks.conflicts import without_conflicts
from grl_ppl.mdp.bellman import best_actions
from grl_ppl.mdp.soft import log_choices

TINY = {
    "states": ["x", "y"],
    "actions": ["own", "tied", "stay"],
    "discount": 0.8,
    "rewards": {"x": {"stay": 0.4}, "y": {"own": 1, "tied": 1, "stay": 0.7}},
    "shared": {"slip": {"prior": {"go": 2, "slip": 1, "stall": 1}}},
    "transitions": {
        "x": {
            "own": {"prior": {"x": 1, "y": 1}},
            "tied": {"shared": "slip", "to": {"go": "y", "slip": "x", "stall": "x"}},
            "stay": {"known": {"x": 1}},
        },
        "y": {
            "own": {"prior": {"x": 2, "y": 1}},
            "tied": {"shared": "slip", "to": {"go": "x", "slip": "y", "stall": "x"}},
            "stay": {"known": {"y": 1}},
        },
    },
}
"""Every log of it has ambiguous transitions."""
OPINIONS = {"opinions": {"x": {"best": "own", "confidence": 0.8}}, "temperature": 0.2}
REWARDS = {
    "noise": 0.5,
    "pairs": {
        "x": {"own": {"mean": 0, "sd": 0.4}, "tied": {"mean": 0.1, "sd": 0.3, "dof": 5}},
        "y": {"own": {"ones": 1, "zeros": 2}},
    },
    "features": {
        "rest": {"mean": 0, "sd": 0.3, "values": {"x": {"stay": 1}, "y": {"stay": 1}}},
        "high": {"mean": 0.1, "sd": 0.2, "values": {"y": {"stay": 2, "tied": 1}}},
    },
}
NEVER = {"state": "y", "never": "stay"}
BETTER = {"state": "x", "better": "stay", "than": "tied", "confidence": 0.9}
LIKELIER = {"state": "y", "action": "own", "likelier": "y", "than": "x", "confidence": 0.9}
BETWEEN = {"shared": "slip", "outcome": "go", "between": [0.2, 0.5], "confidence": 0.8}
CHOICES = {"x": {"own": 3, "tied": 1}, "y": {"tied": 1, "stay": 3}}
KINDS = {
    "ambiguous transitions": {},
    "unknown rewards": {"unknown_rewards": REWARDS},
    "unknown rewards and an opinion": {"unknown_rewards": REWARDS, "expert": OPINIONS},
    "statements about probabilities": {"statements": [LIKELIER, BETWEEN]},
    "all four statements and an opinion": {
        "statements": [NEVER, BETTER, LIKELIER, BETWEEN],
        "expert": OPINIONS,
    },
    "choices at a given scale": {"choices": {"counts": CHOICES, "scale": 0.3}},
    "everything, with an inferred scale": {
        "unknown_rewards": REWARDS,
        "expert": OPINIONS,
        "statements": [{"state": "y", "never": "own"}, BETTER, LIKELIER, BETWEEN],
        "choices": {"counts": CHOICES, "scale": {"median": 0.4, "spread": 0.5}},
    },
}


def bus_mode(problem, counts):
    """The costs that maximise the posterior under flat priors, together with the increments."""

    def potential(z):
        logs = jax.nn.log_softmax(jax.numpy.append(z[2:], 0))
        mdp = problem.unknown_rewards.added_to(problem.mdp, z[:2])
        chosen = (problem.choices.counts * log_choices(mdp, jax.numpy.exp(logs), 1.0)).sum()
        return -chosen - counts.by_parameter @ logs

    with jax.enable_x64():
        found = minimize(jax.jit(jax.value_and_grad(potential)), [5.0, 1, 0, 0], jac=True)
    return found.x[:2]


def bus(folder):
    """Against Rust's (1987) estimates for bus group 4."""
    folder = Path(folder)
    problem = grl.load_problem("bus_engine_costs").with_choices(folder / "bus_group4_choices.csv")
    counts = grl.read_log(folder / "bus_group4.csv", problem)
    costs = grl.sample(problem, counts)["posterior"]["reward"]
    moments = costs.mean(("chain", "draw")), costs.std(("chain", "draw"))
    print("| cost | Rust | his standard error | mode | mean | sd |\n" + "|---" * 6 + "|")
    rust = (10.075, 2.293), (1.58, 0.64)
    for name, *row in zip(
        problem.features, *rust, bus_mode(problem, counts), *moments, strict=True
    ):
        print("| {} | {} | {} | {:.3f} | {:.2f} | {:.2f} |".format(name, *map(float, row)))


def calibration(replicates=100):
    """Simulation-based calibration of each kind."""
    print("| knowledge | sampler | verdict | least p-value | limit |\n" + "|---" * 5 + "|")
    for name, keys in KINDS.items():
        problem = grl.Problem.from_dict(TINY | keys)
        (exact,) = grl.calibrate(problem, int(replicates), subjects=["sampler"]).results
        cells = exact.sampler, exact.verdict, f"{exact.p_values.min():.2g}", f"{exact.limit:.1g}"
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def conflict_trial(seed):
    """The states where the opinion names the worst action, and those that are called conflicts."""
    rng, states, actions = np.random.default_rng(seed), 10, 5
    truth = rng.dirichlet(np.ones(states), (states, actions))
    problem = grl.Problem.from_arrays(np.ones(truth.shape), rng.random(states), 0.95, truth=truth)
    q, wrong = grl.solve(problem).q.to_numpy(), set(rng.choice(states, 2, replace=False).tolist())
    said = [q[s].argmin() if s in wrong else q[s].argmax() for s in range(states)]
    problem = problem.with_expert({s: {"best": a, "confidence": 0.9} for s, a in enumerate(said)})
    kept = without_conflicts(problem, rng.multinomial(1000, truth), seed)
    return wrong, set(np.flatnonzero(~kept.advised).tolist())


def conflicts(seeds=60):
    """Are exactly the two wrong opinions named?"""
    trials = [conflict_trial(seed) for seed in range(int(seeds))]
    print(f"exactly those two: {sum(wrong == named for wrong, named in trials)} of {seeds}")
    print(f"wrong opinions missed: {sum(len(wrong - named) for wrong, named in trials)}")
    print(f"right opinions named: {sum(len(named - wrong) for wrong, named in trials)}")


def expert_trial(seed, form):
    """The share of states with a best action, under each way of using an expert's log."""
    rng, states, actions = np.random.default_rng(seed), 15, 5
    support = rng.random((states, actions, states)).argsort(2) < 5
    truth = support * rng.standard_exponential(support.shape)
    truth /= truth.sum(2, keepdims=True)
    rewards = np.arange(states) == rng.integers(states)
    problem = grl.Problem.from_arrays(support, rewards, 0.95, truth=truth)
    q = grl.solve(problem).q.to_numpy()
    habit = q.argsort(1)[np.arange(states), np.where(rng.random(states) < 0.1, -2, -1)]
    counts, state = np.zeros(truth.shape), 0
    for _ in range(40):
        reached = rng.choice(states, p=truth[state, habit[state]])
        counts[state, habit[state], reached] += 1
        state = reached

    def best(q):
        return best_actions(np.asarray(q), problem.available)

    def likeliest(problem):
        draws = grl.sample(problem, counts, chains=2, draws=1000, seed=seed)["posterior"]["q"]
        return best(best(draws).mean((0, 1)))

    choices = counts.sum(2)
    frequencies = np.where(choices[..., None] > 0, counts, support)
    likelihood = problem.rows.normalise(frequencies[support])
    said = {s: {"best": habit[s], "confidence": 0.9} for s in np.flatnonzero(choices.any(1))}
    informed = problem.with_choices(choices) if form == "choices" else problem.with_expert(said)
    policies = {
        f"posterior, with the logged actions as {form}": likeliest(informed),
        "posterior, with the transitions alone": likeliest(problem),
        "maximum likelihood": best(grl.solve(problem, likelihood).q),
        "copying the expert, at random elsewhere": best(choices),
    }
    return {name: (policy * (best(q) > 0)).sum(1).mean() for name, policy in policies.items()}


def expert(seeds=40, form="opinions"):
    """Does the posterior beat both the data alone and the expert alone?"""
    trials = [expert_trial(seed, form) for seed in range(int(seeds))]
    shares = np.array([list(trial.values()) for trial in trials])
    print("| policy | share of states right | behind the first |\n" + "|---" * 3 + "|")
    for name, share in zip(trials[0], shares.T, strict=True):
        lead = shares[:, 0] - share
        error = lead.std(ddof=1) / np.sqrt(len(lead))
        print(f"| {name} | {share.mean():.3f} | {lead.mean():.3f} ± {error:.3f} |")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (bus, calibration, conflicts, expert)}
    studies[sys.argv[1]](*sys.argv[2:])
