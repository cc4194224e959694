"""Who should try to steal a base? Partial pooling, a covariate and an expert's opinions.

Each runner is a state. Stealing pays 0.2 runs if he is safe and -0.45 if he is out, and staying
pays nothing. With x the standardised log of how often he tries:

    logit P(safe) ~ N(intercept + slope · x, spread²)
    intercept ~ N(logit 0.7, 0.5²)        slope ~ N(0, 0.5²)        spread ~ HalfNormal(0.5)

The opinion, at 0.8, is that he should steal if he tries more often than the median runner.
"""

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
from scipy.special import logit

import grl_ppl as grl

ENDS = ["safe", "out", "held"]


def covariate(tries: pd.Series) -> np.ndarray:
    """x, from each runner's attempts for each chance to steal."""
    if not (np.isfinite(tries).all() and (tries > 0).all() and tries.nunique() > 1):
        raise grl.InputError("tries: give rates above 0 that are not all the same.")
    logs = np.log(tries.to_numpy(float))
    return (logs - logs.mean()) / logs.std()


def unpooled(tries: pd.Series) -> grl.Problem:
    """The game and the opinions, with a separate prior for each runner in the index of `tries`."""
    runners = [str(runner) for runner in tries.index]
    moves = {
        "steal": {"mean": {"safe": 0.7, "out": 0.3}, "precision": 30},
        "stay": {"known": {"held": 1}},
    }
    best = np.where(tries > tries.median(), "steal", "stay").tolist()
    opinions = {r: {"best": b, "confidence": 0.8} for r, b in zip(runners, best, strict=True)}
    return grl.Problem.from_dict(
        {
            "states": runners + ENDS,
            "actions": ["steal", "stay"],
            "terminal": ENDS,
            "discount": 1,
            "rewards": {runner: {"steal": {"safe": 0.2, "out": -0.45}} for runner in runners},
            "transitions": dict.fromkeys(runners, moves),
            "expert": {"opinions": opinions},
        }
    )


def problem(tries: pd.Series) -> grl.Problem:
    """The same, with the runners pooled around a regression on how often they try."""
    x = covariate(tries)

    def prior() -> dict[str, jax.Array]:
        intercept = numpyro.sample("intercept", dist.Normal(logit(0.7), 0.5))
        slope = numpyro.sample("slope", dist.Normal(0, 0.5))
        spread = numpyro.sample("spread", dist.HalfNormal(0.5))
        # A runner has few attempts, so NUTS does better with his talent in units of the spread.
        with numpyro.plate("runners", len(x)):
            talent = numpyro.sample("talent", dist.Normal())
        # JAX remembers the precision at which it first met a NumPy array, so it gets a copy.
        odds = intercept + slope * x.copy() + spread * talent
        # θ is each runner's (safe, out) in turn, which spares the dense array of transitions.
        return {"theta": jax.nn.sigmoid(jnp.column_stack([odds, -odds])).ravel()}

    return unpooled(tries).with_prior(prior)


def counts(problem: grl.Problem, attempts: pd.DataFrame) -> grl.Counts:
    """The log, from a table of the columns `safe` and `out` whose index is the runners."""
    table = attempts[["safe", "out"]].rename_axis(index="state", columns="next_state")
    return grl.read_log(table.stack().reset_index(name="count").assign(action="steal"), problem)
