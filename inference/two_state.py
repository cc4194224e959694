"""The two-state world's posterior, sampled and compared with values computed by quadrature.

Run: uv run python -m inference.two_state
"""

from typing import NamedTuple

import arviz as az
import numpy as np
import xarray as xr

import grl_ppl as grl

QUADRATURE_ERROR = 0.002


class Row(NamedTuple):
    """Means and standard deviations of P(s2) from each pair, two P(best), and a distance."""

    log: bool
    expert: str
    coupling: str
    temperature: float
    figures: str


TABLE = [
    Row(False, "none", "per_state", 0.5, ".318 .500 .750 .500 .097 .224 .120 .224 .751 .825 .709"),
    Row(False, "right", "per_state", 0.5, ".303 .582 .769 .443 .092 .183 .111 .197 .957 .963 .619"),
    Row(False, "right", "worst_case", 50, ".289 .584 .793 .384 .092 .185 .103 .189 .938 .977 .552"),
    Row(False, "wrong", "per_state", 0.5, ".359 .28 .676 .72 .097 .165 .127 .18 .205 .273 1.015"),
    Row(
        False, "wrong", "worst_case", 50, ".356 .283 .658 .757 .094 .185 .122 .175 .296 .255 1.067"
    ),
    Row(True, "none", "per_state", 0.5, ".296 .556 .778 .286 .086 .157 .095 .160 .920 .991 .420"),
    Row(True, "right", "per_state", 0.5, ".289 .578 .780 .281 .083 .143 .094 .155 .983 .998 .410"),
    Row(True, "right", "worst_case", 50, ".275 .583 .799 .250 .082 .143 .086 .142 .976 .999 .379"),
    Row(True, "wrong", "per_state", 0.5, ".350 .398 .742 .370 .091 .164 .115 .214 .477 .857 .555"),
    Row(True, "wrong", "worst_case", 50, ".348 .410 .676 .442 .085 .156 .099 .202 .626 .846 .631"),
]


def distances(problem: grl.Problem, theta: np.ndarray) -> np.ndarray:
    """The Euclidean distance of each draw from the truth: section 5.1 of the thesis."""
    return np.linalg.norm(theta - problem.truth, axis=-1)


def compare(row: Row, draws: int, method: str = "auto") -> tuple[np.ndarray, np.ndarray]:
    """The error of each of the row's figures, and its Monte Carlo standard error."""
    problem = grl.load_problem("two_state_inconsistent" if row.expert == "wrong" else "two_state")
    problem = problem.with_expert(coupling=row.coupling, temperature=row.temperature)
    problem = problem.without_expert() if row.expert == "none" else problem
    tree = grl.sample(problem, problem.counts if row.log else None, method, draws=draws)
    theta, q = tree["posterior"]["theta"].to_numpy(), tree["posterior"]["q"].to_numpy()
    others = [q[..., 0, 1] > q[..., 0, 0], q[..., 1, 0] > q[..., 1, 1], distances(problem, theta)]
    to_s2, rest = (
        xr.DataArray(values, dims=("chain", "draw", "n"))
        for values in (theta[..., 1::2], np.stack(others, -1))
    )
    each = "chain", "draw"
    figures = np.concatenate([to_s2.mean(each), to_s2.std(each), rest.mean(each)])
    errors = np.concatenate([az.mcse(to_s2), az.mcse(to_s2, method="sd"), az.mcse(rest)])
    return figures - np.array(row.figures.split(), dtype=float), errors


if __name__ == "__main__":
    print(
        "| log | expert | coupling, t | largest error | in standard errors |\n" + "|---" * 5 + "|"
    )
    for row in TABLE:
        error, se = compare(row, draws=25_000)
        # The table's three decimals add an error of their own.
        z = np.abs(error) / np.hypot(se, 0.001 / 12**0.5)
        print(
            f"| {'yes' if row.log else 'no'} | {row.expert} | {row.coupling}, {row.temperature} "
            f"| {np.abs(error).max():.4f} | {z.max():.1f} |"
        )
