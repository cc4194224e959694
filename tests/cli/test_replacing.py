"""Saving replaces an earlier result, and nothing that cannot be had again."""

import os
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from typer.testing import CliRunner

import grl_ppl as grl
from grl_ppl.cli import jobs
from grl_ppl.cli.app import app
from grl_ppl.cli.options import Given
from grl_ppl.io.writing import locked, staged

HEADER = "state,action,next_state,count\n"
LOGS = {
    "a.csv": "s1,a1,s1,3\ns2,a1,s1,1\n",
    "b.csv": "s1,a1,s1,2\n",
    "c.csv": "s2,a2,s2,7\n",
    "large.csv": "s1,a1,s1,50\ns2,a1,s1,50\n",
}
PROBLEM = "states: [s1, s2]\nactions: [a1, a2]\ndiscount: 0.5\nrewards: {s2: 1}\n"
POLICY = "state,action\ns1,a1\ns2,a2\n"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.yaml").write_text(PROBLEM)
    for name, rows in LOGS.items():
        Path(name).write_text(HEADER + rows)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def done(line):
    result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


def refused(line):
    """Before the long work, and with nothing changed."""
    before = contents()
    with pytest.MonkeyPatch.context() as patch:
        for work in "infer", "fit_with_health", "drift", "report.check", "calibration.calibrate":
            patch.setattr(f"grl_ppl.cli.jobs.{work}", None)
        for work in "run", "plan", "evaluate":
            patch.setattr(grl, work, None)
        result = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert result.exit_code == 2, result.output
    assert contents() == before
    return result.stderr


def seen(folder="out"):
    return grl.load_belief(f"{folder}/belief.nc").counts.total


@pytest.fixture(scope="module")
def report():
    return grl.check(grl.Problem.from_dict({"states": 1}))


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [
        ("states.csv", HEADER + LOGS["a.csv"], "check p.yaml --log states.csv"),
        ("summary.csv", HEADER + LOGS["a.csv"], "sample summary.csv"),
        ("states.csv", HEADER + LOGS["a.csv"], "sample names_it.yaml"),
        ("summary.json", '{"states": 2}', "sample summary.json"),
        ("calibration.csv", POLICY, "calibrate p.yaml --choices calibration.csv"),
        ("runs.csv", HEADER + LOGS["a.csv"], "run p.yaml --log ./runs.csv"),
        ("policy.csv", POLICY, "plan p.yaml --against policy.csv"),
        ("values.csv", POLICY, "evaluate p.yaml --policy values.csv"),
        ("belief.nc", HEADER + LOGS["a.csv"], "fit p.yaml --log belief.nc"),
    ],
)
def test_an_input_is_never_replaced(name, text, line):
    Path(name).write_text(text)
    Path("names_it.yaml").write_text(PROBLEM + "log: states.csv")
    assert f"{name} would be replaced, but it is an input" in refused(f"{line} --out .")


def test_nor_is_an_input_among_earlier_results_under_any_name():
    done("sample p.yaml --out out")
    shutil.copy("a.csv", "out/states.csv")
    Path("link.csv").symlink_to("out/states.csv")
    Path("there").symlink_to("out")
    for log, out in ("link.csv", "out"), ("out/../out/states.csv", "there"):
        assert "is an input" in refused(f"sample p.yaml --log {log} --out {out}")


def test_inputs_in_python(report):
    report.save("out")
    shutil.copy("a.csv", "out/states.csv")
    problem = grl.load_problem("p.yaml")
    counts, before = grl.read_log("out/states.csv", problem), contents()
    for save, path in (report.save, "out"), (grl.fit(problem, counts).save, "p.yaml"):
        with pytest.raises(grl.InputError, match="is an input"):
            save(path)
    assert contents() == before


