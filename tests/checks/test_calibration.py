from dataclasses import replace

import arviz as az
import numpy as np
import oracles
import pytest
import xarray as xr
from matplotlib import pyplot

import grl_ppl as grl
from grl_ppl.checks.calibration import exact_replicates
from grl_ppl.model.priors.mixture import Mixture
from inference.calibration import worst_case_ranks
from inference.two_state import QUADRATURE_ERROR, TABLE


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::FutureWarning:arviz_plots")
def test_the_pipeline_is_calibrated(two_state, tmp_path):
    result = grl.calibrate(two_state)
    assert result.verdict == "pass"
    assert set(result.table["subject"]) == {"sampler", "nuts", "update", "belief"}
    assert {"theta[s1,a1->s2]", "value[s1]", "log likelihood"} <= set(result.table["quantity"])
    result.save(tmp_path)
    assert (tmp_path / "calibration.html").read_text().count("<img") == 4
    plot = az.plot_ecdf_pit(xr.load_datatree(tmp_path / "ranks.nc"), var_names="nuts")
    assert plot.viz["figure"].item().axes[0].has_data()
    pyplot.close("all")


@pytest.mark.slow
def test_leaving_out_the_normaliser_fails():
    assert worst_case_ranks(0, normalised=False).verdict == "fail"


def test_a_wrong_update_fails(two_state, monkeypatch):
    def forgetful(mixture, counts):
        return replace(mixture, concentration=mixture.concentration + counts)

    monkeypatch.setattr(Mixture, "update", forgetful)
    assert grl.calibrate(two_state, subjects=["update"]).verdict == "fail"


def test_ignoring_the_log_fails_on_the_log_likelihood(two_state, monkeypatch):
    monkeypatch.setattr(Mixture, "update", lambda mixture, _: mixture)
    table = grl.calibrate(two_state, subjects=["update"]).table
    assert table[table["off"]]["quantity"].tolist() == ["log likelihood"]


@pytest.mark.slow
@pytest.mark.parametrize("row", TABLE[3:5], ids=lambda row: row.coupling)
@pytest.mark.usefixtures("float64")
def test_rejection_draws_follow_the_tilted_prior(row):
    problem = grl.load_problem("two_state_inconsistent")
    problem = problem.with_expert(coupling=row.coupling, temperature=row.temperature)
    replicates, source = exact_replicates(problem, 4000, 5, seed=0)
    expected = np.array(row.figures.split()[:4], dtype=float), QUADRATURE_ERROR / oracles.Z
    oracles.assert_agree(oracles.chain_mean(replicates.worlds.theta[None, :, 1::2]), expected)
    assert source == "rejection"
    assert (problem.rows.sum(np.array([log.by_parameter for log in replicates.logs])) == 5).all()


def test_a_plain_chain_with_a_sparse_prior():
    problem = grl.Problem.from_dict({"states": 3, "prior": 1e-3})
    assert grl.calibrate(problem, 200).verdict == "pass"
