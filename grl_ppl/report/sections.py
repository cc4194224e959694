"""Results in sentences and small tables, for the terminal and the page alike."""

import math
from collections.abc import Callable, Iterator, Sized
from dataclasses import dataclass, field
from itertools import groupby

from grl_ppl.errors import listing
from grl_ppl.report.data import Data

SURE = 0.9
"""Below this probability of being best, a recommendation is called uncertain."""
FEW_STATES = 16
MOST_ROWS = 1000
NOISE = 0.03
"""A lead in that probability which Monte Carlo error could explain."""


@dataclass(frozen=True)
class Section:
    """Plain text throughout: whoever shows it must escape it."""

    title: str
    sentences: list[str]
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)


def counted(number: float, noun: str) -> str:
    """`3 states`, `1 state`."""
    return f"{number:,.0f} {noun}{'' if number == 1 else 's'}"


def _chance(p: float) -> str:
    """Draws never show that something is certain."""
    return ">0.99" if p > 0.995 else "<0.01" if p < 0.005 else f"{p:.2f}"


def _figures(spread: float, *values: float) -> list[str]:
    """With the digits that a spread of this size leaves meaningful."""
    size = max(abs(value) for value in values)
    if spread <= 1e-9 * size or size == 0 or not 1e-4 < size < 1e9:
        return [f"{value:.4g}" if spread > 1e-3 * size else f"{value:.7g}" for value in values]
    digits = min(max(1 - math.floor(math.log10(spread)), 0), 9)
    return [f"{value:.{digits}f}" for value in values]


def _value(state: Data) -> str:
    low, high, mean = state["value_q05"], state["value_q95"], state["value"]
    centre = state["value_median"] if mean is None else mean
    shown = _figures((high - low) / 3, centre, low, high)
    interval = "" if shown[1] == shown[2] else f" ({shown[1]} to {shown[2]})"
    return f"{'median ' if mean is None else ''}{shown[0]}{interval}"


def _opening(data: Data) -> Section:
    problem = data["problem"]
    opinions = f"opinions in {counted(problem['opinions'], 'state')}"
    sentences = [
        f"{counted(problem['states'], 'state')}, "
        f"{counted(problem['unknown_rows'], 'unknown row')}, "
        f"{opinions if problem['opinions'] else 'no expert'}, "
        f"{counted(problem['transitions_seen'], 'transition')} seen."
    ]
    if problem["unused_columns"]:
        sentences.append(f"Columns of the log not used: {listing(problem['unused_columns'])}.")
    if update := data.get("update_check"):
        sentences += [
            check["message"] for check in (update["identity"], update["sampling"]) if check
        ]
        if not problem["transitions_seen"] and problem["unknown_rows"]:
            sentences.append("With no log the update changes nothing, so this says little of it.")
    for run, health in data["health"].items():
        if health["faults"]:
            name = run.replace("_", " ")
            sentences.append(f"Do not rely on the {name}: {'; '.join(health['faults'])}.")
        elif run == "posterior" and data["sampler"] == "direct":
            sentences.append(f"The posterior is conjugate: {health['draws']:,} independent draws.")
        elif run == "posterior":
            sentences.append(
                f"The posterior's chains are healthy: R-hat {health['r_hat']:.3f}, "
                f"{health['ess']:,.0f} effective draws, no divergence."
            )
    return Section(f"{problem['name']}: {data['verdict']}", sentences)


def _sureness(state: Data) -> float:
    return float(state["p_best"][state["action"]])


def _recommended(p_best: dict[str, float]) -> str:
    """Every action that is as likely to be best as the likeliest."""
    return " or ".join(a for a, p in p_best.items() if p >= max(p_best.values()) - 1e-9)


def _action(state: Data) -> str:
    tied = [a for a, p in state["p_best"].items() if p >= _sureness(state) - 1e-9]
    tied.remove(state["action"])
    return f"{state['action']} (tied: {listing(tied, 3)})" if tied else str(state["action"])


def _state_table(data: Data, states: list[Data]) -> tuple[list[str], list[list[str]]]:
    columns: dict[str, Callable[[Data], str]] = {"state": lambda s: s["state"]}
    if data["problem"]["actions"]:
        columns["action"] = _action
        columns["P(best)"] = lambda s: _chance(_sureness(s))
    if data["problem"]["opinions"]:
        columns["without expert"] = lambda s: _chance(s["p_best_without_expert"][s["action"]])
    columns["value (90% interval)"] = _value
    return list(columns), [[cell(state) for cell in columns.values()] for state in states]


