import json

import numpy as np
import pytest
from typer.testing import CliRunner

import grl_ppl as grl
from grl_ppl.cli.app import app
from grl_ppl.io.loading import bundled
from grl_ppl.model.priors.mixture import Mixture

HEADER = "state,action,next_state,count\n"


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def data(*arguments):
    result = run(*arguments, "--json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def test_the_main_job():
    result = run("check")
    assert result.exit_code == 0
    assert result.stdout.startswith("two_state: pass")
    assert len(result.stdout.splitlines()) < 70
    found = data("check")
    assert found["update_check"]["verdict"] == "pass"
    assert set(found["fit_check"]) == {"refitted", "updated", "without_expert"}
    assert found["parameters"][1].items() >= {"state": "s1", "next_state": "s2"}.items()
    assert found["states"][0]["p_best"]["a2"] == pytest.approx(0.98, abs=0.01)


@pytest.mark.slow
def test_rusts_increments(bus_log, tmp_path):
    found = data("check", "bus_engine", "--log", bus_log, "--out", tmp_path)["parameters"]
    assert [entry["shared"] for entry in found] == ["increment"] * 3
    np.testing.assert_allclose([p["mean"] for p in found], [0.3919, 0.5953, 0.0128], atol=0.002)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hiv", "frozen_lake"])
def test_bundled_problems_pass(name):
    assert data("check", name)["verdict"] == "pass"


def test_a_broken_update_exits_with_1(monkeypatch):
    right = Mixture.update
    monkeypatch.setattr(Mixture, "update", lambda mixture, counts: right(mixture, 2 * counts))
    result = run("check")
    assert result.exit_code == 1
    assert result.stdout.startswith("two_state: fail")


def test_sample_and_the_choice_of_log(tmp_path):
    (tmp_path / "log.csv").write_text(HEADER + "s1,a1,s1,3\n")
    options = {19: [], 0: ["--no-log"], 3: ["--log", tmp_path / "log.csv"]}
    for seen, option in options.items():
        found = data("sample", *option, "--out", tmp_path)
        assert found["problem"]["transitions_seen"] == seen
        assert "fit_check" not in found
    assert (tmp_path / "posterior.nc").exists()


def test_fit_then_update(tmp_path, two_state):
    log = bundled()["two_state"].with_suffix(".csv")
    data("fit", "--no-log", "--out", tmp_path)
    found = data("update", tmp_path, "--log", log, "--out", tmp_path / "new.nc")
    expected = grl.fit(two_state).update(two_state.counts).mean()
    assert grl.load_belief(tmp_path / "new.nc").mean().equals(expected)
    assert [parameter["mean"] for parameter in found["parameters"]] == expected.values.tolist()
    assert grl.load_belief(tmp_path / "belief.nc").counts.total == 0
    refitted = data("update", tmp_path / "belief.nc", "--log", log, "--refit")
    assert refitted["belief"]["transitions_since_fit"] == 0


def test_update_refits_a_belief_that_has_drifted(tmp_path):
    # Two well-measured rows that nearly tie: the first fit has no detail on that scale.
    rows = "s1,a1,s1,500\ns1,a1,s2,500\ns1,a2,s1,490\ns1,a2,s2,510\n"
    (tmp_path / "log.csv").write_text(HEADER + rows)
    cold = grl.load_problem("two_state_inconsistent").with_expert(temperature=0.02)
    grl.fit(cold).save(tmp_path / "belief.nc")
    arguments = "update", tmp_path, "--log", tmp_path / "log.csv"
    assert not data(*arguments, "--no-refit")["refitted"]
    found = data(*arguments, "--out", tmp_path)
    assert (found["drift"]["drifted"], found["refitted"]) == (True, True)
    assert not grl.drift(grl.load_belief(tmp_path / "belief.nc")).drifted


@pytest.mark.parametrize("method", ["marginal", "joint"])
def test_the_thesis_constructions(tmp_path, method):
    found = data("check", "--method", method, "--out", tmp_path)
    assert (found["verdict"], found["belief"]["method"]) == ("pass", method)
    assert ("policy" in found["belief"]) == (method == "joint")
    log = bundled()["two_state"].with_suffix(".csv")
    assert not data("update", tmp_path, "--log", log, "--again")["refitted"]
    assert run("update", tmp_path, "--log", log, "--again", "--refit").exit_code == 2


def test_calibrate():
    found = data("calibrate", "hiv", "--replicates", 100)
    assert {result["verdict"] for result in found["calibration"].values()} == {"pass"}


GOOD = "states: [a, b]\nactions: [x]\n"
ROWS = "transitions:\n  a: {x: {known: {b: 1}}}\n  b: {x: {known: {a: 0.9, b: %s}}}\n"


@pytest.mark.parametrize(
    ("problem", "log", "place", "remedy"),
    [
        (GOOD, "c,x,a,1", "log.csv, row 2", "Use one of: a, b"),
        (GOOD + ROWS % 0.1, "a,x,a,1", "log.csv, row 2", "Correct the log"),
        (GOOD + ROWS % 0.9, "", "p.yaml, line 5", "Make them sum to 1"),
        (GOOD, "a,x,a,-1", "log.csv, row 2", "Give a number, 0 or more"),
        (GOOD, "a,x,a,NaN", "log.csv, row 2", "Give a number, 0 or more"),
        (GOOD + "prior: NaN", "", "p.yaml, line 3", "Give a finite number"),
        (GOOD + "states: 2", "", "p.yaml, line 3", "Keep one"),
        (GOOD + "discount: 1\nrewards: {a: 1}", "", "p.yaml, line 3", "Use a discount below 1"),
    ],
)
@pytest.mark.parametrize("command", ["check", "sample", "fit"])
def test_bad_input_gets_one_message_and_touches_nothing(
    tmp_path, command, problem, log, place, remedy
):
    (tmp_path / "p.yaml").write_text(problem)
    (tmp_path / "log.csv").write_text(HEADER + log)
    out = tmp_path / "out"
    out.mkdir()
    (out / "belief.nc").write_text("earlier")
    result = run(
        command, tmp_path / "p.yaml", "--log", tmp_path / "log.csv", "--out", out, "--json"
    )
    assert (result.exit_code, result.stdout) == (2, "")
    (message,) = result.stderr.splitlines()
    assert place in message
    assert remedy in message
    assert [(path.name, path.read_text()) for path in out.iterdir()] == [("belief.nc", "earlier")]


def test_an_unusable_out_is_refused_before_the_work(tmp_path, monkeypatch):
    monkeypatch.setattr("grl_ppl.checks.check.check", None)
    (tmp_path / "file").write_text("")
    result = run("check", "--out", tmp_path / "file" / "results")
    assert result.exit_code == 2
    assert "is a file" in result.stderr
