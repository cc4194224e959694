"""Replicates of simulation-based calibration a second: `grl.calibrate` against simuk.

Both run NUTS on `two_state` with 5 observations a row: one chain of 500 + 495 steps a replicate.
simuk draws its worlds without the tilt, which spares it work. Times include compilation.

Run: uv run --with-requirements benchmarks/peers.txt python -m benchmarks.calibration
"""

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from numpyro.infer import NUTS
from simuk import SBC

import grl_ppl as grl
from benchmarks.plain_numpyro import optimal_q
from benchmarks.timing import header, line, timed
from grl_ppl.checks.calibration import DRAWS, SPACING
from grl_ppl.sampling.nuts import WARM_UP

PROBLEM = grl.load_problem("two_state").with_expert(temperature=0.5)


def model(counts=None):
    """The same model, by hand."""
    theta = numpyro.sample("theta", dist.Dirichlet(PROBLEM.prior.reshape(2, 2, 2)).to_event(2))
    best = jax.nn.softmax(optimal_q(theta, jnp.array([[0.0, 0], [10, 10]]), 0.99) / 0.5)
    numpyro.factor("expert", jnp.log((best * PROBLEM.mean_opinions).sum(1)).sum())
    numpyro.sample("counts", dist.Multinomial(5, theta).to_event(2), obs=counts)


def by_simuk(replicates: int) -> None:
    """Run it."""
    lengths = {"num_warmup": WARM_UP, "num_samples": DRAWS * SPACING}
    data = {"counts": jnp.full((2, 2, 2), jnp.array([2, 3]))}
    sbc = SBC(NUTS(model), num_simulations=replicates, sample_kwargs=lengths, seed=0, data_dir=data)
    sbc.run_simulations()


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    by_simuk(1)
    theirs = 10 / timed(lambda: by_simuk(10))[1]
    header("tool", "replicates", "a second", "ratio")
    line("simuk", 10, f"{theirs:.2f}", 1)
    for subject, state in ("nuts", "first run"), ("nuts", "again"), ("sampler", "first run"):
        ours = 500 / timed(lambda s=subject: grl.calibrate(PROBLEM, 500, subjects=[s]))[1]
        line(f"`grl.calibrate`, {subject}, {state}", 500, f"{ours:.0f}", f"{ours / theirs:.0f}")
