"""Calibration passes the exact posterior, and fails a model that leaves out Z(θ).

Run: uv run python -m inference.calibration
"""

from dataclasses import dataclass, replace

import jax
import numpy as np

import grl_ppl as grl
from grl_ppl.checks.calibration import Ranks, exact_replicates, rank_sampler
from grl_ppl.model.factors.boltzmann import Boltzmann
from grl_ppl.model.joint import Model

SEEDS = range(5)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class WithoutNormaliser(Boltzmann):
    """The planted fault: exp(-L / t) in place of exp(-L / t) / Z(θ)."""

    def log_conditional(self, theta, pi):
        """Not a density in π."""
        return -self.losses(theta, pi[None])[0] / self.temperature


def worst_case_ranks(seed: int, *, normalised: bool) -> Ranks:
    """`two_state` at the default temperature: simulated with Z, and inferred with or without."""
    problem = grl.load_problem("two_state").with_expert(coupling="worst_case")
    with jax.enable_x64():
        replicates, _ = exact_replicates(problem, replicates=500, observations=5, seed=seed)
        model = Model.of(replicates.logs[0])
        if not normalised:
            transitions, coupling = model.factors
            model = replace(model, factors=(transitions, WithoutNormaliser(**vars(coupling))))
        return rank_sampler(replicates, model, "auto", seed)


def line(name: str, runs: list[Ranks]) -> str:
    """A line of the table."""
    least = [ranks.p_values.min() for ranks in runs]
    counts = [sum(ranks.verdict == verdict for ranks in runs) for verdict in ("pass", "fail")]
    return f"| {name} | {counts[0]} | {counts[1]} | {np.min(least):.1g} to {np.max(least):.1g} |"


if __name__ == "__main__":
    print("| inference | pass | fail | least p-value |\n" + "|---" * 4 + "|")
    runs = [grl.calibrate(grl.load_problem("two_state"), seed=seed).results for seed in SEEDS]
    for subject in zip(*runs, strict=True):
        print(line(f"`per_state`, {subject[0].subject}", list(subject)), flush=True)
    for name, normalised in ("with", True), ("without", False):
        found = [worst_case_ranks(seed, normalised=normalised) for seed in SEEDS]
        print(line(f"`worst_case`, {name} Z(θ)", found), flush=True)
