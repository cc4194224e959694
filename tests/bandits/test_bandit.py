import json
from io import BytesIO
from pathlib import Path

import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest

import grl_ppl as grl
from grl_ppl.bandits import Bandit, Bernoulli, Gaussian, gittins_index, load, simulate, storage

FIXTURE = Path(__file__).with_name("bandit_v1.json")
NORMAL = Gaussian(mean=[0, 1, -2], sd=[1, 3, 0.5], noise=[2, 0.5, 1])
ARMS = np.array([0, 0, 1, 0, 1, 0, 0, 1])


def play(bandit, steps, seed=0):
    choices = []
    for luck in np.random.default_rng(seed).random(steps):
        choices.append(bandit.choose())
        gaussian = isinstance(bandit.belief, Gaussian)
        bandit.update(choices[-1], luck if gaussian else luck < 0.5)
    return choices


def bernoulli_model(rewards):
    means = numpyro.sample("means", dist.Beta(np.array([1, 2, 0.5]), np.array([3, 1, 0.5])))
    numpyro.sample("rewards", dist.Bernoulli(means[ARMS]), obs=rewards)


def gaussian_model(rewards):
    means = numpyro.sample("means", dist.Normal(np.array([0, 1, -2.0]), np.array([1, 3, 0.5])))
    numpyro.sample("rewards", dist.Normal(means[ARMS], np.array([2, 0.5, 1])[ARMS]), obs=rewards)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "prior", "rewards"),
    [
        (bernoulli_model, Bernoulli([1, 2, 0.5], [3, 1, 0.5]), [1, 0, 1, 1, 0, 1, 1, 0]),
        (gaussian_model, NORMAL, [0.3, -1.2, 2.5, 4.0, 1.9, 0.0, 1.1, 2.2]),
    ],
    ids=["bernoulli", "gaussian"],
)
def test_the_updates_pass_the_referee(model, prior, rewards):
    def closed_form(rewards):
        bandit = Bandit(3, prior=prior)
        for arm, reward in zip(ARMS, rewards, strict=True):
            bandit.update(arm, reward)
        return {"means": bandit.distribution()}

    assert grl.validate_update(model, closed_form, np.array(rewards)).verdict == "pass"


@pytest.mark.parametrize("reward", [0.3, -1, 2, np.nan, np.inf, "1", None, [1, 0], 10**400, 1j])
def test_a_refused_reward_changes_nothing(reward):
    bandit = Bandit(2)
    with pytest.raises(grl.InputError, match="the reward is"):
        bandit.update(0, reward)
    assert bandit.steps == 0
    assert bandit.table.equals(Bandit(2).table)


@pytest.mark.parametrize("prior", [Bernoulli(0.3, [1, 2, 0.7]), NORMAL])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"policy": "ucb1"},
        {"policy": "bayes_ucb"},
        {"policy": "gittins", "discount": 0.6},
        {"opinion": {"é": 0.7}, "doubt": 0.1},
        {"policy": "bayes_ucb", "opinion": [0.333, 0.333, 0.333]},
    ],
)
def test_a_loaded_bandit_carries_on_as_if_never_stopped(prior, options, tmp_path):
    whole, halted = (Bandit(["é", 7, "c"], prior=prior, seed=3, **options) for _ in range(2))
    assert play(whole, 13) == play(halted, 13)
    halted.sample(5)
    halted.save(tmp_path / "a.json")
    resumed = load(tmp_path / "a.json")
    assert play(resumed, 30, 1) == play(whole, 30, 1)
    assert resumed.table.equals(whole.table)
    whole.save(tmp_path / "a.json")
    resumed.save(tmp_path / "b.json")
    assert (tmp_path / "a.json").read_bytes() == (tmp_path / "b.json").read_bytes()


def test_the_first_format_still_loads(tmp_path):
    expected = Bandit(["a", "b", "c"], prior=Bernoulli([1, 2, 1], 3), opinion={"b": 0.6}, seed=5)
    for arm, reward in ("a", 1), ("b", 0), ("b", 1):
        expected.update(arm, reward)
    spaced = tmp_path / "spaced.json"
    spaced.write_text(json.dumps(json.loads(FIXTURE.read_text()), indent=2), "utf-8-sig")
    choices = play(expected, 20)
    for path in FIXTURE, spaced:
        bandit = load(path)
        assert bandit.belief.alpha.tolist() == [2, 3, 1]
        assert bandit.belief.beta.tolist() == [3, 4, 3]
        assert play(bandit, 20) == choices


def test_damaged_files_are_refused(tmp_path):
    text, path = FIXTURE.read_bytes(), tmp_path / "bandit.json"
    for content in b"", b"[]", b"\xff\x00\x80", text[:-40], text.replace(b"0.25", b"0.35"):
        path.write_bytes(content)
        with pytest.raises(grl.InputError, match="not a saved bandit, or it is damaged"):
            load(path)
    storage.write(json.loads(text)["bandit"] | {"seen": [[1], [1]]}, path)
    with pytest.raises(grl.InputError, match="damaged"):
        load(path)
    path.write_bytes(text.replace(b'"format_version": 1', b'"format_version": 2'))
    with pytest.raises(grl.InputError, match="format version 2"):
        load(path)
    with pytest.raises(grl.InputError, match="cannot read"):
        load(tmp_path / "missing.json")
    with pytest.raises(grl.InputError, match="is a folder"):
        Bandit(2).save(tmp_path)


