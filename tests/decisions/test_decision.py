import json
import re
from itertools import product

import numpy as np
import oracles
import pandas as pd
import pytest
from scipy import stats
from typer.testing import CliRunner

import grl_ppl as grl
from grl_ppl.cli import options
from grl_ppl.cli.app import app
from grl_ppl.decisions import posterior
from grl_ppl.decisions.approximation import approximate
from grl_ppl.decisions.criteria import Criterion
from grl_ppl.decisions.decide import plan_on
from grl_ppl.model.counts import as_counts
from grl_ppl.model.world import Process, World
from grl_ppl.sampling.draws import Draws

R = np.broadcast_to(np.array([0.0, 10])[:, None, None], (2, 2, 2))
MIXED = np.array([[0.3, 0.7], [0.6, 0.4]])


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_evaluation_matches_importance_sampling_of_the_tilted_posterior(two_state):
    problem, counts = two_state.with_expert(temperature=0.5), two_state.counts
    result = grl.evaluate(problem, MIXED, counts, against={"other": MIXED[::-1]})
    alpha = problem.transitions(problem.prior) + np.asarray(counts)
    p = oracles.dirichlet_tables(np.random.default_rng(0), alpha, 100_000)
    best, q = oracles.enumerated(p, R, 0.99)
    weights = oracles.tilt(q, problem.opinions, 0.5, 0)
    logged = np.asarray(counts).sum(2) / np.asarray(counts).sum((1, 2))[:, None]
    ours, theirs = (oracles.policy_values(p, R, 0.99, pi)[:, 0] for pi in (MIXED, logged))
    found = result.to_dict()
    wins = result.value > result.values.sel(policy="logged")
    for sampled, exact in [
        (result.value, ours),
        (result.regret, best[:, 0] - ours),
        (wins, ours > theirs),
        (result.value < found["value"]["q05"], ours < found["value"]["q05"]),
    ]:
        oracles.assert_agree(oracles.chain_mean(sampled), oracles.weighted_mean(exact, weights))
    assert found["comparisons"]["logged"]["p_better"] == wins.mean()
    assert list(result.table.index) == ["this policy", "expert", "logged", "other"]
    assert found["approximation"]["sd"] == pytest.approx(found["value"]["sd"], rel=0.1)


def test_only_the_first_chains_choose_and_only_the_others_report(two_state, float64):
    counts = as_counts(two_state.without_expert(), None)
    first, second = ([[0.9, 0.1, 0.1, 0.9] * 2], [[0.1, 0.9, 0.8, 0.2] * 2])
    theta = np.array([first * 20, first * 20, second * 20, second * 20])
    plan = plan_on(
        Draws(counts, World(Process.of(counts.problem), theta)), Criterion.of("mean"), {}
    )
    np.testing.assert_array_equal(plan.policy, [[0, 1], [0, 1]])
    found = plan.to_dict()
    chosen, judged = oracles.policy_values(
        theta[1:3, 0].reshape(2, 2, 2, 2), R, 0.99, plan.policy.values
    )
    assert found["value"]["mean"] == pytest.approx(judged[0])
    assert found["criterion"]["score_when_chosen"] == pytest.approx(chosen[0])


def test_evaluating_a_plan_takes_other_draws(two_state):
    plan = grl.plan(two_state.without_expert(), draws=200)
    again = grl.evaluate(two_state.without_expert(), plan, draws=200)
    assert not np.isin(plan.value, again.value).any()
    assert grl.plan(two_state.without_expert(), draws=200).to_dict() == plan.to_dict()


def test_intervals_cover_the_true_value_in_worlds_from_the_tilted_prior(two_state):
    problem, rng = two_state.with_expert(temperature=0.5), np.random.default_rng(0)
    p = oracles.dirichlet_tables(rng, problem.transitions(problem.prior), 2000)
    weights = oracles.tilt(oracles.enumerated(p, R, 0.99)[1], problem.opinions, 0.5, 0)
    ranks = []
    for world in p[rng.random(len(p)) < weights][:30]:
        plan = grl.plan(problem, rng.multinomial(8, world), draws=400)
        truth = oracles.policy_values(world, R, 0.99, plan.policy.values)[0]
        ranks.append(float((plan.value < truth).mean()))
    assert len(ranks) == 30
    assert stats.kstest(ranks, "uniform").pvalue > 0.002


def approximation_and_draws(problem, policy, n=100_000):
    rng = np.random.default_rng(0)
    theta = problem.rows.normalise(rng.standard_gamma(problem.prior, (n, len(problem.prior))))
    draws = Draws(as_counts(problem, None), World(Process.of(problem), theta[None]))
    mdp, r = problem.mdp, np.zeros((*policy.shape, len(policy)))
    r[mdp.state, mdp.action, mdp.next_state] = mdp.reward

    def value(theta):
        return (
            oracles.policy_values(problem.transitions(theta), r, mdp.discount, policy)
            @ problem.start
        )

    # Taking away the linear term, whose mean is 0, leaves the bias with little noise.
    mean = problem.rows.normalise(problem.prior)
    linear = (value(mean + 1e-4 * (theta - mean)) - value(mean)) / 1e-4
    values = value(theta)
    return approximate(draws, posterior.ALL, policy), value(mean), values, values - linear


