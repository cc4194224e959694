"""An evaluation and a plan as plain data: what `--json` prints, and the words are made from."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from grl_ppl.arrays import Floats
from grl_ppl.decisions.approximation import approximate
from grl_ppl.decisions.criteria import Criterion
from grl_ppl.decisions.evaluation import Judge, Trial, Uncertain
from grl_ppl.decisions.planning import Choice
from grl_ppl.decisions.policies import offered
from grl_ppl.decisions.posterior import health_of
from grl_ppl.model.caveats import caveats
from grl_ppl.model.problem import Problem
from grl_ppl.report.data import Data, about_log


class Rival(NamedTuple):
    """A policy to compare with."""

    trial: Trial | None
    """None if it never ends, and so has no value."""
    gaps: int
    """The states with a choice that it said nothing of."""


def _summary(number: Uncertain, tail: float | None = None) -> Data:
    levels = {"q05": 0.05, "median": 0.5, "q95": 0.95} | ({"tail": tail} if tail else {})
    moments = dict(zip(("mean", "sd", "mean_se"), number.moments, strict=True))
    return moments | {name: number.quantile(level) for name, level in levels.items()}


def _by_name(problem: Problem, policy: Floats) -> Data:
    return {
        problem.states[s]: {problem.actions[a]: policy[s, a] for a in np.flatnonzero(actions)}
        for s, actions in enumerate(offered(problem))
        if actions.any()
    }


def _comparison(judge: Judge, trial: Trial, rival: Rival, tail: float) -> Data | None:
    if rival.trial is None:
        return None
    lead = judge.lead(trial, rival.trial)
    return {
        "value": _summary(rival.trial.value, tail),
        "lead": _summary(lead),
        "p_better": lead.above_zero,
        "p_equal": lead.at_zero,
        "gaps": rival.gaps,
    }


def evaluation_data(
    judge: Judge,
    trial: Trial,
    rivals: dict[str, Rival],
    thin: pd.DataFrame,
    tail: float,
) -> Data:
    """What is said of any policy."""
    draws, regret, health = judge.draws, judge.regret(trial), health_of(judge.draws)
    approximation = approximate(draws, judge.chains, trial.policy)
    return {
        "name": draws.problem.name,
        "verdict": "inconclusive" if health.faults and not judge.normal else "pass",
        "policy": _by_name(draws.problem, trial.policy),
        "value": _summary(trial.value, tail),
        "value_notes": caveats(draws.problem),
        "tail": tail,
        "closed_form": judge.normal is not None,
        "regret": _summary(regret) | {"p_optimal": regret.at_zero},
        "approximation": approximation and approximation._asdict(),
        "comparisons": {
            name: _comparison(judge, trial, rival, tail) for name, rival in rivals.items()
        },
        "little_data": thin.to_dict("records"),
        **about_log(draws.counts),
        "sampler": draws.sampler,
        "draws": len(judge.worlds),
        "health": health.to_dict(),
    }


def criterion_data(criterion: Criterion, choice: Choice, value: Uncertain) -> Data:
    """The criterion on the draws that chose the policy, and on those that judge it."""
    measure = criterion.measure
    score = measure and value.measure(measure)
    return {
        "name": criterion.name,
        **criterion.options,
        "score": value.quantile(criterion.tail) if criterion.name == "percentile" else score,
        "score_when_chosen": choice.promise,
        "optimality_gap": choice.gap,
        "share_kept": choice.share,
    }
