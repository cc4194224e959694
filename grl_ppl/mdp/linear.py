"""The value of a Markov chain with rewards: V = reward + moves · V.

`moves` includes the discount, and its row s sums to 1 - leak[s].
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.sparse.linalg import bicgstab

from grl_ppl.arrays import Array, ByMove, ByState, Index, Scalar, namespace

MOST_STATES_TO_ELIMINATE = 16
"""Above this, LAPACK is much faster than eliminating states one at a time."""
MOST_STATES_TO_FACTORISE = 1500
"""Above this, no S × S matrix is ever formed."""
MOST_STEPS = 1e6
"""If a chain can take longer than this to end, only elimination keeps enough digits."""


def magnitudes(value: ByState) -> ByState:
    """The scale of each value's rounding error: its own size, or a typical value's.

    The largest value would not do: one huge penalty would hide every other difference.
    """
    xp = namespace(value)
    size = xp.abs(value)
    exponents = xp.frexp(size)[1].sum(-1, keepdims=True, dtype=size.dtype)
    typical = xp.exp2(exponents / xp.maximum((size > 0).sum(-1, keepdims=True), 1))
    return xp.maximum(size, xp.minimum(typical, size.max(-1, keepdims=True)))


def _eliminated(moves: ByMove, leak: ByState, reward: ByState) -> ByState:
    """Eliminate states one at a time, never subtracting (Grassmann, Taksar and Heyman 1985)."""
    size = len(reward)
    states = jnp.arange(size)

    def eliminate(table: Array, k: Index) -> tuple[Array, None]:
        """Send every move into state k on to wherever k leads next."""
        others = jnp.arange(size + 2) != k
        onward = jnp.where(others, table[k], 0)
        onward /= onward[:-1].sum()
        rerouted = jnp.where(others, table + table[:, k, None] * onward, 0)
        return jnp.where((states == k)[:, None], onward, rerouted), None

    table = jnp.column_stack([moves, leak, reward])
    return jax.lax.scan(eliminate, table, states, unroll=size <= 4)[0][:, -1]


def directly(moves: ByMove, leak: ByState, reward: ByState, *, slow: bool) -> ByState:
    """By a differentiable, direct method. `slow` says that the chain may hardly ever end."""
    size = len(reward)
    if size <= MOST_STATES_TO_ELIMINATE:
        return _eliminated(moves, leak, reward)
    # 1 - moves[s, s] would lose every digit where a state is hard to leave.
    away = jnp.where(jnp.eye(size, dtype=bool), 0, moves)
    system = jnp.diag(leak + away.sum(1)) - away
    if not slow:
        return jnp.linalg.solve(system, reward)
    value, steps = jnp.linalg.solve(system, jnp.column_stack([reward, jnp.ones_like(reward)])).T
    ends = ((steps > 0) & (steps < MOST_STEPS)).all()
    return jax.lax.cond(ends, lambda: value, lambda: _eliminated(moves, leak, reward))


def _budget(size: int, work: float) -> int:
    """How many iterations take as long as one factorisation. The constants are nanoseconds."""
    return int((size**3 / 40 + 3 * size**2 + 10_000) / (2 * work + 10 * size + 1500))


def _iterated(
    step: Callable[[ByState], ByState],
    reward: ByState,
    guess: ByState,
    tolerance: Callable[[ByState], ByState],
    budget: int,
) -> ByState:
    """By BiCGSTAB (van der Vorst 1992); NaN if a residual stays above `tolerance(V)`."""
    size = len(reward)
    last_resort = size > MOST_STATES_TO_FACTORISE

    def residual(value: ByState) -> ByState:
        return jnp.abs(reward + step(value) - value)

    def solved(value: ByState) -> Scalar:
        return (residual(value) <= tolerance(value)).all()

    def krylov(value: ByState) -> ByState:
        atol, most = tolerance(value).min() / 2, 200 if last_resort else budget
        return bicgstab(lambda v: v - step(v), reward, value, tol=0, atol=atol, maxiter=most)[0]

    def attempt(loop: tuple[ByState, Index]) -> tuple[ByState, Index]:
        """BiCGSTAB can break down, as on a deterministic path. Plain iteration always gains."""
        value, faster = loop[0], krylov(loop[0])
        value = jnp.where(residual(faster).max() < residual(value).max(), faster, value)
        steps = jnp.where(solved(value), 0, 300)
        return jax.lax.fori_loop(0, steps, lambda _, v: reward + step(v), value), loop[1] + 1

    if last_resort:
        value, _ = jax.lax.while_loop(
            lambda loop: ~solved(loop[0]) & (loop[1] < 100 + size // 30),
            attempt,
            (guess, jnp.array(0)),
        )
    else:
        value = krylov(guess)
    return jnp.where(solved(value), value, jnp.nan)


def from_guess(
    step: Callable[[ByState], ByState],
    moves: Callable[[], ByMove],
    leak: ByState,
    reward: ByState,
    guess: ByState,
    *,
    slow: bool,
    work: float,
) -> ByState:
    """By the fastest method; NaN if none is accurate.

    `step(V)` is moves · V, and takes about `work` nanoseconds.
    """
    # Even a chain that mixes at once needs about 7 iterations.
    if (budget := _budget(len(reward), work)) < 16:
        return directly(moves(), leak, reward, slow=slow)
    rounding = 1024 * np.finfo(reward.dtype).eps
    value = _iterated(
        step, reward, guess, lambda v: rounding * magnitudes(abs(v) + abs(reward)), budget
    )
    if slow:  # A small residual means a small error only in a chain that ends soon enough.
        ones = jnp.ones_like(reward)
        steps = _iterated(step, ones, ones, lambda _: 0.5 * ones, budget)
        value = jnp.where(((steps > 0) & (steps < MOST_STEPS)).all(), value, jnp.nan)
    if len(reward) > MOST_STATES_TO_FACTORISE:
        return value
    failed = jnp.isnan(value[0])
    return jax.lax.cond(failed, lambda: directly(moves(), leak, reward, slow=slow), lambda: value)
