"""Every result prints, shows in a notebook, gives its data and saves in one way."""

import json

import numpy as np
import numpyro.distributions as dist
import pandas as pd
import pytest
import xarray as xr

import grl_ppl as grl
from grl_ppl.figures import blank
from grl_ppl.report.folder import save_files
from inference.updates import coin

mf = grl.model_free
PULLS = [mf.Episode([1], [a], [a]) for a in (-1, 0.5, 2, 1)]
FLIPS = np.array([1, 0, 1])

RESULTS = {
    "4 runs of 1 pull": lambda: grl.bandits.simulate([0.2, 0.8], ["thompson", "ucb1"], 1, 4),
    "1 run of 9 pulls": lambda: grl.bandits.simulate([0.2, 0.8], steps=9, runs=1),
    "verdict: pass": lambda: grl.validate_update(coin, lambda _: {"p": dist.Beta(4.0, 4.0)}, FLIPS),
    "verdict: fail": lambda: grl.validate_update(coin, lambda _: {"p": dist.Beta(-1.0, 1)}, FLIPS),
    "GPTD posterior from 30 distinct states": lambda: mf.gptd(
        mf.Episode(range(30), np.ones(30)), mf.delta_kernel(), 0.9
    ),
    "Gradient": lambda: mf.policy_gradient(mf.gaussian_policy([0.0]), PULLS),
    "Normal": lambda: mf.bayesian_quadrature([0], [1], mf.gaussian_kernel(), mf.normal_measure()),
    "Normal posterior": lambda: mf.Normal(np.zeros((3, 2)), np.ones((3, 2))),
}


@pytest.mark.parametrize("title", RESULTS)
def test_every_view_of_a_result(title, tmp_path):
    result = RESULTS[title]()
    assert str(result).startswith(title)
    assert len(str(result).splitlines()) < 16
    html, data = result._repr_html_(), result.to_dict()
    assert title in html
    assert ("<img" in html) == (hasattr(result, "plot") and len(result.table) > 0)
    assert len(data["table"]) == len(result.table)
    for _ in range(2):
        result.save(tmp_path)
    files = {path.suffix: path for path in tmp_path.iterdir()}
    assert files.keys() == {".json", ".csv", ".html"}
    assert json.loads(files[".json"].read_text()) == data
    if data["table"]:
        assert list(pd.read_csv(files[".csv"])) == list(data["table"][0])


def test_a_users_file_is_not_replaced(tmp_path):
    (tmp_path / "normal.csv").write_text("mine")
    with pytest.raises(grl.InputError, match="not part of an earlier result"):
        mf.Normal(0.0, 1.0).save(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_figures_draws_and_beliefs_are_saved_by_their_kind(tmp_path, two_state):
    belief, draws = grl.fit(two_state.without_expert()), xr.Dataset({"x": ("draw", [1.0])})
    save_files(tmp_path, {"a.png": blank((1, 1)), "a.nc": draws, "belief.nc": belief, "a.json": {}})
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert xr.load_dataset(tmp_path / "a.nc").equals(draws)
    assert grl.load_belief(tmp_path / "belief.nc").mean().equals(belief.mean())
