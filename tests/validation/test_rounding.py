"""Rounding is passed and wrong algebra is failed, where the two are about the same size."""

import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pytest
from numpyro import sample

import grl_ppl as grl
from inference import derivations

SINGLE = jnp.array(10.0, jnp.float32)


def gauge(y):
    sample("y", dist.Normal(sample("mu", dist.Normal(0.0, SINGLE)), 1.0), obs=y)


@pytest.mark.parametrize("level", [0, 3, 1000])
def test_float32_does_not_hide_an_ignored_prior(level):
    y = np.random.default_rng(0).normal(level, 1, 50_000)

    def check(precision):
        claim = lambda y: {"mu": dist.Normal(y.sum() / precision, precision**-0.5)}  # noqa: E731
        return grl.validate_update(gauge, claim, y, sampling=False)

    ignored = check(len(y))
    assert (ignored.verdict, ignored.identity.left_out) == ("fail", "mu")
    assert check(len(y) + 0.01).verdict == "pass"
    assert check(len(y) + 0.1).verdict != "pass"
    assert check(np.float32(len(y))).verdict != "pass"
    assert check(len(y) + 1 / np.float32(100)).verdict != "fail"


def level(y, vague):
    sample("y", dist.Normal(sample("x", dist.Normal(0.0, vague**0.5)), 0.1), obs=y)


def textbook(y, vague, jitter=0.0, noise=0.01):
    mean, variance = 0.0, vague
    for seen in y:
        gain = variance / (variance + noise + jitter)
        mean, variance = mean + gain * (seen - mean), variance - gain**2 * (variance + noise)
    return {"x": dist.Normal(mean, variance**0.5)}


@pytest.mark.parametrize("vague", [1.0, 1e4, 1e6, 1e8, 1e10])
def test_a_vague_kalman_filter_passes_and_a_wrong_one_fails(vague):
    def verdict(**fault):
        data = np.random.default_rng(1).normal(2, 0.1, 4), vague
        claim = lambda y, vague: textbook(y, vague, **fault)  # noqa: E731
        return grl.validate_update(level, claim, data, sampling=False).verdict

    assert [verdict(), verdict(jitter=1e-9), verdict(noise=0.0101)] == ["pass", "pass", "fail"]


def test_rounding_that_does_harm_is_not_passed():
    data = np.array([2.0, 2.1]), 1e13
    assert grl.validate_update(level, textbook, data, sampling=False).verdict != "pass"


def test_the_kl_divergence_has_the_right_order():
    def shifted(y, vague):
        right = textbook(y, vague)["x"]
        return dist.Normal(right.loc + 0.02 * right.scale, right.scale)

    result = grl.validate_update(level, shifted, (np.ones(4), 1.0), sampling=False)
    assert result.identity.kl == pytest.approx(0.02**2 / 2, rel=3 * (2 / 32) ** 0.5)


def test_probabilities_that_round_to_0_or_1_pass():
    def model(y):
        sample("y", dist.Normal(30.0 * sample("z", dist.Bernoulli(np.full(20, 0.5))), 1), obs=y)

    def verdict(chance):
        return grl.validate_update(
            model, lambda _: dist.Bernoulli(chance), y, sampling=False
        ).verdict

    y = np.linspace(-5, 35, 20)
    chance = 1 / (1 + np.exp(450 - 30 * y))
    assert verdict(chance) == "pass"
    y[3] = 14.8  # The chance is now 0.0025, and the claim still says 0.
    assert verdict(chance) == "fail"


@pytest.mark.parametrize(("y", "verdict"), [(0.5, "fail"), (3.0, "fail"), (30.0, "pass")])
def test_a_forgotten_truncation_fails_unless_it_is_negligible(y, verdict):
    def model(y):
        sample("y", dist.Normal(sample("m", dist.HalfNormal(2.0))), obs=y)

    result = grl.validate_update(
        model, lambda y: dist.Normal(y / 1.25, 1.25**-0.5), y, sampling=False
    )
    assert result.verdict == verdict
    assert ("you gave -inf, and it should be 0." in result.messages[-1]) == (verdict == "fail")


def test_exact_moments_are_shown_and_labelled():
    y = derivations.readings(np.random.default_rng(0))
    result = grl.assert_valid_update(derivations.normal_gamma, derivations.normal_gamma_guide, y)
    *_, shape, rate = derivations.normal_gamma_parameters(y)
    table = result.table.set_index(["site", "statistic"]).sort_index()
    assert table.loc[("tau", "sd"), "claimed"] == pytest.approx(shape**0.5 / rate, 1e-12)
    assert list(table.loc[[("tau", "mean"), ("mu", "mean")], "claimed_from"]) == [
        "formula",
        "draws",
    ]
