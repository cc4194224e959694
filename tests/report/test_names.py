"""A user's names stay text: in plots, on the page, in the terminal and in CSV files."""

import csv
from io import BytesIO, StringIO, TextIOWrapper
from itertools import combinations
from types import SimpleNamespace

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.text import Text
from rich.console import Console
from typer.testing import CliRunner

import grl_ppl as grl
from grl_ppl import figures, progress
from grl_ppl.arrays import in_float64
from grl_ppl.checks.findings import infer
from grl_ppl.checks.rationality import Rationality
from grl_ppl.checks.summary import knowledge_plots, posterior_plots
from grl_ppl.cli.app import app
from grl_ppl.decisions.plots import plot_decision
from grl_ppl.model.counts import as_counts
from grl_ppl.model_free.plot import plot_value
from grl_ppl.model_free.results import Normal
from grl_ppl.report.export import write_table
from grl_ppl.report.images import narrowed
from grl_ppl.report.page import page
from grl_ppl.report.phrases import Section
from grl_ppl.report.text import show
from grl_ppl.sampling.exact import draw
from grl_ppl.validation.rank_plots import plot_ranks
from grl_ppl.validation.ranks import Ranks

ODD, SPELT = "_$^$\\x\x1b\U00013000", "_$^$\\x\\x1b\\U00013000"
"""Hidden from a legend, bad mathematics, a control, and a hieroglyph that none of our fonts has."""
LONG = "Patient stable on the first line of therapy, with CD4 above 500 cells a microlitre"
NAMES = [ODD, LONG, LONG.replace("first", "other")]
LOUD = "[/red]{0}:smile:\x1b[2J\x9b\u202e\udcff"
QUIET = "[/red]{0}:smile:\\x1b[2J\\x9b\\u202e\\udcff"


@pytest.fixture(scope="module")
def problem():
    shared = {"shared": ODD, "to": {ODD: ODD, LONG: LONG}}
    rows = {ODD: {"prior": {ODD: 1, LONG: 1}}, LONG: shared}
    feature = {"mean": 0, "sd": 1, "values": {ODD: {ODD: 1}}}
    content = {"states": NAMES, "actions": NAMES[:2], "discount": 0.5, "rewards": {LONG: 1}}
    content["transitions"] = dict.fromkeys(NAMES, rows)
    content["shared"] = {ODD: {"prior": {ODD: 1, LONG: 1}}}
    content["unknown_rewards"] = {"features": {ODD: feature}, "noise": 1}
    return grl.Problem.from_dict(content)


@pytest.fixture(scope="module")
def inference(problem):
    return in_float64(infer)(
        in_float64(draw)(as_counts(problem, None), np.random.default_rng(0), chains=4, draws=100), 0
    )


def belief_plot(inference):
    belief = grl.Belief.conjugate(inference.draws.counts)
    return posterior_plots.plot_belief(SimpleNamespace(inference=inference, refitted=belief))


def choices_plot(inference):
    problem = inference.draws.problem.with_choices({ODD: {LONG: 3}}, scale=1)
    return knowledge_plots.plot_choices(problem, Rationality(np.ones(1), np.full((3, 3, 2), 0.5)))


def ranks_plot(_):
    positions = np.random.default_rng(0).random((20, 3))
    return plot_ranks(Ranks("nuts", "nuts", NAMES, positions, np.full(3, 0.5), 0), 3)


def runs_plot(_):
    labels = {"agent": NAMES, "step": [1, 2]}
    totals = xr.DataArray(np.arange(12.0).reshape(3, 2, 2), labels, ("agent", "run", "step"))
    return grl.Runs("", "truth", {}, totals, totals, by_value=False).plot()


def policies_plot(_):
    values = xr.DataArray(np.arange(30.0).reshape(3, 10), {"policy": NAMES}, ("policy", "draw"))
    table = pd.DataFrame({"mean": 1, "tail": 0, "p_equal": 0}, NAMES)
    return plot_decision(values, table, pd.DataFrame(), 0.05)


def tree_plot(_):
    problem = grl.Problem.from_arrays(
        np.ones((3, 3, 3)), [0, 0, 1], 0.5, states=NAMES, actions=NAMES
    )
    return grl.planners.BayesAdaptiveMDP(problem).plot(1)


def value_plot(_):
    spaces = SimpleNamespace(middle=np.zeros(2), span=np.ones(2), states=None)
    return plot_value(lambda x: Normal(*abs(x.T)), spaces, np.zeros((1, 2)), NAMES[:2], (0, 1))


ON_PAGES = {
    "decisions": lambda inference: posterior_plots.plot_decisions(inference, [ODD, LONG, LONG]),
    "many decisions": posterior_plots.plot_many_decisions,
    "belief": belief_plot,
    "rewards": knowledge_plots.plot_rewards,
    "choices": choices_plot,
    "ranks": ranks_plot,
    "runs": runs_plot,
    "policies": policies_plot,
}
PLOTS = ON_PAGES | {
    "arms": lambda _: grl.bandits.Bandit(NAMES).plot(),
    "tree": tree_plot,
    "value": value_plot,
}


