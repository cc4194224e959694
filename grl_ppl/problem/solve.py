"""The optimal values and policy of a problem whose transitions are given."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from grl_ppl.arrays import Floats
from grl_ppl.errors import InputError
from grl_ppl.mdp.batches import optima, unverified_optima, verified
from grl_ppl.mdp.bellman import Optimum
from grl_ppl.mdp.layout import KNOWN, REST, Layout
from grl_ppl.mdp.undiscounted import unrewarded_cycles
from grl_ppl.problem.assemble import with_finite_values
from grl_ppl.problem.problem import Problem, require_problem
from grl_ppl.problem.validation import aligned, as_floats, numbers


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
    given = own if theta is None else theta
    if isinstance(given, xr.DataArray) and "parameter" in given.dims:
        given = aligned(given.transpose("parameter", ...), problem.labels).transpose(
            ..., "parameter"
        )
    like = given if isinstance(given, xr.DataArray) else xr.DataArray(as_floats("theta", given))
    shape = like.shape[:-1]
    if like.shape[-1:] != own.shape or not all(shape):
        raise InputError(f"theta has the shape {like.shape}. Give (..., {len(own)}), not empty.")
    thetas = as_floats("theta", like).reshape(int(np.prod(shape)), len(own))
    if problem.discount < 1 or thetas.all():
        solved, excess = unverified_optima(problem.mdp, thetas)
        if not excess < 1e-13:
            solved = optima(problem.mdp, _normalised(problem, thetas))
        value, q, policy = _with_actions(problem.mdp, verified(problem.mdp, solved))
    else:
        layouts = ((_known(problem, one), one[None]) for one in _normalised(problem, thetas))
        each = [_with_actions(mdp, optima(mdp, one)) for mdp, one in layouts]
        value, q, policy = map(np.concatenate, zip(*each, strict=True))

    leading = {dim: like.coords[dim] for dim in like.dims[:-1] if dim in like.coords}
    labels = {"state": list(problem.states), "action": list(problem.actions or [""])}

    def labelled(array: Floats, *dims: str) -> xr.DataArray:
        coords = leading | {dim: labels[dim] for dim in dims}
        return xr.DataArray(array.reshape(shape + array.shape[1:]), coords, like.dims[:-1] + dims)

    q = np.where(problem.available, q, np.nan)
    return Solution(
        labelled(value, "state"), labelled(q, "state", "action"), labelled(policy, "state")
    )


def _normalised(problem: Problem, thetas: Floats) -> Floats:
    """Rows that miss 1 by no more than float32 explains."""
    if not np.allclose(problem.rows.sum(numbers("theta", thetas)), 1, rtol=0, atol=1e-5):
        raise InputError("theta: a row does not sum to 1. Give probabilities.")
    return np.asarray(problem.rows.normalise(thetas))


def _with_actions(mdp: Layout, solved: Optimum) -> Optimum:
    """Resting is replaced by an action that does rest."""
    if mdp.discount < 1:
        return solved
    idle = np.where(mdp.ended[:, None], mdp.available, unrewarded_cycles(mdp))
    rests = (solved.policy == REST) & idle.any(1)
    return solved._replace(policy=np.where(rests, idle.argmax(1), solved.policy))


def _known(problem: Problem, theta: Floats) -> Layout:
    """The layout less the edges that θ rules out, which changes what can end at discount 1."""
    mdp = problem.mdp
    probability = mdp.probabilities(theta)
    kept = probability > 0
    edges = mdp.state[kept], mdp.action[kept], mdp.next_state[kept]
    parameter = np.full(kept.sum(), KNOWN)
    known = Layout.of(mdp.shape, edges, parameter, probability[kept], mdp.reward[kept], 1)
    return with_finite_values(known, problem.states)
