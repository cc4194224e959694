"""The posterior, the belief and their checks, as plain data."""

from dataclasses import asdict

import numpy as np
from scipy import special

from grl_ppl.arrays import Floats
from grl_ppl.beliefs.belief import Belief
from grl_ppl.beliefs.joint import JointBelief
from grl_ppl.checks.findings import Findings, Inference
from grl_ppl.checks.summary.knowledge_data import about_knowledge, belief_rewards, knowledge_data
from grl_ppl.mdp.undiscounted import repeats_rewards
from grl_ppl.model.caveats import caveats
from grl_ppl.model.counts import Counts
from grl_ppl.model.factors.own import own_code
from grl_ppl.model.problem import Problem
from grl_ppl.model.registry import is_conjugate
from grl_ppl.report.data import Data, about_log, plain
from grl_ppl.sampling.draws import Draws, pooled
from grl_ppl.sampling.health import Health
from grl_ppl.sampling.importance import has_unreliable_mean
from grl_ppl.sampling.tree import temperature_of


def _parameters(problem: Problem, **columns: Floats) -> list[Data]:
    own, shared = ("state", "action", "next_state"), ("shared", "outcome")
    return [
        {key: names[key] for key in (own if names["shared"] is None else shared)}
        | {"label": problem.parameters.index[i]}
        | {name: column[i] for name, column in columns.items()}
        for i, names in enumerate(problem.parameters.to_dict("records"))
    ]


def _posterior_parameters(inference: Inference) -> list[Data]:
    draws = inference.draws
    problem, belief = draws.problem, Belief.conjugate(draws.counts)
    conjugate = belief.mixture
    if is_conjugate(problem) and belief.ambiguous is None:
        alpha = conjugate.concentration[0]
        others = problem.rows.others(alpha)
        mean, sd = conjugate.mean(), conjugate.std()
        low, high = (special.betaincinv(alpha, others, level) for level in (0.05, 0.95))
    else:
        theta = pooled(draws.theta)
        exact = conjugate.mean(), conjugate.std()
        mean, sd = exact if belief.exact else draws.moments
        low, high = np.quantile(theta, [0.05, 0.95], axis=0)
    closed = not own_code(problem)
    plain_mean, plain_sd = (
        (conjugate.mean(), conjugate.std()) if closed else inference.without_expert.moments
    )
    return _parameters(
        problem,
        count=draws.counts.by_parameter,
        mean=mean,
        sd=sd,
        q05=low,
        q95=high,
        mean_without_expert=plain_mean,
        sd_without_expert=plain_sd,
    )


def _own_sites(draws: Draws) -> list[Data]:
    found = []
    for name, site in draws.own_sites.items():
        values = pooled(site).astype(float)
        with np.errstate(invalid="ignore"):  # A recorded value may be infinite.
            figures = values.mean(0), values.std(0), *np.quantile(values, [0.05, 0.95], axis=0)
        for at in np.ndindex(values.shape[1:]):
            entry = dict(
                zip(("mean", "sd", "q05", "q95"), (each[at] for each in figures), strict=True)
            )
            found.append({"name": f"{name}{list(at) or ''}"} | entry)
    return found


def _states(inference: Inference) -> list[Data]:
    draws, expert = inference.draws, inference.expert
    problem = draws.problem
    states: list[Data] = [
        {"state": name, "terminal": terminal, "trap": trap, "value": None, "action": None}
        | {"p_best": {}, "expert_evidence": 0.0, "expert_action": None, "conflict": False}
        for name, terminal, trap in zip(
            problem.states, problem.terminal, problem.traps, strict=True
        )
    ]
    if problem.discount is not None:
        values = pooled(draws.optimum.value)
        unbounded = problem.discount == 1 and (
            problem.unknown_rewards or repeats_rewards(problem.mdp)
        )
        quantiles = np.quantile(values, [0.05, 0.5, 0.95], axis=0)
        for entry, value, (low, median, high) in zip(states, values.T, quantiles.T, strict=True):
            # Without a discount, a process that may almost never end has no finite mean value.
            wild = unbounded and has_unreliable_mean(value)
            entry["value"] = None if wild else value.mean()
            entry |= {"value_q05": low, "value_median": median, "value_q95": high}
            if entry["trap"]:
                entry |= {key: -np.inf for key in entry if key.startswith("value")}
    if expert is None:
        return states

    def by_action(state: int, values: Floats) -> Data:
        return {
            problem.actions[a]: values[state, a] for a in np.flatnonzero(problem.permitted[state])
        }

    p_best = draws.best.mean((0, 1))
    q = np.where(problem.trapping, -np.inf, draws.optimum.q.mean((0, 1)))
    p_plain = inference.without_expert.best.mean((0, 1))
    for s in np.flatnonzero(problem.available.any(1)).tolist():
        favourites = [problem.actions[a] for a in np.flatnonzero(expert.favourite[s])]
        # At discount 1, waiting for ever ties with going ahead, but only one of them is a plan.
        planned = np.bincount(draws.optimum.policy[..., s].ravel() + 1, minlength=q.shape[1] + 1)
        likeliest = p_best[s] >= p_best[s].max() - 1e-9
        states[s] |= {
            "action": problem.actions[np.where(likeliest, planned[1:], -1).argmax()],
            "p_best": by_action(s, p_best),
            "p_best_without_expert": by_action(s, p_plain),
            "q": by_action(s, q) if states[s]["value"] is not None else {},
            "expert_action": " or ".join(favourites) or None,
            "expert_evidence": expert.evidence[s],
            "expert_loss": expert.loss[s],
            "conflict": expert.conflict[s],
        }
    return states