def test_labelled_input_is_matched_by_name():
    bandit = Bandit(
        ["a", "b"],
        prior=Bernoulli(pd.Series({"b": 5, "a": 2})),
        opinion=pd.Series({"b": 0.999, "a": 0.001}),
    )
    assert bandit.belief.alpha.tolist() == [2, 5]
    assert bandit.table["p_best"]["b"] > 0.9
    assert bandit.choose(mask=pd.Series({"b": False, "a": True})) == "a"
    mask = pd.DataFrame({"b": [0, 0], "a": [1, 1]})
    pulls = simulate(pd.Series({"a": 0.1, "b": 0.9}), steps=2, runs=3, mask=mask).pulls
    assert (pulls.sel(arm="a") == 2).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Bandit(0), "at least 1"),
        (lambda: Bandit(10**12), "limit"),
        (lambda: Bandit("ab"), "list of names"),
        (lambda: Bandit([0.2, 0.8]), "text or whole numbers"),
        (lambda: Bandit(["a", "a"]), "appears 2 times"),
        (lambda: Bandit(2, "thomson"), "Did you mean 'thompson'"),
        (lambda: Bandit(2, "gittins"), "discount for Gittins indices is None"),
        (lambda: Bandit(2, discount=0.9), "only the gittins"),
        (lambda: Bandit(2, prior=(1, 1)), "the prior is"),
        (lambda: Bandit(2, prior=Bernoulli(0, 1)), "alpha is 0"),
        (lambda: Bandit(2, prior=Bernoulli([1, 1, 1])), "one for each arm"),
        (lambda: Bandit(2, prior=Gaussian(mean=0, sd=1, noise=0)), "noise is 0"),
        (lambda: Bandit(2, prior=Gaussian(mean=1, sd=1e-30, noise=1)), "narrower"),
        (lambda: Bandit(2, prior=Bernoulli(1e12, 0.1)), "narrower"),
        (lambda: Bandit(2, opinion={0: 1}), "no chance"),
        (lambda: Bandit(2, opinion=[0.9, 0.9]), "sum to 1.8"),
        (lambda: Bandit(2, opinion={0: 0.99999}, doubt=0), "Raise doubt"),
        (lambda: Bandit(2, doubt=np.nan), "doubt is nan"),
        (lambda: Bandit(201, opinion={0: 0.5}), "at most 200"),
        (lambda: Bandit(2, "ucb1", opinion={0: 0.7}), "no opinion"),
        (lambda: Bandit(2, "gittins", opinion={0: 0.7}, discount=0.9), "independent"),
        (lambda: Bandit(2, opinion={0: 0.7}).distribution(), "no NumPyro distribution"),
        (lambda: Bandit(2).update(-1, 1), "unknown arm"),
        (lambda: Bandit(2).update("1", 1), "Give it as 1"),
        (lambda: Bandit(2).choose(mask=[0, 0]), "no arm"),
        (lambda: Bandit(2).choose(mask=[0, 2]), "0 and 1"),
        (lambda: Bandit(2).choose(mask=[1]), "shape"),
        (lambda: Bandit(2).choose(among=[]), "at least one"),
        (lambda: Bandit(2).choose(among=[True, False]), "mask="),
        (lambda: Bandit(3).choose(among=[1, 0, 1]), "mask="),
        (lambda: Bandit(2).plot([3]), "choose from 0"),
        (lambda: gittins_index(Bernoulli(), 1), "from 0 to 0.999"),
        (lambda: simulate([0.5, 1.5]), "Bernoulli arm's mean is 1.5"),
        (lambda: simulate(3), "a mean for each arm"),
        (lambda: simulate([0.5], []), "at least one policy"),
        (lambda: simulate([0.5], runs=10**9), "from 1 to 100,000"),
        (lambda: simulate([0.5] * 51, runs=10**5), "limit is 5,000,000"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(grl.InputError, match=message):
        call()


def test_the_plot_shows_each_arm_as_it_was():
    bandit = Bandit(["$a^$", "b"])
    for reward in 1, 1, 0:
        bandit.update("$a^$", reward)
    figure = bandit.plot([1, 3])
    figure.savefig(BytesIO())
    densities = [lambda x: 2 * x, lambda x: 12 * x**2 * (1 - x), np.ones_like, np.ones_like]
    for axes, density in zip(figure.axes, densities, strict=True):
        x, height = axes.lines[0].get_data()
        np.testing.assert_allclose(height, density(x), atol=1e-6)


def test_the_regret_plot_shows_the_curves():
    result = simulate([0.2, 0.8], ["thompson", "ucb1"], 30, 5)
    drawn = [line.get_ydata() for line in result.plot().axes[0].lines]
    np.testing.assert_allclose(drawn, result.regret.mean("run"))
    assert "5 runs of 30 pulls" in repr(result)
