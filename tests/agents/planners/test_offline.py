from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
import pytest
import xarray as xr
from oracles import assert_agree

import grl_ppl as grl
from grl_ppl.agents.planners import BayesAdaptiveMDP, controller, load_policy, solve_offline
from grl_ppl.agents.planners.basis import Basis
from grl_ppl.agents.planners.monomials import Monomials, beliefs_after
from grl_ppl.agents.runner import simulate
from grl_ppl.agents.tracker import Tracker
from grl_ppl.agents.world import Environments

FIXTURES = Path(__file__).parent / "fixtures"
EXACT = {"project": False, "leaf": "zero"}


@pytest.fixture(scope="module")
def solved(linked_arms):
    return {
        "beetle": solve_offline(linked_arms, "beetle", points=300),
        "controller": solve_offline(linked_arms, "controller", nodes=2),
    }


def test_monomials_have_the_means_that_draws_give(tangle):
    rng, tracker, theta = (
        np.random.default_rng(0),
        Tracker.of(tangle),
        tangle.sample(200_000).to_numpy(),
    )
    exponents, counts = rng.poisson(0.5, (6, 7)), rng.poisson(0.3, (3, 7))
    seen, log_evidence = beliefs_after(tracker, counts)
    found = np.exp(
        Monomials.of(tracker, exponents).padded().log_means(tracker, seen)[:, :6].T + log_evidence
    )
    each = np.exp(np.log(theta) @ (exponents[:, None] + counts).reshape(-1, 7).T)
    assert_agree((found.ravel(), 0), (each.mean(0), each.std(0) / len(each) ** 0.5))


def test_projecting_a_member_of_the_span_changes_nothing(tangle):
    tracker = Tracker.of(tangle)
    basis = Basis.projecting(tracker, Basis.complete(tracker, 2).exponents, 100)
    assert len(basis.exponents) == 15  # Quadratics in four free parameters.
    theta = tangle.sample(20).to_numpy()
    f = (theta[:, None] ** basis.exponents).prod(-1) * np.exp(basis.log_scale)
    polynomial = (3 * basis.one - basis.one @ basis.times[0]) @ basis.times[5]
    np.testing.assert_allclose(
        f @ (polynomial @ basis.mixing), (3 - theta[:, 0]) * theta[:, 5], atol=1e-9
    )


@pytest.mark.parametrize(("sweeps", "total"), [(2, 13 / 12), (3, 5 / 3), (4, 41 / 18)])
def test_unprojected_beetle_earns_the_known_totals(bandit, sweeps, total):
    assert solve_offline(bandit(), sweeps=sweeps, **EXACT).value == pytest.approx(total, abs=1e-11)


def test_unprojected_beetle_is_exact_for_mixtures(linked_arms, tangle, enumerated):
    for belief in linked_arms, tangle:
        found = solve_offline(belief, sweeps=4, **EXACT).value
        assert found == pytest.approx(max(enumerated(belief, 4)), 1e-10)


def test_projected_beetle_nears_the_exact_value_as_its_basis_grows(linked_arms):
    exact = BayesAdaptiveMDP(linked_arms).q(8).max()
    options = {"sweeps": 8, "steps": 8, "leaf": "zero", "points": 500}
    few, many = (abs(solve_offline(linked_arms, bases=n, **options).value - exact) for n in (1, 60))
    assert many < 1e-3 < 0.03 < few


@pytest.mark.parametrize("method", ["beetle", "controller"])
def test_an_agent_earns_what_its_policy_claims(linked_arms, solved, build, tmp_path, method):
    policy, runs = solved[method], 1024
    policy.save(tmp_path / "policy.nc")
    agent = build(f"{method}:policy={tmp_path / 'policy.nc'}", linked_arms)
    thetas = linked_arms.sample(runs).to_numpy()
    totals = simulate(
        agent, Environments.of(linked_arms.problem, thetas), 20, runs, 0, method
    ).reward
    returns = np.diff(totals, prepend=0) @ 0.6 ** np.arange(20)
    claimed = policy.value, np.nan_to_num(policy.value_se)
    assert_agree((returns.mean(), returns.std() / runs**0.5), claimed)
    # Pulling the better-looking arm for ever earns 1.42, and the optimum is 1.66.
    best = BayesAdaptiveMDP(linked_arms).q(14).max()
    assert best - 0.02 - 4.5 * claimed[1] < policy.value < best + 0.002 + 4.5 * claimed[1]


