"""The studies behind "Is the posterior right?" in docs/sampling.md.

uv run python -m inference.soundness hard FIRST LAST [check]    generated problems, by their seeds
uv run python -m inference.soundness alarms WORLDS              false alarms against the log
"""

import sys
import time
from dataclasses import replace

import jax
import numpy as np

import grl_ppl as grl
from grl_ppl.arrays import generator
from grl_ppl.checks.against_log import against_log
from grl_ppl.checks.conflicts import find_conflicts, plain_draws
from grl_ppl.checks.findings import sample_for_check
from grl_ppl.model.counts import as_counts
from grl_ppl.sampling.exact import draw
from inference.hard_problems import generate, problem_file, quadrature


def _errors(found, exact):
    mean = np.abs(found["mean"] - exact["mean"]) / exact["sd"]
    return mean.max(), np.abs(found["p_best"] - exact["p_best"]).max()


def compare(seed, *, whole_check=False):
    """Whether it passes, and the worst errors of a mean, in sds, and of P(best)."""
    hard = generate(seed)
    content, counts = problem_file(hard)
    problem = grl.Problem.from_dict(content)
    counts = counts if counts.any() else None
    with jax.enable_x64():
        if whole_check:
            report = grl.check(problem, counts, seed)
            draws, passes = report._findings.inference.draws, report.verdict == "pass"
        else:
            draws = sample_for_check(as_counts(problem, counts), seed)[0]
            passes = not draws.health.faults
        means = problem.transitions(draws.moments[0])
        pairs = (np.argwhere(hard.row == row)[0] for row in range(len(hard.priors)))
        mean = [means[s, a, hard.leads[s, a, 0]] for s, a in pairs]
        found = {"mean": np.append(mean, draws.rho.mean((0, 1))), "p_best": draws.p_best[:-1]}
    errors = _errors(found, quadrature(hard))
    if errors[0] > 0.1 or errors[1] > 0.05:  # The fault may be the grid's.
        errors = _errors(found, quadrature(hard, 1.8))
    return passes, *errors, draws.sampler, draws.health.faults


def hard_problems(first, last, check=""):
    """A line for each, and the totals."""
    results = []
    for seed in range(int(first), int(last)):
        start = time.perf_counter()
        passes, mean, best, sampler, faults = compare(seed, whole_check=bool(check))
        results.append((passes, mean, best))
        print(
            f"{seed} {generate(seed).kind}: {sampler}, pass {passes}, mean {mean:.3f} sd, P(best) "
            f"{best:.3f}, {time.perf_counter() - start:.0f} s {'; '.join(faults)}",
            flush=True,
        )
    passed = np.array([errors for passes, *errors in results if passes])
    print(f"{len(passed)} of {len(results)} pass. Their worst errors: {passed.max(0).round(3)}")


def alarms(worlds):
    """The share of worlds drawn from a model in which the log is said to contradict it."""
    rng = generator(0, "alarms")
    flat = grl.Problem.from_arrays(np.ones((12, 1, 12)), np.arange(12), 0.5)
    bundled = map(grl.load_problem, ("two_state", "chain_tied", "chain_expert", "frozen_lake"))
    for problem in flat, *(replace(each, doubt=0) for each in bundled):
        with jax.enable_x64():
            thetas = draw(as_counts(problem, None), rng, chains=4, draws=5 * int(worlds)).theta
            raised = 0
            for theta in thetas[:, ::20].reshape(-1, thetas.shape[2]):
                chances = problem.transitions(theta)
                visits = rng.choice([3, 30, 300]) * (chances.sum(-1) > 0)
                counts = as_counts(problem, rng.multinomial(visits, chances / (1 + 1e-12)))
                draws = draw(counts, rng, chains=4, draws=200)
                conflicts = find_conflicts(plain_draws(counts, 0, 200), draws, 0)
                raised += against_log(draws, conflicts, rng).finding == "contradicted"
        print(f"{problem.name}: {raised} of {worlds}", flush=True)


if __name__ == "__main__":
    {"hard": hard_problems, "alarms": alarms}[sys.argv[1]](*sys.argv[2:])
