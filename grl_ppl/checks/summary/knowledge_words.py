"""What a summary says about unknown rewards, statements, conflicts, choices and questions."""

from collections.abc import Iterator

from grl_ppl.errors import listing
from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section, brief, chance, counted, part_shown, rounded, saved_in

_HABITS = (
    "If the chooser may have rewards of their own, such as caution, give `choices` some `habits`."
)


def also_known(problem: Data) -> Iterator[str]:
    """Sentences for the opening."""
    nouns = {
        "unknown_rewards": "unknown reward parameter",
        "rewards_seen": "logged reward",
        "statements": "statement",
        "choices": "recorded choice",
    }
    if parts := [counted(problem[key], noun) for key, noun in nouns.items() if problem.get(key)]:
        yield f"Also {', '.join(parts)}."
    if code := problem.get("own_code"):
        yield f"It has your own {listing(code)}."
    if seen := problem.get("ambiguous_seen"):
        yield (
            f"Several outcomes explain {seen:,.0f} of the transitions. They are in the posterior, "
            "but in no outcome's count."
        )
    if dropped := problem.get("dropped"):
        yield f"Dropped as conflicts: {listing([f'“{text}”' for text in dropped])}."


def about_rewards(data: Data, most: int) -> Iterator[Section]:
    """The moments of the unknown rewards."""
    if not (rewards := data.get("rewards")):
        return
    keys = [key for key in ("mean", "sd", "q05", "q95") if key in rewards[0]]
    rows = [[r["name"], *rounded(r["sd"], *(r[key] for key in keys))] for r in rewards[:most]]
    noun = "costs" if data["problem"]["rewards_are_costs"] else "rewards"
    approximate = "states" not in data and data["problem"]["tilted"]
    title = f"The belief's own unknown {noun}" if approximate else f"Unknown {noun}"
    header = ["name", "mean", "sd", "5%", "95%"][: 1 + len(keys)]
    cut = part_shown(rows, rewards, "first", saved_in(data, "rewards.csv"))
    yield Section(title, cut, header, rows)


def about_sites(data: Data, most: int) -> Iterator[Section]:
    """The moments of the sites in the user's own code."""
    if sites := data.get("sites"):
        keys = "mean", "sd", "q05", "q95"
        finite = [each for each in sites if each["sd"] is not None]
        rows = [[s["name"], *rounded(s["sd"], *(s[key] for key in keys))] for s in finite[:most]]
        cut = part_shown(rows, sites, "first", "summary.json")
        yield Section("Your own sites", cut, ["name", "mean", "sd", "5%", "95%"], rows)


def about_statements(data: Data, most: int) -> Iterator[Section]:
    """How each one fares."""
    if not (statements := data.get("statements")):
        return
    rules = [each["text"] for each in statements if each["confidence"] == 1]
    claims = sorted((s for s in statements if s["confidence"] < 1), key=lambda s: s["evidence"])
    rows = [
        [
            each["text"],
            chance(each["probability_without_expert"]),
            chance(each["probability"]),
            f"{each['evidence']:+.2f}{' conflict' * each['conflict']}",
        ]
        for each in claims[:most]
    ]
    sentences = [f"Every figure obeys: {listing(rules)}."] * bool(rules)
    header = ["statement", "P(holds) by the prior and log", "in the end", "evidence"]
    sentences += part_shown(rows, claims, "weakest", "summary.json")
    yield Section("Statements", sentences, header, rows)


def _answer(answer: Data | None) -> str:
    if answer is None:
        return "not computed"
    if "action" not in answer:
        return ", ".join(f"{measure} {size:.3g}" for measure, size in answer.items())
    return f"{answer['action']} ({chance(answer['p_best'][answer['action']])})"


def about_conflicts(data: Data, most: int) -> Iterator[Section]:
    """The answer with and without each one."""
    if not (conflicts := data.get("conflicts")):
        return
    rows = [
        [c["text"], _answer(c["with"]), _answer(c["without"]), listing(c["changed"] or [], 3)]
        for c in conflicts[:most]
    ]
    sentences = [
        "The prior and the log contradict these. To leave them out, add --drop-conflicts, or use "
        "grl.without_conflicts in Python.",
        *[_HABITS] * any(each["kind"] == "choices" for each in conflicts),
        *part_shown(rows, conflicts, "worst", "summary.json"),
    ]
    header = ["conflict", "with it", "without it", "action changes in"]
    width = 3 + any(row[3] for row in rows)
    rows, flag = [row[:width] for row in rows], f"{len(conflicts):,} found"
    yield Section("Conflicts", sentences, header[:width], rows, flag)


def about_choices(data: Data) -> Iterator[Section]:
    """How rational the expert looks."""
    if not (choices := data.get("choices")) or choices["explained"] is None:
        return
    scale, explained = choices["scale"], choices["explained"]
    low, median, high = (brief(scale[key], 3) for key in ("q05", "median", "q95"))
    look = (
        "close to rational"
        if explained > 0.7
        else "noisy"
        if explained > 0.1
        else "close to random"
    )
    share = f"{explained:.0%}" if explained > 0 else "none"
    sentences = [
        f"The expert looks {look}: the model explains {share} of the uncertainty of "
        f"random choice. About {choices['best_share']:.0%} of the choices took a best action, "
        f"where chance would give {choices['best_share_by_chance']:.0%}.",
        f"The scale is about {median} ({low} to {high})."
        if scale["inferred"]
        else f"The scale is given as {median}.",
    ]
    sentences[1] += " An action that is worse by that much is chosen 2.7 times less often."
    for habit in choices["habits"]:
        mean, sd = rounded(habit["sd"], habit["mean"], habit["sd"])
        sentences.append(f"To the chooser alone, the habit {habit['name']} is worth {mean} ± {sd}.")
    yield Section("How rational the expert looks", sentences)


def about_asking(data: Data, *, in_full: bool) -> Iterator[Section]:
    """Where an answer would save most."""
    values = [abs(state.get("value_median") or 0) for state in data.get("states", ())]
    ask = [each for each in data.get("ask", ()) if each["risk"] > 1e-9 * max(values)]
    title, opening = "What to ask next", "Knowing the best action would save most, for each visit,"
    rows = [[each["state"], brief(each["risk"])] for each in ask[:10]]
    if in_full and len(rows) > 3:
        yield Section(title, [f"{opening} in these states."], ["state", "saving"], rows)
    elif rows:
        yield Section(title, [f"{opening} in {', '.join(f'{s} ({r})' for s, r in rows[:3])}."])