def test_the_controllers_gradient_equals_finite_differences(tangle, float64):
    rng, mdp = np.random.default_rng(0), tangle.problem.mdp
    logits, way = (
        controller.Automaton(rng.normal(size=(3, 2, 3)), rng.normal(size=(len(mdp.state), 2, 2)))
        for _ in range(2)
    )
    setting = jax.device_put((mdp, tangle.problem.start, tangle.sample(5).to_numpy()))
    both = jax.jit(jax.value_and_grad(controller.mean_value, has_aux=True))
    up, down = (
        both(jax.tree.map(lambda a, b, h=h: a + h * b, logits, way), *setting)[0][0]
        for h in (1e-5, -1e-5)
    )
    slope = sum(np.vdot(*each) for each in zip(both(logits, *setting)[1], way, strict=True))
    assert slope == pytest.approx(float(up - down) / 2e-5, 1e-6)


def test_one_node_reaches_the_optimum_of_a_known_world():
    chain = grl.load_problem("chain_tied")
    found = solve_offline(replace(chain, prior=1e9 * chain.truth), "controller", nodes=1)
    assert found.value == pytest.approx(61.3795, abs=2e-3)


@pytest.mark.parametrize("method", ["beetle", "controller"])
def test_a_file_holds_the_policy_and_old_files_still_load(solved, linked_arms, tmp_path, method):
    solved[method].save(tmp_path / "new" / "policy.nc")
    loaded = load_policy(tmp_path / "new" / "policy.nc")
    xr.testing.assert_identical(loaded.tables, solved[method].tables)
    assert repr(loaded) == repr(solved[method])
    agent = grl.Agent(method, linked_arms, policy=FIXTURES / f"{method}_v1.nc")
    assert agent.act("lose") == "left"
    agent.observe("lose", "left", "lose")
    assert agent.act("lose") == "right"


def test_a_failed_save_leaves_the_earlier_file(solved, tmp_path, monkeypatch):
    solved["controller"].save(path := tmp_path / "policy.nc")

    def fill_the_disk(self, content):
        self.write_text("half")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(grl.InputError, match="No space left"):
        solved["beetle"].save(path)
    assert load_policy(path).method == "controller"
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda d: d.assign_attrs(format_version=2), "format version 2"),
        (lambda d: d.assign_attrs(format="grl_ppl belief"), "not a saved policy"),
        (lambda d: d.assign(alpha_action=d["alpha_action"] + 5), "damaged"),
        (lambda d: d.assign(coefficient=d["coefficient"] * np.nan), "damaged"),
        (lambda d: d.isel(entry=slice(3)), "damaged"),
        (lambda d: d.drop_vars("log_scale"), "damaged"),
    ],
)
def test_spoilt_files_are_refused(tmp_path, spoil, message):
    spoil(xr.load_dataset(FIXTURES / "beetle_v1.nc")).to_netcdf(
        tmp_path / "policy.nc", engine="h5netcdf"
    )
    with pytest.raises(grl.InputError, match=message):
        load_policy(tmp_path / "policy.nc")


def test_a_policy_is_only_for_its_own_problem_and_agent(solved, linked_arms, bandit, tmp_path):
    (tmp_path / "cut.nc").write_bytes((FIXTURES / "beetle_v1.nc").read_bytes()[:3000])
    for method, known, options, message in [
        ("beetle", bandit((2, 1), discount=0.7), {}, "differs in its discount, shared"),
        ("controller", linked_arms, {}, "beetle solved it"),
        ("beetle", linked_arms, {"points": 5}, "already solved"),
        ("beetle", linked_arms, {"policy": tmp_path / "none.nc"}, "cannot read"),
        ("beetle", linked_arms, {"policy": tmp_path / "cut.nc"}, "damaged"),
    ]:
        with pytest.raises(grl.InputError, match=message):
            grl.Agent(method, known, **{"policy": solved["beetle"]} | options)
