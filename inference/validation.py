"""How often `validate_update` catches a planted fault, and how often it blames a right update.

Run: uv run python -m inference.validation
"""

from collections import Counter

import numpy as np

import grl_ppl as grl
from inference.updates import FAULTS, RIGHT, Case

SEEDS = 100


def run(case: Case, seed: int) -> grl.Validation:
    """Each seed has its own data."""
    data = case.simulate(np.random.default_rng(seed))
    return grl.validate_update(case.model, case.closed_form, data, seed)


def verdicts(case: Case) -> Counter[str]:
    """How many runs gave each verdict, overall and from each check."""
    found: Counter[str] = Counter()
    for seed in range(SEEDS):
        result = run(case, seed)
        found.update([result.verdict, f"identity {result.identity.verdict}"])
        if result.sampling:
            found.update(["sampled", f"sampling {result.sampling.verdict}"])
            found["jumps"] += result.sampling.jumps
    return found


if __name__ == "__main__":
    print("| planted fault | caught | by the identity | by sampling |\n" + "|---" * 4 + "|")
    for name, case in FAULTS.items():
        n = verdicts(case)
        sampling = n["sampling fail"] if n["sampled"] else "not run"
        print(f"| {name} | {n['fail']} | {n['identity fail']} | {sampling} |", flush=True)
    print("\n| right update | pass | inconclusive | fail | needed jumps |\n" + "|---" * 5 + "|")
    for name, case in RIGHT.items():
        n = verdicts(case)
        print(
            f"| {name} | {n['pass']} | {n['inconclusive']} | {n['fail']} | {n['jumps']} |",
            flush=True,
        )
