from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pytest
from scipy.special import gammaln

import grl_ppl as grl
from grl_ppl.agents.planners.hyperstates import Dynamics, HyperState
from grl_ppl.agents.planners.tree import Task
from grl_ppl.agents.tracker import Tracker
from grl_ppl.mdp.groups import Groups
from grl_ppl.model.priors.mixture import Mixture


def mixed(problem, blocks, alpha, weights):
    mixture = Mixture(problem.rows, Groups.of(blocks), np.array(alpha, float), np.log(weights))
    return replace(grl.fit(problem), settled=mixture)


@pytest.fixture(scope="session")
def bandit():
    """Arms are (wins, losses) of a Beta prior, or a known chance. The state is the last result."""

    def build(left=(1, 1), right=(1, 1), discount=1 - 1e-13):
        arms, results = {"left": left, "right": right}, {"lose": "lose", "win": "win"}
        known = {arm: p for arm, p in arms.items() if np.isscalar(p)}
        rows = {arm: {"shared": arm, "to": results} for arm in arms}
        rows |= {arm: {"known": {"win": p, "lose": 1 - p}} for arm, p in known.items()}
        priors = {
            a: {"prior": {"lose": p[1], "win": p[0]}} for a, p in arms.items() if a not in known
        }
        content = {"states": list(results), "actions": list(arms), "discount": discount}
        content["rewards"] = {state: {arm: {"win": 1} for arm in arms} for state in results}
        content |= {"transitions": dict.fromkeys(results, rows), "shared": priors}
        return grl.fit(grl.Problem.from_dict(content))

    return build


@pytest.fixture(scope="session")
def linked_arms(bandit):
    """One arm is good, so each says something about the other."""
    return mixed(
        bandit(discount=0.6).problem, [0, 0], [[1, 4, 3, 1], [5, 2, 0.5, 2]], [[0.55], [0.45]]
    )


@pytest.fixture(scope="session")
def tangle():
    """A mixture in two blocks, over own rows and a shared one whose outcomes can look alike.

    It also has a known row, unavailable actions, a terminal state and rewards of both signs.
    """
    content = {
        "states": ["a", "b", "end"],
        "actions": ["x", "y", "z"],
        "discount": 0.9,
        "terminal": ["end"],
        "rewards": {"a": {"x": {"b": 1, "a": -0.5}, "z": 0.1}, "b": {"y": {"end": 1.5, "a": -1}}},
        "transitions": {
            "a": {
                "x": {"shared": "wind", "to": {"calm": "b", "gust": "a", "gale": "b"}},
                "y": {"prior": {"a": 1, "b": 1}},
                "z": {"known": {"a": 0.75, "end": 0.25}},
            },
            "b": {
                "x": {"prior": {"a": 1, "b": 1}},
                "y": {"shared": "wind", "to": {"calm": "end", "gust": "b", "gale": "a"}},
            },
        },
        "shared": {"wind": {"prior": {"calm": 1, "gust": 1, "gale": 1}}},
    }
    alpha = [[1, 3, 2, 1, 3, 0.3, 0.4], [4, 1, 0.2, 2, 0.5, 2, 1]]
    return mixed(grl.Problem.from_dict(content), [0, 1, 0], alpha, [[0.3, 0.5], [0.7, 0.5]])


@pytest.fixture(scope="session")
def task():
    """A search's start in the first state."""

    def build(belief, seed=0, leaf=0.0):
        tracker = Tracker.of(belief)
        leaves = np.zeros(len(belief.problem.states)) + leaf
        return Task(Dynamics(tracker.mdp, tracker.mixture), HyperState(0), leaves, seed)

    return build


@pytest.fixture(scope="session")
def evidence():
    """P(a history's next states), from Gamma functions, summed over its explanations."""

    @cache
    def moment(belief, entries):
        mixture, total = belief.mixture, 1.0
        counts = np.bincount(np.array(entries, int), minlength=len(belief.problem.prior))
        for block, logs in enumerate(mixture.log_weight.T):
            for row in np.flatnonzero(mixture.blocks.index == block):
                alpha, n = (
                    mixture.concentration[:, mixture.rows.index == row],
                    counts[mixture.rows.index == row],
                )
                logs = logs + (gammaln(alpha + n) - gammaln(alpha)).sum(1)
                logs = logs - gammaln(alpha.sum(1) + n.sum()) + gammaln(alpha.sum(1))
            total *= np.exp(logs).sum()
        return total

    def of(belief, history):
        mdp = belief.problem.mdp
        triples = list(zip(mdp.state, mdp.action, mdp.next_state, strict=True))
        ways = product(*([e for e, t in enumerate(triples) if t == step] for step in history))
        return sum(
            mdp.known[edges].prod()
            * moment(belief, tuple(sorted(p for p in mdp.parameter[edges] if p >= 0)))
            for edges in (np.array(way, int) for way in ways)
        )

    return of


@pytest.fixture(scope="session")
def enumerated(evidence):
    """Bayes-optimal Q of the available actions after a history, by listing all that can follow."""

    def q(belief, depth, state=0, history=()):
        mdp, before, values = belief.problem.mdp, evidence(belief, history), []
        for action in np.flatnonzero(mdp.available[state]):
            edges, value = (mdp.state == state) & (mdp.action == action), 0
            for reached, reward in set(zip(mdp.next_state[edges], mdp.reward[edges], strict=True)):
                longer = (*history, (state, action, reached))
                ahead = max(q(belief, depth - 1, reached, longer), default=0) if depth > 1 else 0
                value += evidence(belief, longer) / before * (reward + mdp.discount * ahead)
            values.append(value)
        return values

    return q
