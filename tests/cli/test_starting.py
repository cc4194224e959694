"""From a log to a result, with no problem file at hand."""

import json
import re

import numpy as np
import pytest
from typer.testing import CliRunner

import grl_ppl as grl
from grl_ppl.cli.app import app

LOG = """From;Action;To;Reward
NA;a: b;007;1,5
007;null;"x
#y";2
NA;a: b;NA;2,5
"""
COLUMNS = "--column", "state=from", "--column", "next_state=to"


@pytest.fixture
def grl_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "plant.csv").write_text(LOG)

    def run(*arguments, status=0, **options):
        result = CliRunner().invoke(app, arguments, catch_exceptions=False, **options)
        assert result.exit_code == status, result.output
        return result.output

    return run


def test_a_starter_file_works_as_it_is_and_with_every_example_in_it(grl_says, tmp_path):
    said = grl_says("init", "plant.csv", *COLUMNS, "--out", "elsewhere")
    assert "Taken as a name, not a missing value: 'NA'" in said
    path = tmp_path / "elsewhere" / "plant.yaml"
    flat = grl.load_problem(path)
    assert (flat.states, flat.actions) == (("007", "NA", "x\n#y"), ("a: b", "null"))
    assert (flat.counts.total, flat.prior.tolist()) == (3, [1] * 12)
    path.write_text(text := re.sub("(?m)^# ", "", path.read_text()))
    full = grl.load_problem(path)
    assert (full.discount, full.advised.sum(), full.available.any(1).sum()) == (0.95, 1, 2)
    assert np.unique(full.mdp.reward).tolist() == [0, 2]
    assert "exists already" in grl_says("init", "plant.csv", "--out", "elsewhere", status=2)
    assert path.read_text() == text


@pytest.mark.slow
def test_a_log_alone_has_a_flat_prior(grl_says):
    found = json.loads(grl_says("check", "-", *COLUMNS, "--json", input=LOG))
    row = [p["mean"] for p in found["parameters"] if (p["state"], p["action"]) == ("NA", "a: b")]
    assert row == pytest.approx([2 / 5, 2 / 5, 1 / 5], abs=0.015)
    assert found["problem"]["unused_columns"] == ["Reward"]


def test_update_refuses_the_same_log_and_another_problem(grl_says, tmp_path):
    grl_says("fit", "plant.csv", *COLUMNS, "--out", "b.nc")
    saved = (tmp_path / "b.nc").read_bytes()
    update = "update", "b.nc", "--log", "plant.csv", *COLUMNS, "--out", "b.nc"
    assert "already seen" in grl_says(*update, status=2)
    assert "another problem" in grl_says(*update, "--again", "--problem", "hiv", status=2)
    assert (tmp_path / "b.nc").read_bytes() == saved
    grl_says(*update, "--again")
    assert grl.load_belief("b.nc").counts.total == 6


def test_an_option_with_no_table_to_apply_to_is_refused(grl_says):
    assert "for a table on the command line" in grl_says("fit", "hiv", *COLUMNS, status=2)
