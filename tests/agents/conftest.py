import jax
import numpy as np
import pytest

import grl_ppl as grl
from grl_ppl.agents.catalogue import recipe
from grl_ppl.agents.context import Context


@pytest.fixture
def build(float64):
    """An algorithm as the runner sees it."""
    return lambda spec, problem, counts=None: jax.device_put(
        recipe(spec)(Context.of(problem, counts, 0))
    )


@pytest.fixture
def scores(build):
    """Scores (S, A) of an agent's first plan."""

    @jax.jit
    def plan(algorithm, key):
        return algorithm.plan(algorithm.tracker.start(), algorithm.first_kept(key), key)[0]

    return lambda *arguments: np.asarray(plan(build(*arguments), jax.random.key(0)))


@pytest.fixture(scope="session")
def awkward():
    """Own, shared and known rows, an unavailable action, a terminal state and a step limit."""
    shared = {"shared": "slip", "to": {"holds": "b", "slips": "a"}}
    content = {
        "states": ["a", "b", "c", "end"],
        "actions": ["x", "y", "z"],
        "discount": 0.9,
        "terminal": ["end"],
        "step_limit": 12,
        "rewards": {"a": {"z": 0.05}, "c": {"y": {"end": 3}}},
        "transitions": {
            "a": {"x": shared, "z": {"known": {"a": 1}}},
            "b": {"x": {"prior": {"a": 1, "b": 0.5, "c": 1}}, "y": {"prior": {"a": 1, "c": 1}}},
            "c": {"y": shared | {"to": {"holds": "end", "slips": "a"}}},
        },
        "shared": {"slip": {"prior": {"holds": 2, "slips": 1}}},
        "expert": {"opinions": {"b": {"best": "y", "confidence": 0.9}}},
        "truth": {
            "transitions": {"b": {"x": {"a": 0.8, "c": 0.2}, "y": {"a": 0.1, "c": 0.9}}},
            "shared": {"slip": {"holds": 0.9, "slips": 0.1}},
        },
    }
    return grl.Problem.from_dict(content)


@pytest.fixture(scope="session")
def awkward_belief(awkward):
    belief = grl.fit(awkward)
    assert len(belief.mixture.concentration) > 1
    return belief
