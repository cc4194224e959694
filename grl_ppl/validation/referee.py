"""The sampling check: draws of the closed form, compared with those of the model's posterior.

The posterior's come from NUTS on the model's own density, or from `Exact` where NUTS cannot go.
"""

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
from grl_ppl.validation.corrections import indexed
from grl_ppl.validation.drawn import Drawn, draw_claimed, log_claimed
from grl_ppl.validation.exact import Exact
from grl_ppl.validation.subject import Box, Subject, Values
from grl_ppl.validation.variates import Rng
from grl_ppl.validation.verdict import FALSE_ALARMS, Verdict

CHAINS = 4
LEVELS = 0.1, 0.5, 0.9
MOST_VALUES = 10
"""Of a discrete scalar, the shares of the commonest values are compared."""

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
        return -(self.subject.log_joint(data, values) + jacobian)

    def jump(self, arguments: Arguments, z: Values, key: Array) -> Values | None:
        """An independence Metropolis-Hastings move, which crosses between separated modes.

        The claim proposes and the model's density decides, so the chain still follows the model.
        """
        data, charts, claims = arguments
        if claims is None:
            return None

        def log_weight(values: Values) -> Array:
            return self.subject.log_joint(data, values) - log_claimed(claims, values)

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
    source: str = "NUTS"
    """Where the posterior's draws came from."""


def _nuts(claims: Drawn, rng: Rng, draws: int, attempt: int, diverged: int) -> tuple[Run, Health]:
    # All chains can sit in one mode and look healthy, so any second look at a mixture jumps.
    data, subject = claims.claim.model.compiled
    run = run_nuts(
        _Referee(subject),
        [(data, claims.charts, claims.mixtures if attempt else None)] * CHAINS,
        {name: chart.z_shape for name, chart in claims.charts.items()},
        rng,
        draws=draws * 2**attempt,
        attempt=diverged,
        task="Refereeing the update",
    )
    scaled = np.concatenate(list(_flat(claims, run.draws, 2).values()), -1)
    return run, Health.of(scaled, run.stats["diverging"].sum())


def _independent(exact: Exact, rng: Rng, draws: int) -> tuple[Run, Health]:
    values = exact.draw(CHAINS * draws, rng)
    chains = {name: x.reshape(CHAINS, draws, *x.shape[1:]) for name, x in values.items()}
    return Run(chains, {}), Health.independent(CHAINS * draws)


def healthy_chains(claims: Drawn, rng: Rng, draws: int) -> tuple[Run, Health]:
    """Draws of NUTS, from longer runs until they are healthy or the attempts are spent."""
    diverged = 0
    for attempt in range(ATTEMPTS):
        run, health = _nuts(claims, rng, draws, attempt, diverged)
        if not health.faults:
            break
        diverged += health.divergences > 0
    return run, health


def check_sampling(claims: Drawn, rng: Rng, draws: int, exact: Exact | None = None) -> Sampling:
    """Sample until the draws agree with the claim, or healthy ones disagree with it twice."""
    diverged, disagreed = 0, False
    for attempt in range(ATTEMPTS):
        if exact:
            run, health = _independent(exact, rng, 5 * draws)
        else:
            run, health = _nuts(claims, rng, draws, attempt, diverged)
        jumps = attempt > 0 and not exact and claims.mixtures is not None
        result = _judge(claims, run, health, "Exact sampling" if exact else "NUTS", jumps=jumps)
        if result.verdict == "pass" or (result.verdict == "fail" and disagreed):
            break
        disagreed = result.verdict == "fail"
        diverged += health.divergences > 0
    return result


def _flat(claims: Drawn, values: Values, leading: int) -> dict[str, Floats]:
    scaled = {name: on_log_scale(claims.charts.get(name), x) for name, x in values.items()}
    return {name: x.reshape(*x.shape[:leading], -1) for name, x in scaled.items()}


type Statistic = tuple[str, str, str, Floats, Floats]
"""Site, quantity, statistic, and a function of θ in [0, 1] over both sets of draws."""


def _shares(site: str, name: str, claimed: Array, sampled: Array) -> Iterator[Statistic]:
    if claimed.dtype.kind == "i":
        values, counts = np.unique(np.append(claimed, sampled), return_counts=True)
        if len(values) <= MOST_VALUES:
            for value in values[np.argsort(-counts)[: 1 if len(values) == 2 else None]]:
                yield site, name, f"share equal to {value}", claimed == value, sampled == value
            return
    for level, cut in zip(LEVELS, np.quantile(claimed, LEVELS, method="lower"), strict=True):
        yield site, name, f"share below its {level:.0%} quantile", claimed < cut, sampled < cut


