"""Closed forms for unknown rewards and for ambiguous transitions."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from knowledge_oracle import LOG, weighted_draws
from oracles import assert_agree, weighted_mean

import grl_ppl as grl
from grl_ppl.model.priors.ambiguity import MOST_COMPONENTS
from inference.knowledge import KINDS, TINY

PAID = grl.Problem.from_dict(TINY | KINDS["unknown rewards"])


def test_moments_and_evidence_agree_with_brute_force():
    counts, prior = grl.read_log(LOG, PAID), grl.fit(PAID)
    belief, (draws, weights) = prior.update(counts), weighted_draws(KINDS["unknown rewards"])
    moments = {
        "theta": (belief.mean(), belief.std()),
        "reward": (belief.reward_mean(), belief.reward_std()),
    }
    for name, (mean, sd) in moments.items():
        assert_agree((mean.to_numpy(), 0), weighted_mean(draws[name], weights))
        assert_agree(((mean**2 + sd**2).to_numpy(), 0), weighted_mean(draws[name] ** 2, weights))
    evidence = np.exp(prior.log_evidence(counts)) / weights.mean()
    assert_agree((evidence, 0), (1, weights.std() / weights.mean() / np.sqrt(len(weights))))
    assert belief.exact
    assert belief.mixture.components.max() == 9


@given(st.permutations(range(len(LOG))), st.integers(0, len(LOG)))
def test_the_order_of_updates_makes_no_difference(order, cut):
    prior, whole = grl.fit(PAID), grl.read_log(LOG, PAID)
    first, rest = grl.read_log(LOG.iloc[order[:cut]], PAID), LOG.iloc[order[cut:]]
    belief = prior.update(first)
    evidence = prior.log_evidence(first) + belief.log_evidence(grl.read_log(rest, PAID))
    for *step, reward in rest.itertuples(index=False):
        belief = belief.observe(*step, None if np.isnan(reward) else reward)
    at_once = prior.update(whole)
    for view in "mean", "std", "reward_mean", "reward_std":
        np.testing.assert_allclose(getattr(belief, view)(), getattr(at_once, view)())
    np.testing.assert_allclose(belief.predictive("x", "tied"), at_once.predictive("x", "tied"))
    np.testing.assert_allclose(belief.counts.rewards, whole.rewards, atol=1e-12)
    assert evidence == pytest.approx(prior.log_evidence(whole))


@pytest.mark.parametrize("scale", [1, 100])
def test_past_the_limit_the_mixture_is_refitted(scale):
    counts = np.zeros((2, 3, 2))
    counts[:, 1] = scale * np.array([[70, 30], [60, 40]])
    prior = grl.fit(grl.Problem.from_dict(TINY))
    belief = prior.update(counts)
    assert belief.reduced
    assert not belief.exact
    assert belief.mixture.components.max() < MOST_COMPONENTS

    go, slip = np.meshgrid(*[np.arange(0.5, 1000) / 1000] * 2)
    go, slip = go[go + slip < 0.9999], slip[go + slip < 0.9999]
    logs = np.log([1 - go, go, 1 - slip, slip]).T @ counts[:, 1].ravel() + np.log(6 * go)
    weights, theta = np.exp(logs - logs.max()), np.array([go, slip, 1 - go - slip])
    mean = theta @ weights / weights.sum()
    sd = np.sqrt(theta**2 @ weights / weights.sum() - mean**2)
    np.testing.assert_allclose((belief.mean()[-3:] - mean) / sd, 0, atol=0.06)
    np.testing.assert_allclose(belief.std()[-3:], sd, rtol=0.05)
    evidence = logs.max() + np.log(weights.sum() / 1e6)
    assert prior.log_evidence(counts) == pytest.approx(evidence, abs=0.02)
    assert not grl.drift(belief).drifted


def test_files_keep_rewards_and_ambiguous_transitions(tmp_path):
    counts = grl.read_log(LOG, PAID)
    belief = grl.fit(PAID, counts)
    belief.save(tmp_path / "belief.nc")
    expected = belief.update(counts)
    for path in (
        tmp_path / "belief.nc",
        Path(__file__).parents[1] / "fixtures" / "belief_v3_rewards.nc",
    ):
        loaded = grl.load_belief(path)
        for other in loaded.update(counts), grl.fit(loaded.problem, loaded.counts + counts):
            for view in "mean", "std", "reward_mean", "reward_std":
                np.testing.assert_allclose(getattr(other, view)(), getattr(expected, view)())


@pytest.mark.parametrize("method", ["marginal", "joint"])
def test_the_thesis_constructions_refuse_what_they_would_ignore(method):
    with pytest.raises(grl.InputError, match="cannot take unknown rewards into account"):
        grl.fit(PAID, method=method)


def test_a_fitted_belief_has_the_statements_and_drift_sees_their_absence():
    keys = KINDS["statements about probabilities"] | KINDS["unknown rewards"]
    problem = grl.Problem.from_dict(TINY | keys)
    counts = grl.read_log(LOG, problem)
    belief, (draws, weights) = grl.fit(problem, counts), weighted_draws(keys)
    for mean, name in (belief.mean(), "theta"), (belief.reward_mean(), "reward"):
        expected, error = weighted_mean(draws[name], weights)
        assert_agree((mean.to_numpy(), 0.02 * draws[name].std(0)), (expected, error))
    assert not grl.drift(belief).drifted
    assert grl.drift(grl.Belief.conjugate(counts)).drifted
