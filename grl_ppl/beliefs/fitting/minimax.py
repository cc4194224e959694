"""The linear programme behind every set of weights in the thesis's constructions.

minimise ε over w ≥ 0 with Σ w = 1, subject to G w - h ≤ ε
"""

from typing import Any

import numpy as np
from scipy.optimize import linprog

from grl_ppl.arrays import Floats
from grl_ppl.errors import InputError


def both_ways(matrix: Floats, target: Floats) -> tuple[Floats, Floats]:
    """The G and h that say |matrix · w - target| ≤ ε."""
    return np.vstack([matrix, -matrix]), np.append(target, -target)


def minimax(g: Floats, h: Floats) -> tuple[Floats, float]:
    """The weights w, and the ε that they reach."""
    size = g.shape[1]
    bounds: Any = [(0, None)] * size + [(None, None)]  # SciPy's stubs lack this form.
    result = linprog(
        np.append(np.zeros(size), 1),
        A_ub=np.column_stack([g, -np.ones(len(g))]),
        b_ub=h,
        A_eq=np.append(np.ones(size), 0)[None],
        b_eq=[1],
        bounds=bounds,
        method="highs",
    )
    if result.x is None or not result.success:
        raise InputError(f"method: a linear programme failed ({result.message}). Use 'em'.")
    weights = np.maximum(result.x[:-1], 0)
    weights /= weights.sum()
    return weights, float((g @ weights - h).max())
