"""A comparison of agents, in words."""

from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section, counted, rounded, unread

_REGRETS = {
    "reward_lost": "Regret is the reward of the world's optimal policy, with the same luck, less "
    "the agent's.",
    "value_lost": "Regret is the value that the agent's actions gave up, V* - Q*, summed. Compare "
    "agents by it: total reward also depends on how long their episodes last.",
}


def _with_error(estimate: Data) -> str:
    if estimate["se"] is None:
        return f"{estimate['mean']:.6g}"
    if estimate["se"] <= 1e-9 * abs(estimate["mean"]):
        return f"{estimate['mean']:.6g} ± 0"
    return " ± ".join(rounded(estimate["se"], estimate["mean"], estimate["se"]))


def about_runs(data: Data) -> Section:
    """Total reward and regret."""
    where = (
        "in the problem's true world"
        if data["worlds"] == "truth"
        else "each in its own world, drawn from what is known at the start"
    )
    sentences = [
        f"{counted(data['runs'], 'run')} of {counted(data['steps'], 'step')}, {where}.",
        _REGRETS[data["regret_is"]],
        "± is one standard error." if data["runs"] > 1 else "One run gives no standard error.",
    ]
    if data["transitions_seen"]:
        seen = counted(data["transitions_seen"], "transition")
        sentences.insert(1, f"The model-based agents start with a log of {seen}.")
    sentences += [*unread(data), *data["value_notes"]]
    rows = [
        [name, _with_error(found["total_reward"]), _with_error(found["regret"])]
        for name, found in data["agents"].items()
    ]
    return Section(f"{data['name']}: agents", sentences, ["agent", "total reward", "regret"], rows)