def test_a_policy_is_kept_only_from_the_results_that_read_it():
    problem = grl.load_problem("p.yaml")
    (plan := grl.plan(problem, draws=100)).save("out")
    for result in (
        grl.evaluate(problem, "out/policy.csv", draws=100),
        grl.plan(problem, against="out/policy.csv", draws=100),
    ):
        with pytest.raises(grl.InputError, match=r"policy\.csv would be replaced"):
            result.save("out")
    plan.save("out")


@pytest.mark.parametrize(
    ("name", "command"),
    [
        ("states.csv", "check"),
        ("summary.json", "sample"),
        ("policy.csv", "plan"),
        ("curves.png", "run"),
        ("ranks.nc", "calibrate"),
        ("belief.nc", "fit"),
    ],
)
def test_a_file_of_the_users_own_is_never_replaced(name, command):
    Path(name).write_text("{}")
    assert f"error: {name} would be replaced" in refused(f"{command} p.yaml --out .")


@pytest.mark.parametrize(
    "line",
    ["run p.yaml --steps 5 --runs 2 --agent random", "calibrate p.yaml --replicates 20"],
)
@pytest.mark.slow
def test_a_command_can_be_run_again(line):
    done(f"{line} --out .")
    done(f"{line} --out .")


def test_only_an_earlier_results_own_files_are_removed(report):
    Path("rich.yaml").write_text(PROBLEM + "unknown_costs: {pairs: {s2: {a1: {mean: 1, sd: 1}}}}")
    report.save("out")
    done("sample rich.yaml --out out")
    assert {"rewards.csv", "belief.nc"} <= set(files := os.listdir("out"))  # noqa: PTH208
    assert "report.html" not in files
    done("sample p.yaml --out out")
    assert not Path("out/rewards.csv").exists()
    Path("out/rewards.csv").write_text("mine")
    done("sample p.yaml --out out")
    assert "rewards.csv would be replaced" in refused("sample rich.yaml --out out")
    assert Path("out/rewards.csv").read_text() == "mine"


def test_an_updated_belief_is_not_replaced_by_one_that_has_seen_less(report):
    done("fit p.yaml --log a.csv --out out")
    shutil.copy("out/belief.nc", "first.nc")
    done("update out --log b.csv --out out")
    for line in "check p.yaml --log a.csv", "fit p.yaml --log a.csv", "update first.nc --log c.csv":
        assert "2 of its 6 transitions (see b.csv)" in refused(f"{line} --out out")
    assert "those of a.csv, b.csv" in refused("fit p.yaml --log large.csv --out out")
    with pytest.raises(grl.InputError, match="6 of its 6 transitions"):
        report.save("out")
    assert seen() == 6
    Path("out/belief.nc").unlink()
    done("fit p.yaml --log a.csv --out out")


def test_a_belief_is_replaced_by_one_that_has_seen_it_all():
    done("fit p.yaml --no-log --out first.nc")
    for _ in range(2):
        done("update first.nc --log a.csv --out out")
    Path("p.yaml").write_text(PROBLEM.replace("[s1, s2]", "[s3, s2, s1]") + "prior: 2")
    done("fit p.yaml --log a.csv --out out")
    Path("a.csv").write_text(HEADER + LOGS["a.csv"] + LOGS["c.csv"])
    done("fit p.yaml --log a.csv --out out")
    done("update out --log b.csv --out out")
    Path("all.csv").write_text(Path("a.csv").read_text() + LOGS["b.csv"])
    done("fit p.yaml --log all.csv --out out")
    assert seen() == 13


def test_an_update_during_a_fit_is_kept(monkeypatch):
    def overtaken(*arguments, fit=jobs.fit_with_health):
        jobs.update(Given(log=Path("b.csv"), out=Path("out")), Path("out"), None, False, False)
        return fit(*arguments)

    done("fit p.yaml --log a.csv --out out")
    monkeypatch.setattr(jobs, "fit_with_health", overtaken)
    result = CliRunner().invoke(app, ["fit", "p.yaml", "--log", "a.csv", "--out", "out"])
    assert (result.exit_code, seen()) == (2, 6)


