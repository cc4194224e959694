"""Every example in the manual runs."""

import re
from pathlib import Path

import pytest
from matplotlib import pyplot

import grl_ppl as grl

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.filterwarnings("ignore::FutureWarning:arviz_plots")
@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language, name in ("yaml", "machine.yaml"), ("csv", "log.csv"):
        for text in blocks(page, language):
            Path(name).write_text(text, encoding="utf-8")
            assert language != "yaml" or grl.load_problem(name).states
    names = {}
    for code in blocks(page, "python"):
        exec(code, names)
    pyplot.close("all")
    assert names["grl"] is grl
