"""A policy that was solved offline, and its netCDF file. docs/planning.md describes the format."""

import json
import os
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import xarray as xr

from grl_ppl.agents.interface import Algorithm
from grl_ppl.errors import InputError, listing
from grl_ppl.io.files import as_path
from grl_ppl.io.problem import saved_problem
from grl_ppl.io.saved import SavedFile
from grl_ppl.io.to_dict import differences, to_dict
from grl_ppl.model.caveats import caveats
from grl_ppl.model.problem import Problem

_FILE = SavedFile("policy", 1, "a file that Policy.save wrote")


@dataclass(frozen=True, eq=False, repr=False)
class Policy:
    """What `solve_offline` found. Give it, or its file, to the agent as its `policy`."""

    problem: Problem
    method: str
    """`beetle` or `controller`."""
    tables: xr.Dataset
    value: float
    """Of the start. A controller's is measured on fresh draws. BEETLE's is its own estimate,
    which projection can push either way."""
    value_se: float
    """The Monte Carlo standard error of a controller's value; NaN for BEETLE."""

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a netCDF file. A failure leaves any earlier file at `path` as it was."""
        text = json.dumps(to_dict(self.problem)).encode()
        dataset = self.tables.assign(problem=("byte", np.frombuffer(text, np.uint8)))
        dataset.attrs = {"name": self.problem.name, "method": self.method}
        _FILE.save(dataset.assign_attrs(value=self.value, value_se=self.value_se), as_path(path))

    def __repr__(self) -> str:
        error = "" if np.isnan(self.value_se) else f" ± {self.value_se:.2g}"
        about = f"<Policy for {self.problem.name} ({self.method}): value {self.value:.6g}{error}>"
        return "\n".join([about, *caveats(self.problem)])


Saved = Path | Policy
"""A policy, or its file."""


class OfflineAgent(Algorithm):
    """An agent that follows a `Policy` that was solved offline."""

    policy: Policy | None = field(default=None, kw_only=True, compare=False)
    """Left behind when the agent passes into compiled code."""


def _beetle_fits(tables: xr.Dataset, problem: Problem) -> bool:
    exponent = tables["exponent"].to_numpy()
    state, action = tables["alpha_state"].to_numpy(), tables["alpha_action"].to_numpy()
    return bool(
        exponent.shape == (len(tables["log_scale"]), max(len(problem.prior), 1))
        and exponent.dtype.kind == state.dtype.kind == action.dtype.kind == "i"
        and tables["coefficient"].shape == (len(state), len(exponent))
        and min(exponent.min(), action.min(), np.diff(state).min(initial=0)) >= 0
        and np.array_equal(np.unique(state), np.flatnonzero(problem.available.any(1)))
        and problem.available[state, action].all()
    )


def _controller_fits(tables: xr.Dataset, problem: Problem) -> bool:
    choice, update = tables["choice"].to_numpy(), tables["update"].to_numpy()
    (states, actions), nodes = problem.mdp.shape, tables.sizes["node"]
    return bool(
        (choice.shape, update.shape)
        == ((states, nodes, actions), (len(problem.mdp.state), nodes, nodes))
        and min(choice.min(), update.min()) >= 0
        and not (choice * ~problem.available[:, None]).any()
        and np.allclose(choice.sum(2).T, problem.available.any(1))
        and np.allclose(update.sum(2), 1)
    )


def _policy(dataset: xr.Dataset) -> Policy:
    attrs, tables = dataset.attrs, dataset.drop_vars("problem").drop_attrs()
    content = json.loads(dataset["problem"].to_numpy().tobytes())
    problem = saved_problem(content, attrs["name"])
    fits = {"beetle": _beetle_fits, "controller": _controller_fits}[attrs["method"]]
    if not (fits(tables, problem) and all(np.isfinite(table).all() for table in tables.values())):
        raise ValueError("the tables do not describe a policy for this problem")
    return Policy(problem, attrs["method"], tables, float(attrs["value"]), float(attrs["value_se"]))


def load_policy(path: str | os.PathLike[str]) -> Policy:
    """Read what `Policy.save` wrote."""
    return _FILE.load(as_path(path), _policy)


def matching(saved: Saved, method: str, problem: Problem, has_settings: bool) -> Policy:
    """The policy, if this method solved it for this problem."""
    if has_settings:
        raise InputError(
            f"{method}: a saved policy is already solved. Leave the other options out."
        )
    policy = saved if isinstance(saved, Policy) else load_policy(saved)
    if policy.method != method:
        raise InputError(f"policy: {policy.method} solved it, not {method}. Use that agent.")
    if parts := sorted(differences(problem, policy.problem)):
        raise InputError(
            f"policy: it was solved for another problem ({policy.problem.name}), which differs in "
            f"its {listing(parts)}. Solve again for this one."
        )
    return policy