class Said:
    """Standard error, on which a test can wait for the first words."""

    def __init__(self):
        self.text, self.anything = "", threading.Event()

    def write(self, text):
        self.text += text
        self.anything.set()


def test_two_updates_at_once_keep_both_logs(monkeypatch):
    def update(log, out):
        return jobs.update(Given(log=Path(log), out=Path(out)), Path(out), None, False, False)

    def with_another_begun(*arguments, drift=jobs.drift):
        if not second:
            second.append(pool.submit(update, "c.csv", "link.nc"))
            second[0].add_done_callback(lambda _: said.anything.set())
            assert said.anything.wait(60)
        return drift(*arguments)

    done("fit p.yaml --log a.csv --out out")
    Path("link.nc").symlink_to("out/belief.nc")
    second, said = [], Said()
    monkeypatch.setattr(jobs, "drift", with_another_begun)
    monkeypatch.setattr(sys, "stderr", said)
    with ThreadPoolExecutor(1) as pool:
        update("b.csv", "out")
        second[0].result()
    assert said.text == "Waiting for another run to save link.nc.\n"
    assert seen() == 4 + 2 + 7
    assert list(Path("out").iterdir()) == [Path("out/belief.nc")]


def test_a_report_waits_for_an_update_and_then_keeps_it(report, monkeypatch):
    monkeypatch.setattr(sys, "stderr", said := Said())
    with ThreadPoolExecutor(1) as pool:
        with locked(Path("out/belief.nc")):
            saving = pool.submit(report.save, "out")
            saving.add_done_callback(lambda _: said.anything.set())
            assert said.anything.wait(60)
            report.belief.observe(0, 0).save("out/belief.nc")
        with pytest.raises(grl.InputError, match="1 of its 1 transitions"):
            saving.result()


KILLED = """
import os, pathlib, signal
from grl_ppl.io.writing import locked
with locked(pathlib.Path("out/belief.nc")):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_killed_run_holds_nobody_up():
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    done("fit p.yaml --out out")
    assert list(Path("out").iterdir()) == [Path("out/belief.nc")]


@pytest.mark.parametrize("name", ["stale", "small", "linked", "large"])
def test_a_file_that_is_open_in_excel_leaves_the_folder_as_it_was(name, monkeypatch):
    def unless_open(source, target, replace=os.replace):
        if name in (Path(source).name, Path(target).name):
            raise PermissionError(13, "Access is denied")
        replace(source, target)

    (out := Path("out")).mkdir()
    (out / "linked").symlink_to("../linked")
    for old in "stale", "small", "linked", "large":
        (out / old).write_text(f"old {old}")
    before = contents()
    monkeypatch.setattr(os, "replace", unless_open)

    def save():
        with staged(out, stale=[out / "stale"]) as scratch:
            for size, new in enumerate(["added", "small", "linked", "large"]):
                (scratch / new).write_text("x" * size)

    with pytest.raises(grl.InputError, match=f"out/{name}: cannot replace this file"):
        save()
    assert contents() == before


def test_a_tilde_is_the_home_folder(monkeypatch, tmp_path, report):
    monkeypatch.setenv("HOME", str(tmp_path))
    Path("own.yaml").write_text(PROBLEM + "log: ~/a.csv")
    Path("work").mkdir()
    monkeypatch.chdir("work")
    done("fit ~/own.yaml --out ~/out")
    done("update ~/out --log ~/b.csv --out ~/out")
    done("init ~/c.csv")
    report.save("~/report")
    grl.bandits.Bandit(2).save("~/bandit.json")
    grl.bandits.load("~/bandit.json").save("~/bandit.json")
    assert seen("~/out") == 6
    assert not contents()
    report.belief.save("~nobody-of-this-name.nc")
    assert list(contents()) == [Path("~nobody-of-this-name.nc")]