def _dependence(claims: Drawn, together: Values) -> Iterator[tuple[str, Floats, Floats]]:
    """Scalars do not show a wrong dependence between them, but the log density does."""
    claim, model = claims.claim, claims.claim.model
    vectors = {site: law for site, law in claim.laws.items() if law.batch_shape != law.shape}
    if claims.marginals:
        for site, law in vectors.items():
            both = (law.log_density(values[site]) for values in (claims.draws, together))
            first, second = (x.reshape(len(x), -1) for x in both)
            for i, unit in enumerate(np.ndindex(law.batch_shape)):
                yield indexed(site, unit), first[:, i], second[:, i]
    elif claim.has_own_sampler:
        yield "the model", model.densities(claims.draws).joint, model.densities(together).joint


def _statistics(claims: Drawn, run: Run) -> Iterator[Statistic]:
    claimed, sampled = _flat(claims, claims.draws, 1), _flat(claims, run.draws, 2)
    for site in claimed:
        for i, name in enumerate(claims.names(site)):
            yield from _shares(site, name, claimed[site][:, i], sampled[site][..., i])
    together = {site: pooled(values) for site, values in run.draws.items()}
    for name, of_claim, of_run in _dependence(claims, together):
        yield from _shares("", f"log density of {name}", of_claim, of_run.reshape(CHAINS, -1))
    both = zip(
        claims.responsibilities(claims.draws), claims.responsibilities(together), strict=True
    )
    for (site, name, of_claim), (_, _, of_run) in both:
        yield site, name, "mean responsibility", of_claim, of_run.reshape(CHAINS, -1)


def _comparisons(claims: Drawn, run: Run) -> pd.DataFrame:
    *labels, claimed, sampled = zip(*_statistics(claims, run), strict=True)
    chains = np.stack(sampled, -1)
    count = chains[..., 0].size
    ess = np.fmin(diagnose("ess", chains, method="mean"), count)
    table = pd.DataFrame(dict(zip(("site", "quantity", "statistic"), labels, strict=True)))
    table["claimed"] = [np.mean(values) for values in claimed]
    table["claimed_from"] = "draws"
    table["sampled"] = chains.mean((0, 1))
    # The larger variance keeps a rare event that one side happened to miss from looking certain.
    variance = np.array([np.var(values) for values in claimed])
    squared = np.maximum(variance, chains.var((0, 1))) / ess + variance / len(claimed[0])
    table["standard_error"] = np.maximum(np.sqrt(squared), 1 / count)
    table["z"] = (table["sampled"] - table["claimed"]) / table["standard_error"]
    return table


def on_natural_scale(claims: Drawn, site: str, values: Floats) -> Floats:
    """(n, ...) -> (n, scalars), with probabilities kept as logs turned back."""
    chart = claims.charts.get(site)
    in_logs = isinstance(chart, RowChart) and chart.in_logs
    return (np.exp(values) if in_logs else values).reshape(len(values), -1)


def _moments(claims: Drawn, run: Run) -> Iterator[dict[str, Any]]:
    """Means and sds, shown but not tested: on skewed rows, a fifth of exact samples would fail."""
    for site, draws in claims.draws.items():
        both = draws, pooled(run.draws[site])
        claimed, sampled = (on_natural_scale(claims, site, values) for values in both)
        mean, variance = claims.moments.get(site) or (claimed.mean(0), claimed.var(0))
        source = "formula" if site in claims.moments else "draws"
        summaries = {"mean": (mean, sampled.mean(0)), "sd": (np.sqrt(variance), sampled.std(0))}
        for statistic, columns in summaries.items():
            for name, of_claim, of_run in zip(claims.names(site), *columns, strict=True):
                labels = {"site": site, "quantity": name, "statistic": statistic}
                yield labels | {"claimed": of_claim, "claimed_from": source, "sampled": of_run}


def _judge(claims: Drawn, run: Run, health: Health, source: str, *, jumps: bool) -> Sampling:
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
            f"{source} agrees: the largest of {len(tests)} differences is {abs(worst['z']):.1f} "
            f"standard errors, and {limit:.1f} are allowed.",
        )
    elif claims.representable:
        verdict, message = (
            "fail",
            f"{source} disagrees in {table['off'].sum()} of {len(tests)} comparisons. The worst is "
            f"{worst['quantity']}: its {worst['statistic']} is {worst['sampled']:.3g}, not "
            f"{worst['claimed']:.3g}, which is {abs(worst['z']):.1f} standard errors.",
        )
    else:
        verdict, message = (
            "inconclusive",
            "NUTS cannot check this model: some of its mass lies nearer to 0 or 1 than floats "
            "can hold.",
        )
    return Sampling(verdict, message, table, health, limit, jumps, run, source)