def about_problem(counts: Counts) -> Data:
    """Its size, and its log's."""
    problem = counts.problem
    return (
        {
            "name": problem.name,
            "states": len(problem.states),
            "actions": len(problem.actions),
            "unknown_rows": problem.rows.count,
            "opinions": problem.advised.sum(),
            "discount": problem.discount,
            "coupling": problem.coupling,
        }
        | about_log(counts)
        | about_knowledge(counts)
    )


def inference_data(inference: Inference) -> Data:
    """The figures of the exact posterior."""
    draws = inference.draws
    data = {
        "verdict": "inconclusive" if draws.health.faults else "pass",
        "problem": about_problem(draws.counts),
        "seed": inference.seed,
        "temperature": temperature_of(draws.counts),
        "sampler": draws.sampler,
        "health": {"posterior": draws.health.to_dict()},
        "sites": _own_sites(draws),
        "parameters": _posterior_parameters(inference),
        "states": _states(inference),
        "value_notes": caveats(draws.problem),
        "expert_evidence": inference.expert.evidence.sum() if inference.expert else 0.0,
    }
    return dict(plain(data | knowledge_data(inference)))


def _mixture(belief: Belief) -> Data:
    data: Data = {
        "method": belief.method,
        "exact": belief.exact,
        "reduced": belief.reduced,
        "blocks": belief.mixture.blocks.count,
        "most_components": belief.mixture.components.max(initial=1),
        "transitions_since_fit": belief.since_fit,
        "details": dict(belief.details),
    }
    if isinstance(belief, JointBelief):
        data["policy"] = belief.policy().to_series().unstack().to_dict("index")
    return data


def belief_data(belief: Belief, health: Health | None = None) -> Data:
    """A belief's own moments, which are the posterior's only where `belief.exact` says so."""
    mixture = belief.mixture
    columns = {"count": belief.counts.by_parameter, "mean": mixture.mean(), "sd": mixture.std()}
    data = {
        "verdict": "inconclusive" if health and health.faults else "pass",
        "problem": about_problem(belief.counts),
        "belief": _mixture(belief),
        "health": {"fit": health.to_dict()} if health else {},
        "parameters": _parameters(belief.problem, **columns),
        "rewards": belief_rewards(belief.problem, belief.rewards),
    }
    return dict(plain(data))


def _with_pair(problem: Problem, entry: Data) -> Data:
    """The numbers of a state and an action as names."""
    state, action = entry["state"], entry["action"]
    names = {"state": problem.states[state], "action": (problem.actions or [None])[action]}
    return entry | names | {"label": problem.describe(state, action)}


def findings_data(findings: Findings) -> Data:
    """The figures of the exact posterior and of every check."""
    update, problem = findings.update_check, findings.refitted.problem
    checks = {
        "verdict": findings.verdict,
        "health": {name: health.to_dict() for name, health in findings.health.items()},
        "belief": _mixture(findings.refitted),
        "update_check": update.details,
        "fit_check": {name: asdict(fit) for name, fit in findings.fits.items()},
        "sensitivity": [
            asdict(variation) | {"changed": [problem.states[s] for s in variation.changed]}
            for variation in findings.variations
        ],
        "predictive_check": [_with_pair(problem, asdict(pair)) for pair in findings.pairs],
        "markov_check": findings.markov and _with_pair(problem, asdict(findings.markov)),
        "leave_one_out": findings.leave_one_out and asdict(findings.leave_one_out),
    }
    return inference_data(findings.inference) | dict(plain(checks))
