"""Sparse GPTD, fed one step at a time from Python."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import ArrayLike

from grl_ppl.arrays import ByCoordinate, Floats, in_float64
from grl_ppl.model.inputs import numbers
from grl_ppl.model_free.inputs import MOST_POINTS, finite, point, points
from grl_ppl.model_free.kernels import Kernel, covariance_on
from grl_ppl.model_free.results import Normal
from grl_ppl.model_free.sparse import LEAST_THRESHOLD, Filter, Sparse, enlarged, prior
from grl_ppl.options import at_most, between, positive, whole_number

FIRST_ROOM = 64

_visit = jax.jit(Sparse.visit, donate_argnums=1)
_value = jax.jit(Sparse.value)


def settings(
    kernel: Kernel, discount: float, noise: float, threshold: float, correlation: float
) -> Sparse:
    """Check all but the kernel, which needs a state."""
    return Sparse(
        kernel,
        between("discount", discount),
        positive("noise", noise),
        between("threshold", threshold, LEAST_THRESHOLD, 0.99),
        between("correlation", correlation),
    )


def checked_capacity(capacity: int) -> int:
    """The most points that a dictionary may hold."""
    return at_most("capacity", whole_number("capacity", capacity, 1), MOST_POINTS, "points")


def with_room(state: Filter, capacity: int) -> Filter:
    """Room for a step's two points. It doubles, so a step's cost follows the dictionary's size."""
    room = len(state.mean)
    if room == capacity or int(state.dictionary.size) + 2 <= room:
        return state
    return enlarged(state, min(2 * room, capacity))


def kept_points(state: Filter) -> ByCoordinate[Floats]:
    """The dictionary (n, D)."""
    return np.array(state.dictionary.points)[: int(state.dictionary.size)]


def values(gptd: Sparse, state: Filter, xs: ByCoordinate) -> Normal:
    """The posterior at points (n, D), on the host."""
    return finite("kernel", Normal(*map(np.array, _value(gptd, state, xs))))


class OnlineGPTD:
    """The posterior of a policy's values, at a cost per step that does not grow with the steps.

    Args:
        kernel: the prior covariance of two states' values, whose prior mean is 0.
        discount: γ.
        noise: σ, the standard deviation of a return about its state's value.
        threshold: a state is kept if the dictionary leaves more than this share of its prior
            variance unexplained.
        capacity: the most states to keep. Later ones are expressed by those.
        correlation: as in `gptd`.
    """

    @in_float64
    def __init__(
        self,
        kernel: Kernel,
        discount: float,
        noise: float = 1.0,
        *,
        threshold: float = 1e-3,
        capacity: int = 1024,
        correlation: float = 1.0,
    ) -> None:
        self._gptd = settings(kernel, discount, noise, threshold, correlation)
        self.capacity, self.steps = checked_capacity(capacity), 0
        self._filter: Filter | None = None
        self._reached: Floats | None = None

    @property
    def _size(self) -> int | None:
        return self._filter.dictionary.points.shape[1] if self._filter else None

    def _prepared(self, states: ByCoordinate[Floats]) -> tuple[Sparse, Filter]:
        if self._filter:
            return self._gptd, self._filter
        gptd = replace(self._gptd, kernel=covariance_on(self._gptd.kernel, states))
        return jax.device_put(gptd), prior(min(FIRST_ROOM, self.capacity), states.shape[1])

    @in_float64
    def observe(
        self,
        state: ArrayLike,
        next_state: ArrayLike,
        reward: float,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        """Learn from one step. A step that does not follow on from the last begins an episode."""
        here = point("state", state, self._size)
        ahead = point("next_state", next_state, len(here))
        paid = float(numbers("reward", reward, (), signed=True))
        self._gptd, posterior = self._prepared(np.array([here, ahead]))
        posterior = with_room(posterior, self.capacity)
        if self._reached is None or (here != self._reached).any():
            posterior = _visit(self._gptd, posterior, here, 0.0, True, False)
        self._filter = _visit(self._gptd, posterior, ahead, paid, False, bool(terminated))
        self._reached, self.steps = None if terminated or truncated else ahead, self.steps + 1

    @in_float64
    def value(self, states: ArrayLike) -> Normal:
        """The mean and the variance of each state's value."""
        xs = points("states", states, self._size)
        return values(*self._prepared(xs), xs)

    @property
    def dictionary(self) -> ByCoordinate[Floats]:
        """The states (n, D) that were kept."""
        return kept_points(self._filter) if self._filter else np.zeros((0, 0))

    @property
    def nbytes(self) -> int:
        """The memory that the posterior takes."""
        return sum(leaf.nbytes for leaf in jax.tree.leaves(self._filter))

    def __getstate__(self) -> Any:
        return jax.device_get(vars(self))  # JAX's own arrays would be unpickled as float32.

    def __repr__(self) -> str:
        kept = f"{len(self.dictionary):,} of at most {self.capacity:,} states kept"
        return f"<OnlineGPTD after {self.steps:,} steps: {kept}>"