def assert_readable(figure):
    """Matplotlib raises on bad mathematics, and warns of a missing glyph or a collapsed layout."""
    figure.savefig(BytesIO(), format="png")
    parts = [*figure.legends, *(axes.title for axes in figure.axes if axes.get_title())]
    boxes = [part.get_window_extent() for part in parts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(box.x0 >= 0 and box.x1 <= figure.bbox.x1 for box in boxes)
    texts = [text.get_text().replace("\n", "") for text in figure.findobj(Text)]
    assert any("_$^$\\x" in text for text in texts)
    for legend in figure.legends:
        assert len({text.get_text() for text in legend.texts}) == len(legend.texts)


@pytest.mark.parametrize("name", PLOTS)
def test_a_plot_that_is_drawn_later_shows_names_as_they_are(inference, name):
    figure = PLOTS[name](inference)
    assert_readable(figure)
    if name in ON_PAGES:
        assert_readable(narrowed(figure))


def test_a_legend_names_every_agent_whatever_the_callers_settings():
    with mpl.rc_context({"text.usetex": True}):
        (legend,) = runs_plot(None).legends
    assert len(legend.texts) == 3
    assert legend.texts[0].get_text() == SPELT
    assert not any(text.get_usetex() or text.get_parse_math() for text in legend.texts)


def test_a_font_that_has_the_glyph_is_used():
    with mpl.rc_context({"font.family": ["DejaVu Sans", "STIXGeneral"]}), figures.styled():
        assert figures.shortened(["é\U0001d49c"]) == ["é\U0001d49c"]


@given(st.lists(st.text("ab", max_size=6), min_size=2, max_size=8, unique=True))
def test_shortened_names_stay_distinct(middles):
    short = figures.shortened([f"{'x' * 30}{middle}{'y' * 30}" for middle in middles], 12)
    assert len(set(short)) == len(middles)
    assert max(map(len, short)) <= 15


def test_a_shortened_label_keeps_each_part_and_what_sets_it_apart():
    one, other = figures.titles(f"{state},go->end" for state in NAMES[1:])
    assert one.split("\n")[1:] == other.split("\n")[1:] == ["go", "->end"]
    assert "first" in one
    assert "other" in other


def everywhere(name):
    return [Section(name, [name]), *[Section(name, [name], [name], [[name]], name)] * 4]


def test_on_the_page():
    name = '"><script>&amp;{{ 1 }}'
    html = page("pass", everywhere(name + LOUD), [], {}, whole=True)
    found = BeautifulSoup(html.encode(), "html.parser")
    assert not found.script
    for tag in "title", "h1", "h2", "p", "a", "strong", "th", "td":
        assert found.find(tag).text == name + QUIET
    assert found.find(role="region")["aria-label"] == name + QUIET


def test_in_a_summary_on_a_terminal_that_lacks_a_letter():
    stream = TextIOWrapper(BytesIO(), "cp1252")
    show(everywhere(f"é休{LOUD}"), Console(file=stream, width=200, color_system=None))
    stream.seek(0)
    assert stream.read().count(f"é\\u4f11{QUIET}") == 2 + 4 * 4


def test_in_a_progress_bar(monkeypatch):
    console = Console(file=StringIO(), force_terminal=True, force_interactive=True, width=200)
    monkeypatch.setattr(progress, "_CONSOLE", console)
    with progress.progress(LOUD, 1) as advance:
        advance(1)
    assert QUIET in console.file.getvalue()


@pytest.mark.parametrize("arguments", [["check"], ["check", "a"], ["run", "--agent"]])
def test_in_an_error_message(arguments):
    result = CliRunner().invoke(app, [*arguments, "[/red]\x1b[2J"], color=True)
    assert result.exit_code == 2
    assert "[/red]\\x1b[2J" in result.stderr
    assert "\x1b" not in result.output


def test_in_a_csv_file(tmp_path):
    formulas, safe = ["=A1", "+x", "-1-1", "@x", " =1", "\t1", "＝1"], ["-1", "a\r=1", "a\n=1"]
    table = pd.DataFrame({"=name": [*formulas, *safe], "value": -1e-9})
    write_table(table, tmp_path / "table.csv")
    with (tmp_path / "table.csv").open(encoding="utf-8-sig", newline="") as file:
        names, values = zip(*csv.reader(file), strict=True)
    assert list(names) == ["'=name", *(f"'{name}" for name in formulas), *safe]
    assert set(values[1:]) == {"-1e-09"}


def test_in_an_error_in_python():
    problem = grl.Problem.from_dict({"states": ["a\u00a0b\u200c\x1b"]})
    with pytest.raises(grl.InputError, match=r"Use one of: a\u00a0b\u200c\\x1b"):
        problem.number("state", "other")


def test_a_file_whose_name_is_not_unicode(tmp_path):
    (path := tmp_path / "n\udcff.yaml").write_text("states: 2")
    grl.fit(grl.load_problem(path)).save(tmp_path / "belief.nc")
    assert grl.load_belief(tmp_path / "belief.nc").problem.name == "n\\udcff"