@pytest.mark.parametrize("shared", [False, True])
def test_bias_and_variance_match_the_draws(shared):
    rng = np.random.default_rng(0)
    if shared:
        content = grl.load_problem("chain_semi_tied").to_dict()
        for row in content["shared"].values():
            row["prior"] = dict(zip(row["prior"], (240, 60), strict=True))
        problem = grl.Problem.from_dict(content)
    else:
        alpha, r = oracles.random_arrays(rng, 3, 2)
        problem = grl.Problem.from_arrays(120 * alpha / alpha.sum(2, keepdims=True), r, 0.9)
    policy = np.tile([0.9, 0.1], (len(problem.states), 1))
    near, centre, values, curved = approximation_and_draws(problem, policy)
    assert near.plug_in == pytest.approx(centre)
    assert near.sd == pytest.approx(values.std(), rel=0.015)
    error = oracles.Z * curved.std() / np.sqrt(len(curved))
    assert error < 0.2 * abs(near.bias)
    assert near.bias == pytest.approx(curved.mean() - centre, abs=error + 0.015 * abs(near.bias))


def test_uncertain_rewards_and_transitions_together(two_state):
    problem = two_state.without_expert().with_unknown_rewards(1, 2, noise=1, costs=True)
    log = pd.DataFrame({"state": "s1", "action": "a2", "next_state": "s2", "cost": [4.0] * 12})
    plan = grl.plan(problem, grl.read_log(log, problem), "k_of_n", draws=1000)
    rng, alpha = np.random.default_rng(0), problem.transitions(problem.prior)
    alpha[0, 1, 1] += 12
    mean, sd = np.ones((2, 2)), np.full((2, 2), 2.0)
    mean[0, 1], sd[0, 1] = (0.25 + 48) / 12.25, 12.25**-0.5
    p, policy = oracles.dirichlet_tables(rng, alpha, 50_000), plan.policy.values
    rewards = R[..., 0] - rng.normal(mean, sd, (len(p), 2, 2))

    def value(policy):
        system = np.eye(2) - 0.99 * np.einsum("sa,nsat->nst", policy, p)
        return np.linalg.solve(system, (policy * rewards).sum(2, keepdims=True))[:, 0, 0]

    values = value(policy)
    regret = np.max([value(np.eye(2)[[a, b]]) for a, b in product((0, 1), repeat=2)], 0) - values
    oracles.assert_agree(oracles.chain_mean(plan.regret), oracles.chain_mean(regret[None]))
    oracles.assert_agree(oracles.chain_mean(plan.value), oracles.chain_mean(values[None]))
    assert plan.to_dict()["approximation"]["sd"] == pytest.approx(values.std(), rel=0.05)
    assert set(plan.little_data["state"]) == {"s2"}


@pytest.mark.parametrize("criterion", ["mean", "percentile", "cvar", "k_of_n", "minmax"])
def test_a_hard_rule_binds_the_plan_and_its_regret(two_state, criterion):
    problem = two_state.without_expert().with_statements([{"state": "s1", "never": "a2"}])
    plan = grl.plan(problem, two_state.counts, criterion, draws=200)
    assert plan.policy.sel(state="s1").values.tolist() == [1, 0]
    alpha = problem.transitions(problem.prior) + np.asarray(two_state.counts)
    p = oracles.dirichlet_tables(np.random.default_rng(0), alpha, 20_000)
    permitted = [oracles.policy_values(p, R, 0.99, np.eye(2)[[0, a]])[:, 0] for a in (0, 1)]
    best = oracles.chain_mean(np.max(permitted, 0)[None])
    oracles.assert_agree(oracles.chain_mean(plan.value + plan.regret), best)


def safe_or_risky(safe):
    """One choice, between a known reward and one that is Beta(1, 1)."""
    problem = grl.Problem.from_arrays(np.zeros((1, 2, 1)), [[safe, 0]], 0, known=np.ones((1, 2, 1)))
    return problem.with_unknown_rewards(ones=[[np.nan, 1]], zeros=[[np.nan, 1]])


def test_the_summary_claims_no_more_than_the_draws_show():
    words = " ".join(repr(grl.evaluate(safe_or_risky(0.97), [0], against={"risky": [1]})).split())
    # The regret is max(U - 0.97, 0), whose mean is 0.00045.
    assert re.search(r"mean 0\.000[3-6], 90% interval 0\.0000 to 0\.0000\.", words)
    assert re.search(r"has none is 0\.9[678]\.", words)
    assert re.search(r"risky 0\.(49|50|51) 0\.0[456] ", words)
    # Here there is a regret, but too rarely for the draws to find.
    words = " ".join(repr(grl.evaluate(safe_or_risky(1 - 1e-7), [0], draws=100)).split())
    assert "each draw: 0 in every draw." in words


