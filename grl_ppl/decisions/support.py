"""Where a policy rests on little data."""

import numpy as np
import pandas as pd

from grl_ppl.arrays import ByPair, ByState, Floats
from grl_ppl.decisions.scenarios import Scenarios, reached, stopped
from grl_ppl.mdp.layout import KNOWN
from grl_ppl.model.counts import Counts
from grl_ppl.model.priors.families import Linear

FEW = 10
"""A pair with fewer observations than this rests on little data."""
TAKEN = 0.01
"""An action that is rarer than this in its state is not counted."""


def observations(counts: Counts) -> ByPair[Floats]:
    """Those of each pair's unknown row or reward, whichever has fewer; inf if it has neither.

    A shared row, and the weights of features, count what every pair that uses them has seen.
    """
    problem, mdp = counts.problem, counts.problem.mdp
    seen, unknown = np.full(problem.available.size, np.inf), mdp.parameter != KNOWN
    row = problem.rows.index[mdp.parameter[unknown]]
    seen[mdp.pair[unknown]] = np.bincount(row, counts.by_edge[unknown])[row]
    paid = counts.rewards.seen if counts.rewards else np.zeros(len(seen))
    for family in problem.unknown_rewards.families if problem.unknown_rewards else ():
        own = paid[family.pairs]
        if isinstance(family, Linear):
            uses = family.features != 0
            own = np.where(uses, (uses @ own)[:, None], np.inf).min(0)
        seen[family.pairs] = np.minimum(seen[family.pairs], own)
    return seen.reshape(mdp.shape)


def little_data(
    counts: Counts, scenarios: Scenarios, policy: ByPair[Floats], visits: ByState[Floats]
) -> pd.DataFrame:
    """The pairs that the policy reaches and takes with FEW observations, the weightiest first.

    `value_sd` is the standard deviation that the pair alone gives the return, to first order.
    """
    problem, seen, policy = counts.problem, observations(counts), stopped(counts.problem, policy)
    value = scenarios.mean().values(policy)[0]
    some = scenarios[:: len(scenarios) // 1000 + 1]
    q = np.concatenate(some.in_parts(lambda part, _: part.q(value)))
    spread = np.sqrt(np.average((q - np.average(q, 0, some.masses)) ** 2, 0, some.masses))
    state, action = np.nonzero(reached(problem, policy)[:, None] & (policy >= TAKEN) & (seen < FEW))
    uses = visits[state] * policy[state, action]
    table = pd.DataFrame(
        {
            "state": np.array(problem.states, object)[state],
            "action": np.array(problem.actions, object)[action],
            "probability": policy[state, action],
            "observations": seen[state, action],
            "uses": uses,
            "value_sd": uses * spread[state, action],
        }
    )
    return table.sort_values("value_sd", ascending=False, kind="stable", ignore_index=True)
