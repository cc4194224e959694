import numpy as np
import oracles
import pandas as pd
import pytest
from scipy import stats

import grl_ppl as grl
from grl_ppl.checks.leave_one_out import compare_predictions
from grl_ppl.checks.markov import check_markov
from grl_ppl.checks.predictive import check_pairs
from grl_ppl.model.counts import as_counts
from grl_ppl.sampling.draws import Draws
from grl_ppl.sampling.exact import draw
from grl_ppl.sampling.samplers import direct

pytestmark = pytest.mark.usefixtures("float64")
CHAIN = grl.Problem.from_dict({"states": 3})


def posterior(problem, counts, draws=500):
    return draw(as_counts(problem, counts), np.random.default_rng(0), chains=4, draws=draws)


def test_a_row_that_is_not_really_shared_is_named():
    problem, rng = grl.load_problem("chain_tied"), np.random.default_rng(0)
    counts = rng.multinomial(200, problem.transitions(problem.truth))
    assert not any(pair.misfit for pair in check_pairs(posterior(problem, counts), rng))
    counts[2, 1] = 120, 0, 0, 80, 0
    misfits = [pair for pair in check_pairs(posterior(problem, counts), rng) if pair.misfit]
    assert [(pair.state, pair.action) for pair in misfits] == [(2, 1)]


def test_a_known_row_gets_the_binomial_p_value():
    rows = {0: {"known": {0: 0.5, 1: 0.5}}, 1: {"known": {1: 1}}}
    problem = grl.Problem.from_dict({"states": 2, "transitions": rows})
    (pair,) = check_pairs(posterior(problem, [[14, 6], [0, 3]]), np.random.default_rng(0))
    p = stats.binomtest(14, 20).pvalue
    oracles.assert_agree((pair.p_value, np.sqrt(p * (1 - p) / 500)), (p, 0))


def walk(rng, memory, steps=400):
    """A chain that returns to its previous state with the extra probability `memory`."""
    moves, path = rng.dirichlet([3, 3, 3], 3), [0, 1]
    for _ in range(steps):
        path.append(path[-2] if rng.random() < memory else rng.choice(3, p=moves[path[-1]]))
    return pd.DataFrame({"state": path[:-1], "next_state": path[1:]})


def test_the_markov_test_has_uniform_p_values_and_power():
    rng = np.random.default_rng(0)
    tests = [check_markov(grl.read_log(walk(rng, 0), CHAIN), rng) for _ in range(200)]
    assert stats.kstest([test.p_value for test in tests], "uniform").pvalue > 1e-4
    assert check_markov(grl.read_log(walk(rng, 0.3), CHAIN), rng).dependent


@pytest.mark.parametrize("order", ["state", "next_state", ["state", "next_state"]])
def test_a_sorted_log_is_not_tested(order):
    rng = np.random.default_rng(0)
    assert check_markov(grl.read_log(walk(rng, 0).sort_values(order), CHAIN), rng) is None


def test_leave_one_out_equals_refitting_without_each_transition():
    problem = grl.load_problem("two_state_inconsistent").with_expert(temperature=0.5)
    counts, rng = np.asarray(problem.counts), np.random.default_rng(0)
    rewards = np.broadcast_to(np.array([0, 10.0])[:, None, None], (2, 2, 2))
    with_expert = without = 0
    for at in map(tuple, np.argwhere(counts)):
        alpha = problem.prior.reshape(2, 2, 2) + counts
        alpha[at] -= 1
        p = oracles.dirichlet_tables(rng, alpha, 100_000)
        weight = oracles.tilt(oracles.enumerated(p, rewards, 0.99)[1], problem.opinions, 0.5, 0)
        with_expert += counts[at] * np.log(oracles.weighted_mean(p[:, *at], weight)[0])
        without += counts[at] * np.log(alpha[at] / alpha[at[:2]].sum())
    found = compare_predictions(posterior(problem, counts, draws=10_000))
    assert found.without_expert == pytest.approx(without)
    # 19 terms, each the log of a mean with a relative error under 0.5 / sqrt(10,000).
    assert found.with_expert == pytest.approx(with_expert, abs=oracles.Z * 0.005 * 19**0.5)
    assert (found.transitions, found.unreliable) == (19, 0)


def test_many_rare_outcomes_do_not_flatter_an_expert_who_says_nothing():
    problem = grl.Problem.from_arrays(np.ones((30, 2, 30)), np.arange(30), 0.9, np.ones((30, 2)))
    conjugate = grl.fit(problem.without_expert(), np.ones((30, 2, 30))).mixture
    draws = direct(problem, [conjugate] * 4, [], np.random.default_rng(0), 100)
    found = compare_predictions(Draws(as_counts(problem, np.ones((30, 2, 30))), draws))
    assert abs(found.with_expert - found.without_expert) < found.standard_error


def test_a_reversed_log_is_turned_round_and_an_interleaved_one_is_not_tested():
    rng = np.random.default_rng(0)
    log = walk(rng, 0)
    both = [
        check_markov(grl.read_log(rows, CHAIN), np.random.default_rng(1))
        for rows in (log, log[::-1])
    ]
    assert both[0] == both[1]
    by_date = pd.concat([walk(rng, 0.5) for _ in range(10)]).sort_index(kind="stable")
    assert check_markov(grl.read_log(by_date, CHAIN), rng) is None


def test_every_wrong_row_is_named():
    rows = {s: {"known": {0: 0.5, 1: 0.5}} for s in range(40)}
    problem, counts = grl.Problem.from_dict({"states": 40, "transitions": rows}), np.zeros((40, 40))
    counts[:, 0] = 100
    assert (
        sum(p.misfit for p in check_pairs(posterior(problem, counts), np.random.default_rng(0)))
        == 40
    )
