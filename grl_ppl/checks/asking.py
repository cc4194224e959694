"""Where to ask the expert next: the Bayes risk of each state (Doshi, Pineau and Roy 2008).

    risk(s) = min_a E[V*(s) - Q*(s, a)]

It is what the safest action is expected to lose in one visit, and so what a right answer saves.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr

from grl_ppl.arrays import Array, namespace
from grl_ppl.errors import InputError


def expected_losses(q: Array, available: Array, weights: Array) -> Array:
    """Q* (n, ..., A) of models with `weights` (n,) -> (..., A); inf where not available."""
    xp = namespace(q, available, weights)
    best = xp.where(available, q, -xp.inf).max(-1, keepdims=True)
    return xp.where(available, xp.tensordot(weights, xp.where(available, best - q, 0), 1), xp.inf)


def ranked_questions(losses: Array, states: Sequence[str], actions: Sequence[str]) -> pd.DataFrame:
    """The states with a choice, riskiest first, from the expected losses (S, A)."""
    choice = np.flatnonzero(np.isfinite(losses).sum(1) > 1)
    losses = losses[choice]
    columns = {
        "state": [states[s] for s in choice.tolist()],
        "risk": losses.min(1),
        "action": [actions[a] for a in losses.argmin(1)],
    }
    return pd.DataFrame(columns).sort_values(
        "risk", ascending=False, kind="stable", ignore_index=True
    )


def what_to_ask(posterior: xr.DataTree) -> pd.DataFrame:
    """Rank the states by the value of asking the expert there, from what `sample` returned.

    `risk` is what the least risky `action` is expected to lose in one visit to the `state`.
    """
    group = posterior.children.get("posterior") if isinstance(posterior, xr.DataTree) else None
    if group is None or "q" not in group:
        raise InputError("posterior: give what sample returns, for a problem with decisions.")
    if "expectations" in posterior.children:  # Outcomes too rare for the draws are in those.
        means = posterior["expectations"].to_dataset()
    else:
        means = group.to_dataset()[["value", "q"]].mean(("chain", "draw"), skipna=False)
    losses = (means["value"] - means["q"]).clip(0).fillna(np.inf).transpose("state", "action")
    labels = (losses[dim].to_numpy().tolist() for dim in losses.dims)
    return ranked_questions(losses.to_numpy(), *labels)
