import jax
import numpy as np
import oracles
import pytest
from numpyro.infer import MCMC, NUTS
from numpyro.infer.util import log_density
from scipy import stats
from scipy.special import expit, softmax

import grl_ppl as grl
from grl_ppl.model.temperature import default_temperatures

REWARDS = np.broadcast_to(np.array([0, 10.0])[:, None, None], (2, 2, 2))
THETA = np.array([0.6, 0.4, 0.3, 0.7, 0.25, 0.75, 0.45, 0.55])
PI = np.array([[0.2, 0.8], [0.9, 0.1]])


def conditional(coupling, temperature, p, pi):
    """P(π | θ) in the two-state world; Z by Gauss-Legendre quadrature."""
    value, q = oracles.enumerated(p, REWARDS, 0.99)
    if coupling == "per_state":
        return (softmax(q / temperature, axis=1) * 2 * pi).sum(1).prod()

    def boltzmann(policies):
        regret = value - oracles.policy_values(p, REWARDS, 0.99, policies)
        losses = {"worst_case": regret.max(-1), "start": regret[..., 0], "average": regret.mean(-1)}
        return np.exp(-losses[coupling] / temperature)

    nodes, weights = np.polynomial.legendre.leggauss(40)
    first = np.stack(np.meshgrid((nodes + 1) / 2, (nodes + 1) / 2), -1)
    return boltzmann(pi) / (weights @ boltzmann(np.stack([first, 1 - first], -1)) @ weights / 4)


@pytest.mark.parametrize(
    ("coupling", "temperature", "tolerance"),
    [
        ("per_state", 0.5, 1e-9),
        ("worst_case", 50, 0.02),
        ("start", 50, 0.02),
        ("average", 50, 0.02),
    ],
)
@pytest.mark.usefixtures("float64")
def test_log_joint(two_state, coupling, temperature, tolerance):
    problem = two_state.with_expert(coupling=coupling, temperature=temperature)
    p = THETA.reshape(2, 2, 2)
    expected = (
        stats.beta.logpdf(THETA[::2], *problem.prior.reshape(4, 2).T).sum()
        + stats.beta.logpdf(PI[:, 0], *problem.opinions.T).sum()
        + np.log(conditional(coupling, temperature, p, PI))
        + (np.asarray(problem.counts) * np.log(p)).sum()
    )

    def log_joint(counts):
        return log_density(grl.model, (problem, counts), {}, {"theta": THETA, "pi": PI})[0]

    assert jax.jit(lambda: log_joint(problem.counts))() == pytest.approx(expected, abs=tolerance)
    assert jax.jit(log_joint)(np.asarray(problem.counts)) == pytest.approx(expected, abs=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("double", [True, False])
def test_stock_nuts_agrees_with_sample(two_state, double):
    with jax.enable_x64(double):
        mcmc = MCMC(NUTS(grl.model), num_warmup=500, num_samples=6000, progress_bar=False)
        mcmc.run(jax.random.key(0), two_state, two_state.counts)
        stock = jax.tree.map(np.asarray, mcmc.get_samples(group_by_chain=True))
    ours = grl.sample(two_state, two_state.counts, draws=4000)["posterior"]
    assert stock["theta"].dtype == (np.float64 if double else np.float32)
    for site in "theta", "pi":
        oracles.assert_agree(oracles.chain_mean(stock[site]), oracles.chain_mean(ours[site]))


def test_default_temperature_is_a_quarter_of_the_advantages_spread(two_state):
    p = oracles.dirichlet_tables(np.random.default_rng(0), two_state.prior.reshape(2, 2, 2), 50_000)
    q = oracles.enumerated(p, REWARDS, 0.99)[1]
    expected = stats.iqr(q[..., 0] - q.mean(-1), axis=0) / 1.35 / 4
    # The interquartile range of 4,000 normal draws has a standard error of 1.8%.
    np.testing.assert_allclose(default_temperatures(two_state), expected, rtol=oracles.Z * 0.02)


def test_a_state_whose_actions_always_tie_drops_out(two_state):
    content = two_state.to_dict() | {"shared": {"x": {"prior": {"u": 1, "v": 1}}}, "truth": None}
    same = {"shared": "x", "to": {"u": "s1", "v": "s2"}}
    content["transitions"]["s2"] = {"a1": same, "a2": same}
    assert np.isinf(default_temperatures(grl.Problem.from_dict(content))).tolist() == [False, True]


def test_an_inaccurate_normaliser_is_refused(two_state):
    with pytest.raises(grl.InputError, match=r"error of log Z.*per_state"):
        grl.sample(two_state.with_expert(coupling="worst_case", temperature=1))
    with pytest.raises(grl.InputError, match="state-action pairs"):
        grl.sample(grl.load_problem("bus_engine").with_expert(coupling="start"))


def test_an_opinion_counts_where_its_advantage_is_mostly_constant():
    end = {"known": {"end": 1}}
    content = {
        "states": ["a", "b", "win", "end"],
        "actions": ["go", "stop"],
        "terminal": ["win", "end"],
        "discount": 0.9,
        "rewards": {"a": {"stop": 5}, "b": {"stop": 5, "go": {"win": 10}}},
        "transitions": {
            "a": {"go": {"known": {"b": 1}}, "stop": end},
            "b": {"go": {"prior": {"win": 1, "end": 3}}, "stop": end},
        },
        "expert": {"opinions": {"a": {"best": "go", "confidence": 0.99}}, "doubt": 0},
    }
    tree = grl.sample(grl.Problem.from_dict(content))
    temperature = float(tree["constant_data"]["temperature"][0])
    win = np.linspace(0, 1, 20_001)
    go = expit((0.9 * np.maximum(5, 10 * win) - 5) / temperature)
    density = (1 - win) ** 2 * (0.99 * go + 0.01 * (1 - go))
    mean = win @ density / density.sum()
    assert mean > 0.5
    oracles.assert_agree(oracles.chain_mean(tree["posterior"]["theta"][..., 0]), (mean, 0))
