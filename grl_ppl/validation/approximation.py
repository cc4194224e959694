"""How good is an approximate posterior, and does it have the moments that it should?

With w = prior × likelihood / q at draws of the approximation q,

    KL(q ‖ posterior) = log evidence - E[log w]

and the Pareto k of w says whether importance sampling could correct q (Yao et al. 2018).
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logsumexp

from grl_ppl.arrays import Floats, generator, in_float64
from grl_ppl.options import positive
from grl_ppl.report.data import Data
from grl_ppl.report.phrases import Section
from grl_ppl.report.result import Tabular
from grl_ppl.sampling.importance import MOST_PARETO_K
from grl_ppl.validation.arguments import bind_model
from grl_ppl.validation.claims import ImproperError, read_claim
from grl_ppl.validation.drawn import Drawn
from grl_ppl.validation.integrals import Estimate, Integrals, limit, pareto_k, require_continuous
from grl_ppl.validation.points import inside
from grl_ppl.validation.referee import healthy_chains
from grl_ppl.validation.variates import Rng
from grl_ppl.validation.verdict import Verdict, worst

COLUMNS = ["site", "quantity", "statistic", "claimed", "posterior", "error", "standard_error"]
MARGIN = 3.0
"""Standard errors by which a figure must clear its tolerance, on one side or the other."""


@dataclass(frozen=True, repr=False)
class Grade(Tabular):
    """The result of `grade_approximation` or of `validate_moments`."""

    _stem = "grade"

    verdict: Verdict
    messages: list[str]
    errors: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=[*COLUMNS, "off"]))
    kl: float = np.nan
    """KL(approximation ‖ posterior), in nats."""
    kl_standard_error: float = np.nan
    pareto_k: float = np.nan

    @property
    def table(self) -> pd.DataFrame:
        """Each mean and variance, worst first.

        A mean's `error` is in posterior standard deviations, and a variance's is relative.
        """
        return self.errors

    @property
    def wrong_sites(self) -> list[str]:
        """Those with a mean or a variance that is `off`."""
        return list(self.errors[self.errors["off"]]["site"].unique())

    @property
    def details(self) -> Data:
        """The verdict, the reasons, and the figures for the whole distribution."""
        names = "verdict", "messages", "kl", "kl_standard_error", "pareto_k"
        return {name: getattr(self, name) for name in names}

    def _heading(self) -> Section:
        return Section(f"verdict: {self.verdict}", self.messages)


def _claimed_moments(claims: Drawn, site: str) -> tuple[Estimate, Estimate]:
    draws = claims.draws[site].reshape(len(claims.draws[site]), -1)
    if exact := claims.moments.get(site):
        return Estimate(exact[0], np.zeros(1)), Estimate(exact[1], np.zeros(1))
    return Estimate.of_replicates(draws), Estimate.of_replicates(np.square(draws - draws.mean(0)))


def _errors(claims: Drawn, truth: Integrals) -> pd.DataFrame:
    tables, start = [], 0
    for site, shape in claims.claim.model.sites.items():
        at = slice(start, start := start + int(np.prod(shape)))
        if site not in claims.draws:
            continue
        variance = truth.variance.value[at]
        rights = {"mean": (truth.mean, np.sqrt(variance)), "variance": (truth.variance, variance)}
        both = zip(rights.items(), _claimed_moments(claims, site), strict=True)
        for (statistic, (right, unit)), given in both:
            error = (given.value - right.value[at]) / unit
            spread = np.hypot(given.error, right.error[at]) / unit
            if statistic == "variance":  # The unit is itself an estimate.
                spread = np.hypot(given.error, right.error[at] * np.clip(1 + error, 1, 2)) / unit
            columns = (
                site,
                claims.names(site),
                statistic,
                given.value,
                right.value[at],
                error,
                spread,
            )
            tables.append(pd.DataFrame(dict(zip(COLUMNS, columns, strict=True))))
    return pd.concat(tables).sort_values("error", key=np.abs, ascending=False, ignore_index=True)


def _largest(errors: pd.DataFrame) -> list[str]:
    mean, variance = (errors[errors["statistic"] == s].iloc[0] for s in ("mean", "variance"))
    return [
        f"The worst mean is that of {mean['quantity']}, off by {mean['error']:.2g} ± "
        f"{mean['standard_error']:.1g} posterior sd. The worst variance is that of "
        f"{variance['quantity']}, off by {100 * variance['error']:.3g}% ± "
        f"{100 * variance['standard_error']:.2g}%."
    ]


def _within(error: Any, standard_error: Any, tolerance: float, margin: float) -> Verdict:
    size = np.abs(error)
    if np.any(size - margin * standard_error > tolerance):
        return "fail"
    return "pass" if np.all(size + MARGIN * standard_error <= tolerance) else "inconclusive"


def _compare(
    model: Callable[..., Any], approximation: Any, data: Any, rng: Rng, *, some: bool
) -> tuple[Drawn, Integrals] | Grade:
    program = bind_model(model, data)
    require_continuous(program)
    try:
        claims = Drawn.of(read_claim(program, approximation, some), rng, {})
    except ImproperError as error:
        return Grade("fail", [f"The approximation is not a distribution. {error}"])
    run, health = healthy_chains(claims.over_the_whole_support(), rng, 1000)
    if health.faults:
        return Grade("inconclusive", [f"NUTS cannot check this model: {'; '.join(health.faults)}."])
    return claims, Integrals.of(program, run, rng)


def _divergence(claims: Drawn, truth: Integrals) -> tuple[Estimate, float]:
    claim, unknown = claims.claim, Estimate(np.array(np.nan), np.array(np.nan))
    points = inside(claim.model, claims.draws)
    log_weights: Floats = claim.model.densities(points).joint - claim.log_density(points)
    k, evidence = pareto_k(log_weights), truth.log_evidence
    if np.isneginf(log_weights).any():
        return Estimate(np.array(np.inf), np.array(0.0)), k
    if claim.has_own_sampler:  # It need not be normalised, so its own weights must give the total.
        level = logsumexp(log_weights, b=1 / len(log_weights))
        terms = np.exp(log_weights - level) - 1 + level - log_weights
        return Estimate.of_replicates(terms) if k <= MOST_PARETO_K else unknown, k
    if evidence is None:
        return unknown, k
    bound = Estimate.of_replicates(log_weights)
    kl = np.maximum(evidence.value - bound.value, 0)
    return Estimate(kl, np.hypot(evidence.error, bound.error)), k


@in_float64
@np.errstate(all="ignore")
def grade_approximation(
    model: Callable[..., Any],
    approximation: Any,
    data: Any,
    seed: int = 0,
    *,
    tolerance: float = 0.1,
    kl_tolerance: float = 0.1,
) -> Grade:
    """Grade an approximate posterior: Laplace's, assumed-density filtering, mean field or other.

    The verdict is `inconclusive` where Monte Carlo error leaves it open.

    Args:
        model: a NumPyro model whose latent sites are continuous.
        approximation: in any form that `validate_update` takes, over all the sites.
        data: the one argument of both, or a tuple or a dict of several.
        seed: the same seed gives the same result.
        tolerance: for the error of each mean, in posterior standard deviations, and for the
            relative error of each variance.
        kl_tolerance: for KL(approximation ‖ posterior), in nats.
    """
    tolerance, most = positive("tolerance", tolerance), positive("kl_tolerance", kl_tolerance)
    found = _compare(model, approximation, data, generator(seed, "grade"), some=False)
    if isinstance(found, Grade):
        return found
    errors, (kl, k) = _errors(*found), _divergence(*found)
    errors["off"] = (
        errors["error"].abs() - limit(len(errors)) * errors["standard_error"] > tolerance
    )
    verdict = worst(
        _within(errors["error"], errors["standard_error"], tolerance, limit(len(errors))),
        _within(kl.value, kl.error, most, limit(1)),
    )
    divergence = f"is {kl.value:.3g} ± {kl.error:.1g}, and {most:g} is allowed."
    if not np.isfinite(kl.value):
        outside = "is infinite: it allows values that the model rules out."
        divergence = outside if kl.value > 0 else "is unknown: importance sampling was unreliable."
    messages = [
        f"Its KL divergence from the posterior {divergence}",
        *_largest(errors),
        f"The tolerances are {tolerance:g} sd and {100 * tolerance:g}%.",
        f"Pareto k is {k:.2f}, so importance sampling from it is "
        f"{'reliable' if k <= MOST_PARETO_K else 'unreliable'}.",
    ]
    return Grade(verdict, messages, errors, float(kl.value), float(kl.error), k)


@in_float64
@np.errstate(all="ignore")
def validate_moments(
    model: Callable[..., Any],
    approximation: Any,
    data: Any,
    seed: int = 0,
    *,
    resolution: float = 0.01,
) -> Grade:
    """Check that an approximation has the posterior's means and variances, as TrueSkill should.

    Args:
        model: a NumPyro model whose latent sites are continuous.
        approximation: in any form that `validate_update` takes, over any of the sites.
        data: the one argument of both, or a tuple or a dict of several.
        seed: the same seed gives the same result.
        resolution: any error beyond Monte Carlo's fails. A pass also needs errors of this size to
            be ruled out: in standard deviations for a mean, and relative for a variance.
    """
    resolution = positive("resolution", resolution)
    found = _compare(model, approximation, data, generator(seed, "moments"), some=True)
    if isinstance(found, Grade):
        return found
    errors = _errors(*found)
    error, spread, margin = errors["error"], errors["standard_error"], limit(len(errors))
    errors["off"] = error.abs() > margin * spread + 1e-6
    verdict = "fail" if errors["off"].any() else _within(error, spread, resolution, margin)
    messages = [
        f"The {line['statistic']} of {line['quantity']} is wrong: you gave {line['claimed']:.5g}, "
        f"and the posterior's is {line['posterior']:.5g}."
        for line in errors[errors["off"]].head(4).to_dict("records")
    ]
    bound = f"{(error.abs() + MARGIN * spread).max():.1g}"
    agree = [f"The means and variances are matched, to within {bound} of an sd or a variance."]
    coarse = [f"A pass needs {resolution:g}."] * (verdict == "inconclusive")
    return Grade(verdict, messages or agree + coarse, errors)