def test_a_name_with_a_meaning_cannot_be_given_to_another_policy(two_state):
    for name in "expert", "logged", "plug_in":
        with pytest.raises(grl.InputError, match="is taken"):
            grl.evaluate(two_state, MIXED, against={name: MIXED})


def test_the_plot_names_only_what_it_shows():
    left, right = grl.plan(safe_or_risky(2), draws=100).plot().axes
    assert right.get_legend_handles_labels()[1] == [" this policy", " plug_in (the same)"]
    assert len(left.lines) == 1


def test_the_commands_plan_save_and_evaluate(tmp_path):
    result = run(
        *("plan", "machine_replacement", "--criterion", "percentile", "--tail", 0.01),
        *("--draws", 100, "--out", tmp_path, "--json"),
    )
    assert result.exit_code == 0
    found = json.loads(result.stdout)
    assert found["policy"]["49"] == pytest.approx({"wait": 0.102, "repair": 0.898}, abs=5e-4)
    assert found["value"]["mean"] == pytest.approx(-12.69, abs=5e-3)
    assert found["value"]["q05"] > found["criterion"]["score"] >= -13.85
    mean_policy = found["comparisons"]["plug_in"]
    assert mean_policy["value"]["tail"] == pytest.approx(-16.58, abs=5e-3)
    # The policies differ only in the last state, whose two costs differ by N(30, 820).
    assert mean_policy["p_better"] == pytest.approx(stats.norm.sf(30 / 820**0.5), abs=1e-6)
    assert pd.read_csv(tmp_path / "little_data.csv")["state"][0] == 49
    assert (tmp_path / "values.png").read_bytes().startswith(b"\x89PNG")
    options = "machine_replacement", "--policy", tmp_path / "policy.csv", "--draws", 100
    assert json.loads(run("evaluate", *options, "--json").stdout)["value"]["q05"] == pytest.approx(
        found["value"]["q05"]
    )
    assert "mean -12.69" in run("evaluate", *options, "--against", "random").stdout


@pytest.mark.parametrize("criterion", list(options.Criterion))
def test_every_criterion_from_the_command_line(criterion):
    result = run("plan", "two_state", "--criterion", criterion.value, "--draws", 400)
    assert result.exit_code == 0
    assert result.stdout.startswith("two_state: plan\nValue at the start: mean")


def test_unhealthy_chains_are_inconclusive():
    result = run("plan", "two_state", "--draws", 10)
    assert result.exit_code == 1
    assert "Do not rely on them" in result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["plan", "hiv"], "needs actions, rewards and a discount"),
        (["plan", "--tail", 0.1], "tail does nothing for the criterion mean"),
        (["plan", "--criterion", "percentile", "--tail", 0.99], "that is 0.01"),
        (["plan", "--criterion", "cvar", "--tail", 1e-4], "at least 10,000"),
        (["plan", "--criterion", "k_of_n", "--k", 11], "k is 11 and n is 10"),
        (["plan", "--criterion", "minmax", "--scenarios", 0], "at least 1"),
        (["plan", "--draws", 10**9], "Ask for fewer"),
        (["evaluate", "two_state", "--policy", "none.csv"], "cannot read this file"),
    ],
)
def test_bad_input(arguments, message):
    result = run(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr


def test_without_a_discount_and_with_names_that_are_markup(tmp_path):
    problem = grl.Problem.from_dict(
        {
            "states": ["=<b>$x$", "end"],
            "actions": ["-loop", "leave"],
            "discount": 1,
            "terminal": ["end"],
            "costs": {"=<b>$x$": {"-loop": 1, "leave": 2}},
            "transitions": {
                "=<b>$x$": {
                    "-loop": {"known": {"=<b>$x$": 1}},
                    "leave": {"prior": {"=<b>$x$": 5, "end": 20}},
                }
            },
        }
    )
    plan = grl.plan(problem, None, "cvar", against={"_$stuck$": [0, -1], "a": [1, -1]}, draws=500)
    oracles.assert_agree(oracles.chain_mean(plan.value), (-2 * 24 / 19, 0))
    assert "_$stuck$ can go on for ever" in repr(plan)
    plan.save(tmp_path)
    assert "<b>" not in (tmp_path / "decision.html").read_text(encoding="utf-8")
    assert grl.evaluate(problem, tmp_path / "policy.csv", draws=500).policy.equals(plan.policy)
    with pytest.raises(grl.InputError, match="never ends"):
        grl.evaluate(problem, [0, -1])
