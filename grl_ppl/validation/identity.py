"""The identity check.

By Bayes' rule, a right closed form q satisfies, at every θ,

    log q(θ) - log prior(θ) - log likelihood(θ) = -log evidence

so the left side must be one constant, to rounding.
"""

from dataclasses import dataclass
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from grl_ppl.arrays import Array, jax_key
from grl_ppl.validation.charts import well_inside
from grl_ppl.validation.claims import Claims, log_claimed
from grl_ppl.validation.subject import Box, Subject, Values, holds_float32
from grl_ppl.validation.verdict import Verdict

POINTS = 32
"""Test points of each kind: from the claim; from the prior, to find a lost mode; and arbitrary."""
ABSOLUTE, RELATIVE = 1e-9, 1e-13
SINGLE_ABSOLUTE, SINGLE_RELATIVE = 1e-5, 1e-6
"""The tolerances for a model or a claim that holds float32 numbers."""
SLIGHT = 1e-5
"""An error that is beyond the tolerance but within this is inconclusive."""


@dataclass(frozen=True)
class Identity:
    """The outcome. `error` and `tolerance` are those of the point with the largest ratio."""

    verdict: Verdict
    message: str
    error: float = np.nan
    tolerance: float = np.nan
    log_evidence: float = np.nan
    """The log evidence that the constant implies."""


@partial(jax.jit, static_argnums=0)
def _other_points(subject: Subject, data: Box, key: Array) -> tuple[Values, Values]:
    keys = jax.random.split(key, POINTS)
    points: tuple[Values, Values] = jax.lax.map(partial(subject.test_points, data), keys)
    return points


@partial(jax.jit, static_argnums=0)
def _densities(subject: Subject, data: Box, claims: Box, points: Values) -> Array:
    def at(values: Values) -> Array:
        terms = subject.log_terms(data, values)
        claimed, slope = jax.value_and_grad(log_claimed, 1)(claims, values)
        # Rounding a parameter or a value in its last digit moves the density this many digits.
        sensitivity = sum(jnp.abs(slope[name] * values[name]).sum() for name in values)
        return claimed, terms.sum(), jnp.fmax(jnp.abs(terms).sum(), sensitivity)

    return jax.lax.map(at, points)


def check_identity(
    subject: Subject,
    data: Box,
    claims: Claims,
    rng: np.random.Generator,
    log_evidence: float | None,
) -> Identity:
    """Evaluate both sides at interior points, and compare the constant with `log_evidence`."""
    prior, arbitrary = _other_points(subject, data, jax_key(rng))
    points = {
        name: well_inside(
            chart, np.concatenate([claims.draws[name][:POINTS], prior[name], arbitrary[name]])
        )
        for name, chart in claims.charts.items()
    }
    claimed, joint, size = map(np.asarray, _densities(subject, data, claims.box, points))
    if (np.isneginf(claimed) & np.isfinite(joint)).any():
        return Identity("fail", "The closed form rules out values that the model allows.")
    if (np.isfinite(claimed) & np.isneginf(joint))[:POINTS].any():
        return Identity("fail", "The closed form allows values that the model rules out.")
    usable = np.isfinite(claimed) & np.isfinite(joint)
    if usable.sum() < POINTS // 2:
        return Identity("inconclusive", "The densities are NaN or infinite at most test points.")

    single = subject.single_precision or holds_float32(claims.box.content)
    absolute, relative = (SINGLE_ABSOLUTE, SINGLE_RELATIVE) if single else (ABSOLUTE, RELATIVE)
    relative += 10 * float(np.finfo(float).eps) * (claims.conditioning() - 1)
    tolerance = absolute + relative * np.maximum(size[usable], claims.largest_log_gamma())
    gap = joint[usable] - claimed[usable]
    constant = float(gap[tolerance.argmin()])
    worst = np.argmax(np.abs(gap - constant) / tolerance)
    error, allowed = float(abs(gap[worst] - constant)), float(tolerance[worst])
    # The closed form's own arithmetic is hidden from us, and may have been float32 or ill-posed.
    where_it_matters = np.arange(len(usable))[usable] < POINTS
    slight = np.where(where_it_matters, SLIGHT, SLIGHT + SINGLE_RELATIVE * size[usable])
    if error > allowed and (np.abs(gap - constant) <= slight).all():
        message = (
            f"The log of the closed form over prior × likelihood varies by {error:.1g}. That is "
            "more than float64 rounding explains, but float32 or an ill-conditioned step in the "
            "closed form would."
        )
        return Identity("inconclusive", message, error, allowed)
    if error > allowed:
        message = (
            f"The closed form is not prior × likelihood: the log of their ratio varies by "
            f"{error:.3g}, where rounding explains {allowed:.1g}."
        )
        return Identity("fail", message, error, allowed)
    if log_evidence is not None and not abs(log_evidence - constant) <= tolerance.min():
        message = f"The claimed log evidence is {log_evidence:.12g}; it should be {constant:.12g}."
        return Identity("fail", message, abs(log_evidence - constant), tolerance.min(), constant)
    message = (
        f"The closed form is prior × likelihood at {usable.sum()} points, to rounding"
        f"{' (float32 parameters loosen this check)' if single else ''}."
    )
    return Identity("pass", message, error, allowed, constant)
