"""The parts of the summary of a posterior or a belief, in order."""

from grl_ppl.checks.summary.check_words import (
    about_belief,
    about_sensitivity,
    about_the_log,
)
from grl_ppl.checks.summary.knowledge_words import (
    about_asking,
    about_choices,
    about_conflicts,
    about_rewards,
    about_sites,
    about_statements,
    also_known,
)
from grl_ppl.checks.summary.posterior_words import about_decisions, about_expert, about_transitions
from grl_ppl.report.data import Data
from grl_ppl.report.phrases import MOST_ROWS, Section, counted, unread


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


def summary(data: Data, *, in_full: bool = False) -> list[Section]:
    """Of a posterior, a belief or both; short enough to read in a minute unless `in_full`."""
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
        *about_sites(data, parameters),
        *about_rewards(data, parameters),
        *about_transitions(data, parameters),
        *about_belief(data),
        *about_the_log(data, in_full=in_full),
        *about_sensitivity(data, in_full=in_full),
    ]
