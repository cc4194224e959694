"""How close the `em` belief is to the exact posterior, over several seeds.

Run: uv run python -m inference.fit_quality
"""

from collections import Counter

import grl_ppl as grl

SEEDS = range(5)


def chain_with_right_expert() -> grl.Problem:
    """Chain under a flat prior, with an expert who is right in every state."""
    opinions = {state: {"best": "a", "confidence": 0.95} for state in range(5)}
    return grl.load_problem("chain").with_expert(opinions)


def main() -> None:
    """Print a Markdown table of the grades and the worst errors."""
    cases = {}
    for name in "two_state", "two_state_less_consistent", "two_state_inconsistent":
        problem = grl.load_problem(name)
        cases |= {name: (problem, problem.counts), f"{name}, no log": (problem, None)}
    cases["chain, right expert"] = chain_with_right_expert(), None
    lake = grl.load_problem("frozen_lake")
    cases["frozen_lake"] = lake, lake.counts
    print("| problem | belief | grades | mean (sd) | sd | P(best) |\n" + "|---" * 6 + "|")
    for name, (problem, counts) in cases.items():
        checks = [grl.check(problem, counts, seed).to_dict()["fit_check"] for seed in SEEDS]
        for belief in "refitted", "without_expert":
            fits = [check[belief] for check in checks]
            grades = ", ".join(f"{n} {g}" for g, n in Counter(f["grade"] for f in fits).items())
            mean, sd, best = (
                max(fit[f"{of}_error"] for fit in fits) for of in ("mean", "sd", "p_best")
            )
            print(
                f"| {name} | {belief} | {grades} | {mean:.2f} | {sd:.0%} | {best:.2f} |", flush=True
            )


if __name__ == "__main__":
    main()
