"""The optimal values and policy of a problem whose transitions are given."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from grl_ppl.arrays import Floats
from grl_ppl.errors import InputError
from grl_ppl.mdp.batches import optima
from grl_ppl.mdp.bellman import Optimum
from grl_ppl.mdp.layout import KNOWN, REST, Layout
from grl_ppl.mdp.undiscounted import unrewarded_cycles
from grl_ppl.problem.assemble import with_finite_values
from grl_ppl.problem.problem import Problem, require_problem
from grl_ppl.problem.validation import numbers


@dataclass(frozen=True)
class Solution:
    """Arrays labelled by `state` and `action`, after any leading axes of θ."""

    value: xr.DataArray
    """(..., state) V*."""
    q: xr.DataArray
    """(..., state, action) Q*; NaN where an action is not available."""
    policy: xr.DataArray
    """(..., state) the number of an optimal action; -1 in a terminal state."""


def solve(problem: Problem, theta: ArrayLike | None = None) -> Solution:
    """Solve Bellman's equation exactly, for the problem's truth or for θ (..., parameter)."""
    require_problem(problem)
    if problem.discount is None:
        raise InputError(f"{problem.name} has no rewards to solve for. Add some, and a discount.")
    if theta is None and problem.truth is None and len(problem.prior):
        raise InputError(f"{problem.name} has no truth. Add one, or pass theta to solve.")
    own = problem.prior if problem.truth is None else problem.truth
    given = numbers("theta", own if theta is None else theta)
    shape = given.shape[:-1]
    if given.shape[-1:] != own.shape or not np.allclose(problem.rows.sum(given), 1, atol=1e-5):
        raise InputError(
            f"theta has the shape {given.shape}. Its last axis must hold the problem's {len(own)} "
            "parameters, and each row must sum to 1."
        )
    thetas = problem.rows.normalise(given.reshape(int(np.prod(shape)), len(own)))
    if problem.discount < 1 or thetas.all():
        value, q, policy = _solved(problem.mdp, thetas)
    else:
        each = [_solved(_known(problem, one), one[None]) for one in thetas]
        value, q, policy = map(np.concatenate, zip(*each, strict=True))

    like = theta if isinstance(theta, xr.DataArray) else xr.DataArray(given)
    leading = {dim: like.coords[dim] for dim in like.dims[:-1] if dim in like.coords}
    labels = {"state": list(problem.states), "action": list(problem.actions or [""])}

    def labelled(array: Floats, *dims: str) -> xr.DataArray:
        coords = leading | {dim: labels[dim] for dim in dims}
        return xr.DataArray(array.reshape(shape + array.shape[1:]), coords, like.dims[:-1] + dims)

    q = np.where(problem.available, q, np.nan)
    return Solution(
        labelled(value, "state"), labelled(q, "state", "action"), labelled(policy, "state")
    )


def _solved(mdp: Layout, thetas: Floats) -> Optimum:
    """The optima, with resting replaced by an action that does rest."""
    value, q, policy = optima(mdp, thetas)
    idle = np.where(mdp.ended[:, None], mdp.available, unrewarded_cycles(mdp))
    return Optimum(value, q, np.where((policy == REST) & idle.any(1), idle.argmax(1), policy))


def _known(problem: Problem, theta: Floats) -> Layout:
    """The layout less the edges that θ rules out, which changes what can end at discount 1."""
    mdp = problem.mdp
    probability = mdp.probabilities(theta)
    kept = probability > 0
    edges = mdp.state[kept], mdp.action[kept], mdp.next_state[kept]
    parameter = np.full(kept.sum(), KNOWN)
    known = Layout.of(mdp.shape, edges, parameter, probability[kept], mdp.reward[kept], 1)
    return with_finite_values(known, problem.states)
