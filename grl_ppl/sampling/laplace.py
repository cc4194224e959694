"""A linear change of coordinates that gives a posterior about unit scale, by Laplace's method.

Recorded choices can pin a few reward weights down to a sliver of their prior, which NUTS takes most
of its time to find. Any such change leaves the distribution of the draws as it is.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from grl_ppl.arrays import Array, Floats

STEP = 0.01
"""Of the finite differences, in estimated standard deviations."""
MOST_ROUNDS = 30
NEGLIGIBLE = 12
"""A mode whose log density is lower by this much."""


class Frame(NamedTuple):
    """z = centre + root · u."""

    centre: Array
    root: Array


def _spread(slope: Callable[[Floats], tuple[float, Floats]], frame: Frame) -> Frame:
    """Newton's method on the mean gradient over the frame's normal (Opper and Archambeau 2009).

    A mode may lie in the neck of a funnel, and this leads from there to the posterior's bulk.
    """
    (centre, root), rng = frame, np.random.default_rng(0)
    for _ in range(MOST_ROUNDS):
        u = rng.choice([-1.0, 1.0], (2 * len(centre) + 4, len(centre)))
        ahead, behind = (np.array([slope(centre + root @ x)[1] for x in s * u]) for s in (1, -1))
        hessian = np.linalg.lstsq(u, (ahead - behind) @ root / 2)[0]
        curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        change = axes / np.sqrt(curvature.clip(1 / 2, 4))
        step = change.T @ root.T @ (ahead + behind).mean(0) / 2
        root, size = root @ change, np.linalg.norm(step)
        centre = centre - root @ step / max(size, 1)
        if size < 0.5 and np.abs(np.log(curvature.clip(1e-9))).max() < 0.7:
            break
    return Frame(centre, root)


def laplace(slope: Callable[[Floats], tuple[Array, Array]], starts: Floats) -> list[Frame]:
    """`slope(z)` is the potential and its gradient, for a z whose prior has about unit scale.

    Each of the `starts` gets the frame of the mode that it leads to, so that chains in different
    modes disagree. A mode that is negligible gives way to the highest.
    """

    def on_host(z: Floats) -> tuple[float, Floats]:
        value, gradient = map(np.asarray, slope(z))
        usable = np.isfinite(value) and np.isfinite(gradient).all()
        return (float(value), gradient) if usable else (1e300, np.zeros_like(z))

    def frame(mode: OptimizeResult) -> Frame:
        variances = np.nan_to_num(np.diag(np.asarray(mode.hess_inv)))
        steps = STEP * np.sqrt(np.clip(variances, 1e-20, 1))
        rises = [on_host(mode.x + h)[1] - on_host(mode.x - h)[1] for h in np.diag(steps)]
        hessian = np.array(rises) / (2 * steps[:, None])
        curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2)
        return _spread(on_host, Frame(mode.x, axes / np.sqrt(np.maximum(curvature, 1))))

    with np.errstate(all="ignore"):
        modes = [
            minimize(on_host, z, jac=True, method="BFGS", options={"gtol": 1e-3}) for z in starts
        ]
    best = min(modes, key=lambda mode: mode.fun)
    main = frame(best)

    def is_rival(mode: OptimizeResult) -> bool:
        distance = np.linalg.norm(np.linalg.solve(main.root, mode.x - best.x))
        return bool(mode.fun < best.fun + NEGLIGIBLE and distance > 1)

    return [frame(mode) if is_rival(mode) else main for mode in modes]