def _decisions(data: Data, *, in_full: bool) -> Iterator[Section]:
    states = [state for state in data["states"] if not state["terminal"]]
    if data["problem"]["discount"] is None or not states:
        return
    title, sentences, which, chosen = "Values", [], "first", states[:FEW_STATES]
    runs = []
    if data["problem"]["actions"]:
        title, unsure = "What to do", sum(_sureness(state) < SURE for state in states)
        sentences.append(
            f"The best action is uncertain (below {SURE}) in {unsure} of {len(states)} states."
            if unsure
            else f"In every state, one action is best with probability {SURE} or more."
        )
        if len(states) > FEW_STATES:
            which, chosen = "least certain", sorted(states, key=_sureness)[:FEW_STATES]
            runs = [
                [*run] for _, run in groupby(states, lambda s: (s["action"], _sureness(s) < SURE))
            ]
    if any(state["value"] is None for state in states):
        sentences.append("Where a median is given, the value's mean may well be infinite.")
    if 0 < len(runs) <= FEW_STATES:
        spans = [" to ".join(dict.fromkeys([run[0]["state"], run[-1]["state"]])) for run in runs]
        rows = [
            [span, run[0]["action"], _chance(min(map(_sureness, run)))]
            for span, run in zip(spans, runs, strict=True)
        ]
        yield Section(title, sentences, ["states", "action", "least P(best)"], rows)
    else:
        yield Section(title, sentences + _shown(chosen, states, which), *_state_table(data, chosen))
    if in_full and len(states) > FEW_STATES:
        chosen = states[:MOST_ROWS]
        yield Section("Every state", _shown(chosen, states, "first"), *_state_table(data, chosen))


def _shown(rows: Sized, everything: list[Data], which: str) -> list[str]:
    cut = len(rows) < len(everything)
    return [
        f"The {which} {len(rows)} of {len(everything):,} are shown; the saved summary has all."
    ] * cut


def _shift(parameter: Data) -> float:
    moved = abs(parameter["mean"] - parameter.get("mean_without_expert", parameter["mean"]))
    return float(moved / parameter["sd_without_expert"]) if moved else 0.0


def _lead(p_best: dict[str, float], over: str) -> float:
    return max(p_best.values()) - p_best[over]


def _expert(data: Data, most: int) -> Iterator[Section]:
    if not data["problem"]["opinions"]:
        return
    states = [state for state in data["states"] if state["action"] is not None]
    turned = [
        state["state"]
        for state in states
        if _lead(state["p_best_without_expert"], state["action"]) > NOISE
    ]
    sentences = [
        f"The opinions change the recommended action in {listing(turned)}."
        if turned
        else "The opinions change no recommended action."
    ]
    noise = 4 / math.sqrt(data["health"]["posterior"]["ess"] or 1)
    if data["parameters"] and _shift(moved := max(data["parameters"], key=_shift)) > noise:
        before, after = _figures(moved["sd"], moved["mean_without_expert"], moved["mean"])
        sentences.append(
            f"They move {moved['label']} most, from {before} to {after} "
            f"({_shift(moved):.2f} standard deviations)."
        )
    total = data["expert_evidence"]
    versus = "better than" if total > 0.1 else "no better than"
    sentences.append(
        f"Judged by the prior and the log, the expert does {versus} chance: the evidence is "
        f"{total:+.2f}, and chance is 0."
    )
    if data["problem"]["coupling"] == "per_state" and data["parameters"]:
        pairs = zip(data["states"], data["temperature"], strict=True)
        if inert := [state["state"] for state, t in pairs if t is None and state["expert_action"]]:
            sentences.append(
                f"The opinions in {listing(inert)} say nothing about the transitions: no unknown "
                "row bears on the choice there."
            )
    conflicts = sorted((s for s in states if s["conflict"]), key=lambda s: s["expert_evidence"])
    for state in conflicts[:5]:
        sentences.append(
            f"Conflict in {state['state']}: the expert says {state['expert_action']}, but the "
            f"prior and the log favour {_recommended(state['p_best_without_expert'])}, and expect "
            f"the expert's choice to lose {state['expert_loss']:.3g}."
        )
    if len(conflicts) > 5:
        sentences.append(f"More conflicts: {listing([state['state'] for state in conflicts[5:]])}.")
    sentences += ["No conflicts."] * (not conflicts)
    advised = sorted((s for s in states if s["expert_action"]), key=lambda s: s["expert_evidence"])
    rows = [
        [
            s["state"],
            s["expert_action"],
            f"{s['expert_evidence']:+.2f}{' conflict' * s['conflict']}",
        ]
        for s in advised[:most]
    ]
    sentences += _shown(rows, advised, "weakest")
    yield Section("What the expert added", sentences, ["state", "expert says", "evidence"], rows)


