"""What a summary says about the checks."""

from collections.abc import Iterator
from itertools import groupby

from grl_ppl.errors import listing
from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section, counted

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


def about_belief(data: Data) -> Iterator[Section]:
    """How good the closed form is."""
    if not (belief := data.get("belief")):
        return
    if belief["exact"]:
        yield Section("The closed-form belief", ["It is the conjugate posterior, exactly."])
        return
    size = (
        f"It is a mixture ({belief['method']}) with {counted(belief['blocks'], 'block')} of up to "
        f"{counted(belief['most_components'], 'component')}."
    )
    if not belief["blocks"]:
        size = "It has the rewards' conjugate form, with the posterior's moments at its fit."
    if belief["reduced"]:
        size += " Ambiguous transitions split it into too many, so those were fitted again."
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
    grade = data["fit_check"]["refitted"]["grade"]
    flag = grade * (grade != "close")
    yield Section("The closed-form belief", [size, "Its worst errors:"], header, rows, flag)


def about_sensitivity(data: Data, *, in_full: bool) -> Iterator[Section]:
    """What other settings would change."""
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
        result = "; ".join(found) or f"{changes}, no recommended action clearly changes"
        sentences.append(f"With the {setting} {result}.")
    # Many opinions about one shared row each count as evidence, so the temperature matters there.
    crowded = data["problem"]["opinions"] > 1 and any("shared" in p for p in data["parameters"])
    rows = [
        [v["setting"], v["change"], f"{v['mean_shift']:.2f} sd", f"{v['p_best_shift']:.2f}"]
        for v in variations
        if v["mean_shift"] is not None and (in_full or (crowded and v["setting"] == "temperature"))
    ]
    header = ["setting", "change", "largest move of a mean", "of P(best)"]
    changed = {state for variation in variations for state in variation["changed"]}
    flag = f"the action changes in {counted(len(changed), 'state')}" * bool(changed)
    yield Section("Sensitivity", sentences, header, rows, flag)


SUBJECTS = {
    "sampler": "the default sampler",
    "nuts": "NUTS",
    "update": "the closed-form update",
    "belief": "the fitted belief",
}


def about_calibration(data: Data) -> Section:
    """The verdict of each subject."""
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
        if subject == "belief" and verdict == "fail" and len(data["calibration"]) > 1:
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
