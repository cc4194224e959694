"""Everything that `check` finds out, before it is put into words."""

from dataclasses import dataclass

from grl_ppl.arrays import generator
from grl_ppl.beliefs.belief import Belief
from grl_ppl.beliefs.fitting.fit import FitMethod, fit_with_health
from grl_ppl.checks.conflicts import Answer, Conflict, answers, find_conflicts, plain_draws
from grl_ppl.checks.expert import ExpertEvidence, weigh_expert
from grl_ppl.checks.fit import ESS_TO_GRADE, Fit, Yardstick
from grl_ppl.checks.leave_one_out import LeaveOneOut, compare_predictions
from grl_ppl.checks.markov import MarkovTest, check_markov
from grl_ppl.checks.predictive import PairFit, check_pairs
from grl_ppl.checks.rationality import Rationality, rationality
from grl_ppl.checks.sensitivity import Variation, vary
from grl_ppl.checks.update import check_update
from grl_ppl.model.counts import Counts, as_counts
from grl_ppl.sampling.draws import Draws, draw_until_healthy
from grl_ppl.sampling.health import LEAST_ESS, Health
from grl_ppl.sampling.samplers import Method
from grl_ppl.validation.validate import Validation
from grl_ppl.validation.verdict import Verdict, worst


@dataclass(frozen=True)
class Inference:
    """The exact posterior, beside the one that ignores the expert."""

    draws: Draws
    without_expert: Draws
    expert: ExpertEvidence | None
    """None for a problem with nothing to decide."""
    seed: int
    conflicts: list[Conflict]
    answers: list[tuple[Answer, Answer | None]]
    """With and without each conflict."""
    rationality: Rationality | None


def infer(
    counts: Counts,
    seed: int,
    *,
    draws: int,
    chains: int = 4,
    ess: float = LEAST_ESS,
    method: Method = "auto",
) -> Inference:
    """Sample until the chains are healthy, and weigh the expert's opinions."""
    rng = generator(seed, "sample")
    exact = draw_until_healthy(counts, rng, draws=draws, chains=chains, ess=ess, method=method)
    plain = exact if counts.problem.is_conjugate else plain_draws(counts, seed)
    expert = weigh_expert(plain) if exact.coupling else None
    conflicts = find_conflicts(plain, expert)
    both_ways = answers(exact, conflicts, seed)
    return Inference(exact, plain, expert, seed, conflicts, both_ways, rationality(exact))


@dataclass(frozen=True)
class Findings:
    """The posterior, two beliefs, and the checks of all three."""

    inference: Inference
    refitted: Belief
    """Fitted after the log."""
    updated: Belief
    """Fitted before the log, then updated in closed form."""
    update_check: Validation
    fits: dict[str, Fit]
    health: dict[str, Health]
    """Of every run of chains but the referee's."""
    variations: list[Variation]
    pairs: list[PairFit]
    markov: MarkovTest | None
    leave_one_out: LeaveOneOut | None

    @property
    def verdict(self) -> Verdict:
        """The update check's, unless some chains were not healthy."""
        sick = any(health.faults for health in self.health.values())
        return worst(self.update_check.verdict, "inconclusive" if sick else "pass")


def investigate(counts: Counts, method: FitMethod, seed: int) -> Findings:
    """Run every check."""
    before, before_health = fit_with_health(as_counts(counts.problem, None), method, seed)
    refitted, health = fit_with_health(counts, method, seed) if counts.total else (before, None)
    inference = infer(counts, seed, draws=2500, ess=ESS_TO_GRADE)
    updated = before.update(counts)
    yardstick, rng = Yardstick(inference.draws), generator(seed, "checks")
    fits = {"refitted": yardstick.measure(refitted, rng)}
    fits["updated"] = yardstick.measure(updated, rng) if counts.total else fits["refitted"]
    fits["without_expert"] = yardstick.measure(Belief.conjugate(counts), rng)
    runs = {"posterior": inference.draws.health, "first_fit": before_health, "refit": health}
    return Findings(
        inference,
        refitted,
        updated,
        check_update(before, counts, seed),
        fits,
        {name: health for name, health in runs.items() if health},
        vary(inference.draws, rng),
        check_pairs(inference.draws, rng),
        check_markov(counts, rng),
        compare_predictions(inference.draws),
    )