def _transitions(data: Data, most: int) -> Iterator[Section]:
    parameters = data["parameters"]
    if not parameters:
        return
    chosen, which = parameters[:most], "first"
    if len(parameters) > most and any(map(_shift, parameters)):
        chosen, which = sorted(parameters, key=_shift, reverse=True)[: most // 2], "most moved"
    rows = [
        [
            entry["label"],
            f"{entry['count']:,.0f}",
            *_figures(entry["sd"], entry["mean"], entry["sd"]),
        ]
        for entry in chosen
    ]
    approximate = "states" not in data and not data["belief"]["exact"]
    title = "The belief's own moments" if approximate else "Transition probabilities"
    yield Section(title, _shown(rows, parameters, which), ["outcome", "seen", "mean", "sd"], rows)


_BELIEFS = {
    "refitted": "fitted after the log",
    "updated": "fitted before, then updated",
    "without_expert": "ignoring the expert",
}


def _drift(data: Data) -> Iterator[str]:
    if "drift" not in data:
        return
    error = data["drift"]["mean_error"]
    distance = (
        f"about {error:.2f} standard deviations" if error is not None else "too far to measure"
    )
    yield f"After the update its worst mean was {distance} from the exact posterior's."
    if data["refitted"]:
        yield "It was then fitted again, to all that it has seen."
    elif data["drift"]["drifted"]:
        yield "That is rough, and it was not fitted again."


def _belief(data: Data) -> Iterator[Section]:
    if not (belief := data.get("belief")):
        return
    if belief["exact"]:
        yield Section("The closed-form belief", ["It is the conjugate posterior, exactly."])
        return
    size = (
        f"It is a mixture ({belief['method']}) with {counted(belief['blocks'], 'block')} of up to "
        f"{counted(belief['most_components'], 'component')}."
    )
    if "fit_check" not in data:
        advice = "It approximates the posterior: grl check measures how well."
        yield Section("The closed-form belief", [size, *_drift(data), advice])
        return
    rows = [
        [
            _BELIEFS[name],
            fit["grade"],
            f"{fit['mean_error']:.2f} sd",
            f"{fit['sd_error']:.0%}",
            f"{fit['p_best_error']:.2f}",
        ]
        for name, fit in data["fit_check"].items()
        if name != "updated" or data["problem"]["transitions_seen"]
    ]
    header = ["belief", "grade", "mean", "sd", "P(best)"]
    yield Section("The closed-form belief", [size, "Its worst errors:"], header, rows)


def _sensitivity(data: Data, *, in_full: bool) -> Iterator[Section]:
    if not (variations := data.get("sensitivity")):
        return
    sentences = []
    for setting, group in groupby(variations, lambda variation: variation["setting"]):
        both = list(group)
        found = [
            f"{v['change']}, the effect was not computed"
            if v["mean_shift"] is None
            else f"{v['change']}, the action changes in {listing(v['changed'])}"
            for v in both
            if v["changed"] or v["mean_shift"] is None
        ]
        changes = " or ".join(variation["change"] for variation in both)
        result = "; ".join(found) or f"{changes}, no recommended action changes"
        sentences.append(f"With the {setting} {result}.")
    # Many opinions about one shared row each count as evidence, so the temperature matters there.
    crowded = data["problem"]["opinions"] > 1 and any("shared" in p for p in data["parameters"])
    rows = [
        [v["setting"], v["change"], f"{v['mean_shift']:.2f} sd", f"{v['p_best_shift']:.2f}"]
        for v in variations
        if v["mean_shift"] is not None and (in_full or (crowded and v["setting"] == "temperature"))
    ]
    header = ["setting", "change", "largest move of a mean", "of P(best)"]
    yield Section("Sensitivity", sentences, header, rows)


def _against_the_log(data: Data, *, in_full: bool) -> Iterator[Section]:
    if not data["problem"]["transitions_seen"] or "predictive_check" not in data:
        return
    pairs, markov, loo = data["predictive_check"], data["markov_check"], data["leave_one_out"]
    sentences = []
    if misfits := [pair["label"] for pair in pairs if pair["misfit"]]:
        sentences.append(
            f"The model does not predict the counts from {listing(misfits)}: a known or shared "
            "row is wrong there, or a prior is too sure."
        )
    elif pairs:
        sentences.append(f"The counts from all {len(pairs):,} rows seen are as the model predicts.")
    if not markov:
        sentences.append("Whether the previous state matters could not be tested on this log.")
    elif markov["dependent"]:
        sentences.append(
            f"Transitions depend on the previous state (p = {markov['p_value']:.3f}), most of all "
            f"from {markov['label']}. The states may leave out something that matters."
        )
    else:
        sentences.append(
            f"There is no sign that the previous state matters (p = {markov['p_value']:.2f})."
        )
    if loo and loo["transitions"]:
        gain, error = loo["with_expert"] - loo["without_expert"], loo["standard_error"]
        effect = "better" if gain > 0 else "worse"
        effect = effect if abs(gain) > max(2 * error, 2) else "about as well"
        sentences.append(
            f"Left out one at a time, transitions are predicted {effect} with the expert "
            f"({gain:+.2f} ± {error:.2f} in log probability)."
        )
    if loo and loo["unreliable"]:
        sentences.append(
            f"{counted(loo['unreliable'], 'transition')} could not be left out reliably."
        )
    rows = [[p["label"], f"{p['seen']:,.0f}", f"{p['p_value']:.2g}"] for p in pairs[:MOST_ROWS]]
    header = ["row", "seen", "predictive p-value"]
    yield Section("The model against the log", sentences, header, rows if in_full else [])


SUBJECTS = {
    "sampler": "the default sampler",
    "nuts": "NUTS",
    "update": "the closed-form update",
    "belief": "the fitted belief",
}


def _calibration(data: Data) -> Section:
    sentences = [
        f"{counted(data['replicates'], 'world')} drawn from the prior, each with "
        f"{counted(data['observations'], 'observation')} of every row. Right inference ranks a "
        "world uniformly among its posterior draws."
    ]
    if data["prior_draws"] == "nuts":
        sentences.append(
            "The worlds come from NUTS, as exact draws by rejection were out of reach."
        )
    rows = []
    for subject, result in data["calibration"].items():
        name, verdict, worst = SUBJECTS[subject], result["verdict"], result["worst"]
        if subject == "belief" and verdict == "fail":
            verdict = "rough"
            sentences.append("The fitted belief is an approximation, so it does not fail the run.")
        if verdict == "inconclusive":
            sentences.append(f"The draws of {name} stayed too correlated to be ranked.")
        name += f" ({result['sampler']})" * (subject == "sampler")
        rows.append(
            [
                name,
                verdict,
                worst,
                f"{result['p_values'][worst] or 0:.1g}",
                f"{result['limit']:.1g}",
            ]
        )
    header = ["calibration of", "verdict", "least uniform", "p-value", "limit"]
    return Section(f"{data['name']}: {data['verdict']}", sentences, header, rows)


def _saved(data: Data) -> Iterator[Section]:
    if "saved" in data:
        where = data["saved"]
        yield Section(f"Saved in {where}" if where else "Nothing was saved: --out does that.", [])


def sections(data: Data, *, in_full: bool = False) -> list[Section]:
    """The parts that `data` has, short enough to read in a minute unless `in_full`."""
    if "calibration" in data:
        return [_calibration(data), *_saved(data)]
    opinions, parameters = (MOST_ROWS, MOST_ROWS) if in_full else (4, 10)
    posterior = (
        [*_decisions(data, in_full=in_full), *_expert(data, opinions)] if "states" in data else []
    )
    return [
        _opening(data),
        *posterior,
        *_transitions(data, parameters),
        *_belief(data),
        *_against_the_log(data, in_full=in_full),
        *_sensitivity(data, in_full=in_full),
        *_saved(data),
    ]
