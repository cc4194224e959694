"""The figures of the three worked models in docs/own_model.md.

Run: uv run python -m inference.worked_models [--hiv] [--cav CAV.csv] [--steals STEALS.csv]
CAV.csv has the columns PTNUM, years and state of the data set `cav` in the R package msm.
STEALS.csv has season, runner, chances, safe and out. Neither is included.
"""

import argparse
import sys

import jax
import numpy as np
import pandas as pd
from numpyro import handlers
from numpyro.infer.util import log_density
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import binom

import grl_ppl as grl
from grl_ppl.models import heart_transplants, hiv_therapy, stolen_bases
from inference.tables import Table

PUBLISHED_RATES = 0.1279, 0.0425, 0.2251, 0.3426, 0.0403, 0.1306, 0.3065
"""The published maximum-likelihood rates a year."""


def hiv() -> Table:
    """At the observed frequencies, and over 100,000 draws."""
    cohort = np.array(hiv_therapy.COHORT)
    point = hiv_therapy.transitions(cohort / cohort.sum(1)[:, None], hiv_therapy.RELATIVE_RISK)
    each, gain = hiv_therapy.outcomes(point), hiv_therapy.gains(point)
    yield "figure", "value"
    yield "costs", ", ".join(f"{cost:,.2f}" for cost in each["cost"].values)
    yield "life years", ", ".join(f"{years:.4f}" for years in each["life_years"].values)
    yield "cost of a life year gained", f"{gain['cost'] / gain['life_years']:,.2f}"
    problem = hiv_therapy.problem()
    theta = grl.sample(problem, draws=25_000)["posterior"]["theta"]
    gain = hiv_therapy.gains(problem.transitions(theta))
    years, worth = gain["life_years"], (7000 * gain["life_years"] > gain["cost"]).to_numpy()
    yield "life years gained, mean and sd", f"{years.mean():.3f}, {years.std():.3f}"
    batches = worth.reshape(100, -1).mean(1)
    yield "P(worth 7,000 a year)", f"{batches.mean():.4f} ± {batches.std(ddof=1) / 10:.4f}"


def transplants(path: str) -> Table:
    """The mode of the rates' density beside the published estimates, and their posterior."""
    visits = pd.read_csv(path).rename(columns={"PTNUM": "patient"})
    problem = heart_transplants.problem(visits)

    @jax.jit
    @jax.value_and_grad
    def loss(log_rates: jax.Array) -> jax.Array:
        return -log_density(grl.model, (problem,), {}, {"rates": jax.numpy.exp(log_rates)})[0]

    mode = np.exp(minimize(loss, np.full(7, -2.0), jac=True).x)
    posterior = grl.sample(problem, draws=2500)["posterior"]
    rates = posterior["rates"].to_numpy().reshape(-1, 7)
    yield "figure", "published", "mode", "off by", "mean", "sd"
    columns = heart_transplants.MOVES, PUBLISHED_RATES, mode, rates.mean(0), rates.std(0)
    for (s, t), published, found, mean, sd in zip(*columns, strict=True):
        off = f"{found / published - 1:+.2%}"
        yield f"{s} → {t}", published, f"{found:.4f}", off, f"{mean:.3f}", f"{sd:.3f}"
    trace = handlers.trace(handlers.substitute(grl.model, {"rates": mode})).get_trace(problem)
    deviance = -2 * trace["own_factor"]["fn"].log_factor
    yield "−2 log likelihood", 3968.798, f"{deviance:.3f}", "", "", ""
    life, at_mode = posterior["value"].sel(state="well"), trace["value"]["value"][0]
    yield "life expectancy", "", f"{at_mode:.2f}", "", f"{life.mean():.2f}", f"{life.std():.2f}"


def logistic_regression(x: np.ndarray, log: pd.DataFrame) -> np.ndarray:
    """Each runner's P(safe), by maximum likelihood."""

    def loss(w: np.ndarray) -> float:
        return -binom.logpmf(log["safe"], log.sum(axis=1), expit(w[0] + w[1] * x)).sum()

    intercept, slope = minimize(loss, np.zeros(2)).x
    return expit(intercept + slope * x)


def predictions(tries: pd.Series, log: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each runner's P(safe) after the log, by each method."""
    separate, pooled = stolen_bases.unpooled(tries), stolen_bases.problem(tries)
    problems = {
        "separate priors": separate.without_expert(),
        "separate priors, opinions": separate,
        "pooled, covariate": pooled.without_expert(),
        "pooled, covariate, opinions": pooled,
    }
    found = {}
    for name, problem in problems.items():
        tree = grl.sample(problem, stolen_bases.counts(problem, log), chains=2)
        mean = tree["posterior"].mean(["chain", "draw"])
        found[name] = mean["theta"].to_numpy()[::2]
        if "slope" in mean:
            print(f"{name}: slope {mean.slope:.2f}, spread {mean.spread:.2f}", file=sys.stderr)
    return found | {"logistic regression": logistic_regression(stolen_bases.covariate(tries), log)}


def steals(path: str) -> Table:
    """Each attempt is in its season's log with probability 1/5, and the rest are scored."""
    rng, scores = np.random.default_rng(0), {}
    for season, runners in pd.read_csv(path, index_col="runner").groupby("season"):
        attempts = runners[["safe", "out"]]
        log = pd.DataFrame(rng.binomial(attempts, 0.2), attempts.index, attempts.columns)
        safe, out = (attempts - log).to_numpy().T
        found = predictions(attempts.sum(axis=1) / runners["chances"], log)
        scores[season] = {name: safe @ np.log(p) + out @ np.log1p(-p) for name, p in found.items()}
        print(season, np.round(list(scores[season].values()), 1), file=sys.stderr)
    by_season = pd.DataFrame(scores).T

    def lead(name: str, other: str) -> str:
        gap = by_season[name] - by_season[other]
        return f"{gap.sum():+.0f} ± {gap.std() * len(gap) ** 0.5:.0f} ({(gap > 0).sum()})"

    yield "model", "log score", "over separate priors (seasons won)", "over the regression"
    for name in by_season:
        leads = lead(name, "separate priors"), lead(name, "logistic regression")
        yield name, f"{by_season[name].sum():,.0f}", *leads


def main() -> None:
    """Print the tables that the command line asks for."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hiv", action="store_true")
    parser.add_argument("--cav")
    parser.add_argument("--steals")
    asked = parser.parse_args()
    tables = asked.hiv and hiv(), asked.cav and transplants(asked.cav)
    tables += (asked.steals and steals(asked.steals),)
    if not any(tables):
        parser.error("give at least one of --hiv, --cav and --steals")
    for rows in filter(None, tables):
        heading = next(rows)
        print(f"\n| {' | '.join(heading)} |\n{'|---' * len(heading)}|")
        for row in rows:
            print(f"| {' | '.join(map(str, row))} |", flush=True)


if __name__ == "__main__":
    with jax.enable_x64():
        main()
