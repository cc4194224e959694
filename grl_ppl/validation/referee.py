"""The sampling check: NUTS on the model's own density, compared with draws of the closed form."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from scipy.special import ndtri

from grl_ppl.arrays import Array, Floats
from grl_ppl.model.priors.chart import RowChart
from grl_ppl.sampling.draws import pooled
from grl_ppl.sampling.health import ATTEMPTS, Health, diagnose
from grl_ppl.sampling.nuts import Run, run_nuts
from grl_ppl.validation.charts import Chart, on_log_scale
from grl_ppl.validation.claims import Claims, draw_claimed, log_claimed
from grl_ppl.validation.subject import Box, Subject, Values
from grl_ppl.validation.verdict import FALSE_ALARMS, Verdict

CHAINS = 4
LEVELS = 0.1, 0.5, 0.9

type Arguments = tuple[Box, dict[str, Chart], Box | None]
"""The data, the charts, and the claims if the chains may jump."""


@dataclass(frozen=True)
class _Referee:
    subject: Subject

    def record(self, arguments: Arguments, z: Values) -> Values:
        return {name: chart.value(z[name]) for name, chart in arguments[1].items()}

    def potential(self, arguments: Arguments, z: Values) -> Array:
        data, charts, _ = arguments
        values = self.record(arguments, z)
        jacobian = sum(chart.log_jacobian(z[name], values[name]) for name, chart in charts.items())
        return -(self.subject.log_terms(data, values).sum() + jacobian)

    def jump(self, arguments: Arguments, z: Values, key: Array) -> Values | None:
        """An independence Metropolis-Hastings move, which crosses between separated modes.

        The claim proposes and the model's density decides, so the chain still follows the model.
        """
        data, charts, claims = arguments
        if claims is None:
            return None

        def log_weight(values: Values) -> Array:
            return self.subject.log_terms(data, values).sum() - log_claimed(claims, values)

        draw_key, accept_key, *keys = jax.random.split(key, 2 + len(charts))
        drawn = draw_claimed(claims, draw_key)
        sites = zip(charts.items(), keys, strict=True)
        proposal = {name: chart.coordinates(drawn[name], own) for (name, chart), own in sites}
        gain = log_weight(self.record(arguments, proposal)) - log_weight(self.record(arguments, z))
        accept = jnp.log(jax.random.uniform(accept_key)) < gain
        accept &= jnp.isfinite(self.potential(arguments, proposal))
        return {name: jnp.where(accept, proposal[name], z[name]) for name in z}


@dataclass(frozen=True)
class Sampling:
    """The outcome of the sampling check."""

    verdict: Verdict
    message: str
    table: pd.DataFrame
    health: Health
    limit: float
    """The number of standard errors beyond which a comparison fails."""
    jumps: bool
    """Whether the chains needed jumps between modes."""
    run: Run


def check_sampling(
    subject: Subject, data: Box, claims: Claims, rng: np.random.Generator, draws: int
) -> Sampling:
    """Sample until the chains agree with the claim, or healthy ones disagree with it twice."""
    shapes = {name: chart.z_shape for name, chart in claims.charts.items()}
    diverged, disagreed = 0, False
    for attempt in range(ATTEMPTS):
        # All chains can sit in one mode and look healthy, so any second look at a mixture jumps.
        jumps = attempt > 0 and claims.has_mixture
        run = run_nuts(
            _Referee(subject),
            [(data, claims.charts, claims.box if jumps else None)] * CHAINS,
            shapes,
            rng,
            draws=draws * 2**attempt,
            attempt=diverged,
            task="Refereeing the update",
        )
        result = _judge(claims, run, jumps=jumps)
        if result.verdict == "pass" or (result.verdict == "fail" and disagreed):
            break
        disagreed = result.verdict == "fail"
        diverged += result.health.divergences > 0
    return result


def _flat(claims: Claims, values: Values, leading: int) -> dict[str, Floats]:
    scaled = {name: on_log_scale(chart, values[name]) for name, chart in claims.charts.items()}
    return {name: x.reshape(*x.shape[:leading], -1) for name, x in scaled.items()}


def _statistics(claims: Claims, run: Run) -> Iterator[tuple[str, str, str, Floats, Floats]]:
    """Site, quantity, statistic, and a function of θ in [0, 1] over both sets of draws."""
    claimed, sampled = _flat(claims, claims.draws, 1), _flat(claims, run.draws, 2)
    for site in claimed:
        cuts = np.quantile(claimed[site], LEVELS, axis=0, method="lower")
        for i, name in enumerate(claims.names(site)):
            for level, cut in zip(LEVELS, cuts[:, i], strict=True):
                below = claimed[site][:, i] < cut, sampled[site][..., i] < cut
                yield site, name, f"share below its {level:.0%} quantile", *below
    together = {site: pooled(values) for site, values in run.draws.items()}
    both = zip(
        claims.responsibilities(claims.draws), claims.responsibilities(together), strict=True
    )
    for (site, name, of_claim), (_, _, of_run) in both:
        yield site, name, "mean responsibility", of_claim, of_run.reshape(CHAINS, -1)


def _comparisons(claims: Claims, run: Run) -> pd.DataFrame:
    *labels, claimed, sampled = zip(*_statistics(claims, run), strict=True)
    chains = np.stack(sampled, -1)
    count = chains[..., 0].size
    ess = np.fmin(diagnose("ess", chains, method="mean"), count)
    table = pd.DataFrame(dict(zip(("site", "quantity", "statistic"), labels, strict=True)))
    table["claimed"] = [np.mean(values) for values in claimed]
    table["sampled"] = chains.mean((0, 1))
    # The larger variance keeps a rare event that one side happened to miss from looking certain.
    variance = np.array([np.var(values) for values in claimed])
    squared = np.maximum(variance, chains.var((0, 1))) / ess + variance / len(claimed[0])
    table["standard_error"] = np.maximum(np.sqrt(squared), 1 / count)
    table["z"] = (table["sampled"] - table["claimed"]) / table["standard_error"]
    return table


def on_natural_scale(claims: Claims, site: str, values: Floats) -> Floats:
    """(n, ...) -> (n, scalars), with probabilities kept as logs turned back."""
    chart = claims.charts[site]
    in_logs = isinstance(chart, RowChart) and chart.in_logs
    return (np.exp(values) if in_logs else values).reshape(len(values), -1)


def _moments(claims: Claims, run: Run) -> Iterator[dict[str, Any]]:
    """Means and sds, shown but not tested: on skewed rows, a fifth of exact samples would fail."""
    for site, draws in claims.draws.items():
        both = draws, pooled(run.draws[site])
        claimed, sampled = (on_natural_scale(claims, site, values) for values in both)
        for statistic, summary in (("mean", np.mean), ("sd", np.std)):
            columns = claims.names(site), summary(claimed, axis=0), summary(sampled, axis=0)
            for name, of_claim, of_run in zip(*columns, strict=True):
                labels = {"site": site, "quantity": name, "statistic": statistic}
                yield labels | {"claimed": of_claim, "sampled": of_run}


def _judge(claims: Claims, run: Run, *, jumps: bool) -> Sampling:
    scaled = np.concatenate(list(_flat(claims, run.draws, 2).values()), -1)
    health = Health.of(scaled, run.stats["diverging"].sum())
    tests = _comparisons(claims, run).sort_values("z", key=np.abs, ascending=False)
    limit = float(-ndtri(FALSE_ALARMS / 2 / len(tests)))
    table = pd.concat([tests, pd.DataFrame(_moments(claims, run))], ignore_index=True)
    table["off"] = table["z"].abs() > limit
    worst = table.iloc[0]

    verdict: Verdict
    if health.faults or tests["z"].isna().any():
        faults = "; ".join(health.faults) or "a comparison is NaN"
        verdict, message = "inconclusive", f"NUTS cannot check this model: {faults}."
    elif not worst["off"]:
        verdict, message = (
            "pass",
            f"NUTS agrees: the largest of {len(tests)} differences is {abs(worst['z']):.1f} "
            f"standard errors, and {limit:.1f} are allowed.",
        )
    elif claims.representable:
        verdict, message = (
            "fail",
            f"NUTS disagrees in {table['off'].sum()} of {len(tests)} comparisons. The worst is "
            f"{worst['quantity']}: its {worst['statistic']} is {worst['sampled']:.3g}, not "
            f"{worst['claimed']:.3g}, which is {abs(worst['z']):.1f} standard errors.",
        )
    else:
        verdict, message = (
            "inconclusive",
            "NUTS cannot check this model: some of its mass lies nearer to 0 or 1 than floats "
            "can hold.",
        )
    return Sampling(verdict, message, table, health, limit, jumps, run)
