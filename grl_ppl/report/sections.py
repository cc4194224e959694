"""Results in sentences and small tables, for the terminal and the page alike."""

from collections.abc import Iterator
from shlex import quote

from grl_ppl.report.check_words import (
    about_belief,
    about_calibration,
    about_sensitivity,
    about_the_log,
)
from grl_ppl.report.data import Data
from grl_ppl.report.decision_words import about_decision
from grl_ppl.report.knowledge_words import (
    about_asking,
    about_choices,
    about_conflicts,
    about_rewards,
    about_statements,
    also_known,
)
from grl_ppl.report.phrases import MOST_ROWS, Section, counted, unread
from grl_ppl.report.posterior_words import about_decisions, about_expert, about_transitions
from grl_ppl.report.run_words import about_runs


def _opening(data: Data) -> Section:
    problem = data["problem"]
    opinions = f"opinions in {counted(problem['opinions'], 'state')}"
    none = "no opinions" if problem["statements"] or problem["choices"] else "no expert"
    sentences = [
        f"{counted(problem['states'], 'state')}, "
        f"{counted(problem['unknown_rows'], 'unknown row')}, "
        f"{opinions if problem['opinions'] else none}, "
        f"{counted(problem['transitions_seen'], 'transition')} seen.",
        *also_known(problem),
        *unread(problem),
        *data.get("value_notes", ()),
    ]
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
            form = "needs no chains" if problem["tilted"] else "is conjugate"
            sentences.append(f"The posterior {form}: {health['draws']:,} independent draws.")
        elif run == "posterior":
            sentences.append(
                f"The posterior's chains are healthy: R-hat {health['r_hat']:.3f}, "
                f"{health['ess']:,.0f} effective draws, no divergence."
            )
    return Section(f"{problem['name']}: {data['verdict']}", sentences)


def _starter(data: Data) -> Section:
    problem, path = data["problem"], data["starter"]
    sentences = [
        f"{counted(problem['states'], 'state')}, {counted(problem['actions'], 'action')}, "
        f"{counted(problem['transitions_seen'], 'transition')} seen.",
        *unread(problem),
        *["If an unused column holds the actions, start again with --column action=NAME."]
        * bool(problem["unused_columns"] and not problem["actions"]),
        f"Add what you know to it, then run: grl check {quote(path)}"
        + " --log LOG" * data["needs_log"],
    ]
    return Section(f"Wrote {path}", sentences)


def _saved(data: Data) -> Iterator[Section]:
    if "saved" in data:
        where = data["saved"]
        yield Section(f"Saved in {where}" if where else "Nothing was saved: --out does that.", [])


def sections(data: Data, *, in_full: bool = False) -> list[Section]:
    """The parts that `data` has, short enough to read in a minute unless `in_full`."""
    if "starter" in data:
        return [_starter(data)]
    if "calibration" in data:
        return [about_calibration(data), *_saved(data)]
    if "regret" in data:
        return [*about_decision(data, in_full=in_full), *_saved(data)]
    if "agents" in data:
        return [about_runs(data), *_saved(data)]
    opinions, parameters = (MOST_ROWS, MOST_ROWS) if in_full else (4, 10)
    posterior = (
        [*about_decisions(data, in_full=in_full), *about_expert(data, opinions)]
        if "states" in data
        else []
    )
    return [
        _opening(data),
        *posterior,
        *about_statements(data, parameters),
        *about_conflicts(data, opinions),
        *about_choices(data),
        *about_asking(data, in_full=in_full),
        *about_rewards(data, parameters),
        *about_transitions(data, parameters),
        *about_belief(data),
        *about_the_log(data, in_full=in_full),
        *about_sensitivity(data, in_full=in_full),
        *_saved(data),
    ]
