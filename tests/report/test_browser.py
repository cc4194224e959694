"""The saved pages in Chromium: on a desktop, on a phone and in print."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from grl_ppl.checks.summary.sections import summary
from grl_ppl.cli.app import app
from grl_ppl.report.images import DPI
from grl_ppl.report.page import page as render

CHROMIUM = shutil.which("chromium")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not CHROMIUM, reason="no chromium on PATH: install it to test the pages"),
]

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
DESKTOP, PHONE, A4 = 1280, 375, 680
"""Pixels. The last is what the margins leave of the paper."""
GOOD = "<img src=x onerror=alert(1)> stable on first-line therapy, $^$ 休息"
WORN = "_worn_after_a_very_long_time_in_service_without_any_space_in_its_name"
RUN, REPAIR = "</table><script>alert(2)</script>", "=repair\u202e"
STATES = 716


def grl(folder, *arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--out", str(folder)])
    assert result.exit_code == 0, result.output or result.exception
    (path,) = folder.glob("*.html")
    return path


def small(folder):
    """Two states with awkward names, an unknown cost, and an expert whom the log contradicts."""
    problem = {
        "states": [GOOD, WORN],
        "actions": [RUN, REPAIR],
        "discount": 0.9,
        "rewards": {GOOD: {RUN: 1}},
        "unknown_costs": {"pairs": {WORN: {REPAIR: {"mean": 2, "sd": 1, "noise": 0.5}}}},
        "expert": {"opinions": {GOOD: {"best": REPAIR, "confidence": 0.95}}},
        "log": "log.csv",
    }
    log = {"state": GOOD, "action": RUN, "next_state": [GOOD, WORN], "count": [12, 3]}
    pd.DataFrame(log).to_csv(folder / "log.csv", index=False)
    (folder / "a&amp;b.yaml").write_text(json.dumps(problem, ensure_ascii=False), encoding="utf-8")
    return folder / "a&amp;b.yaml"


def large(folder):
    """A ring. In every tenth state, jumping may or may not be worth it."""
    rng, transitions = np.random.default_rng(0), {}
    for s in range(STATES):
        ahead, far = (s + 1) % STATES, (s + 2) % STATES
        jump = {"known": {far: 1}} if s % 10 else {"prior": {s: 1, far: 1}}
        transitions[s] = {"step": {"known": {ahead: 1}}, "jump": jump}
    problem = {"states": STATES, "actions": ["step", "jump"], "discount": 0.3}
    problem |= {"rewards": dict(enumerate(rng.random(STATES))), "transitions": transitions}
    (folder / "ring.yaml").write_text(json.dumps(problem))
    return folder / "ring.yaml"


def like_icu(saved, path):
    """A check's page with as many opinions and parameters as ICU-Sepsis, and many conflicts."""
    data = json.loads(saved.read_text())
    data["problem"] |= {"opinions": STATES, "tilted": True}
    data["parameters"] = (data["parameters"] * 700)[:92_732]
    for i, state in enumerate(data["states"]):
        state |= {"expert_action": "jump", "expert_evidence": -i / 100, "expert_loss": 1}
        state["conflict"] = i >= 500
        answer = {"action": "step", "p_best": state["p_best"]}
        conflict = {"text": f"jump is best in {i}", "with": answer, "without": None, "changed": []}
        data["conflicts"] = [conflict | {"kind": "opinion"}] * state["conflict"] + data["conflicts"]
    html = render("pass", summary(data, in_full=True), [], {}, whole=True)
    path.write_text(html, encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    two, ring = small(root), large(root)
    commands = {
        "check": ["check", two],
        "large check": ["check", ring],
        "calibrate": ["calibrate", "hiv", "--replicates", 40],
        "run": ["run", "chain", "--agent=random", "--agent=optimal", "--steps=50", "--runs=3"],
        "plan": ["plan", two, "--draws", 500],
        "evaluate": ["evaluate", ring, "--policy", "random", "--draws", 20],
    }
    paths = {name: grl(root / name, *command) for name, command in commands.items()}
    return paths | {"icu": like_icu(root / "large check" / "summary.json", root / "icu.html")}


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=CHROMIUM, args=OFFLINE)
        yield chromium
        chromium.close()


@pytest.fixture
def visit(browser, pages):
    """Opens a page, and afterwards fails if it asked for anything or complained."""
    context, faults = browser.new_context(offline=True), []

    def opened(name, width, media="screen"):
        tab, address = context.new_page(), pages[name].as_uri()
        tab.on("request", lambda r: r.url.startswith(("data:", address)) or faults.append(r.url))
        for event in "console", "pageerror", "dialog":
            tab.on(event, lambda what: faults.append(what))
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(media=media)
        tab.goto(address)
        return tab

    yield opened
    context.close()
    assert not faults


every_page = pytest.mark.parametrize(
    "name", ["check", "large check", "calibrate", "run", "plan", "evaluate", "icu"]
)


def type_sizes(tab):
    """In pixels, of each plot's 9-point type. It fails if an image does not decode."""
    shrink = "i => i.decode().then(() => i.clientWidth / i.naturalWidth)"
    scales = tab.evaluate(f"Promise.all([...document.images].map({shrink}))")
    return [9 / 72 * DPI * scale for scale in scales]


def overflowing(tab, selector):
    too_big = "e => e.scrollWidth > e.clientWidth + 1 || e.scrollHeight > e.clientHeight + 1"
    return tab.locator(selector).evaluate_all(f"all => all.filter({too_big}).length")


def page_width(tab):
    return tab.evaluate("document.documentElement.scrollWidth")


@every_page
def test_on_a_desktop(visit, pages, name):
    tab = visit(name, DESKTOP)
    assert page_width(tab) <= DESKTOP
    assert not overflowing(tab, ".scroll:not(.tall)")
    assert name == "icu" or min(type_sizes(tab)) >= 11
    assert tab.locator("script").count() == 0
    links = tab.locator("a").evaluate_all("all => all.map(a => a.getAttribute('href'))")
    assert all(tab.locator(f"h2{link}").count() == 1 for link in links)
    assert pages[name].stat().st_size < 700_000


@every_page
def test_on_a_phone(visit, name):
    tab = visit(name, PHONE)
    assert page_width(tab) <= PHONE
    assert not overflowing(tab, "p, td, h1, figure")
    assert name == "icu" or min(type_sizes(tab)) >= 9


@every_page
def test_in_print(visit, name):
    tab = visit(name, A4, "print")
    assert page_width(tab) <= A4
    assert not overflowing(tab, ".scroll, p, td, figure")
    assert tab.locator("tr").evaluate_all("all => all.every(row => row.checkVisibility())")
    assert name == "icu" or min(type_sizes(tab)) >= 9
    sheets = len(re.findall(rb"/Type /Page\b", tab.pdf(format="A4")))
    assert tab.locator("tr").count() / 70 < sheets <= 30


def test_a_wide_table_scrolls_in_its_own_box(visit):
    box = visit("check", PHONE).get_by_role("region", name="What to do")
    last = box.locator("td").last
    assert last.bounding_box()["x"] > PHONE - 20
    box.evaluate("box => box.scrollTo(10000, 0)")
    assert last.bounding_box()["x"] + last.bounding_box()["width"] <= PHONE


def test_names_are_text(visit):
    tab = visit("check", DESKTOP)
    assert tab.title() == tab.locator("h1").inner_text() == "a&amp;b: pass"
    cells = set(tab.locator("td").all_inner_texts())
    assert {GOOD, WORN, RUN, "=repair\\u202e"} <= cells
    assert tab.locator("img").count() == tab.locator("figure").count()


def test_the_first_screen_of_a_large_page_says_what_matters(visit, pages):
    states = pd.read_csv(pages["large check"].with_name("states.csv"))
    sureness = states["p_best.step"].where(states["action"] == "step", states["p_best.jump"])
    tab = visit("icu", DESKTOP)
    flags = tab.locator("nav strong").all_inner_texts()
    assert flags[:2] == [f"unsure in {(sureness < 0.9).sum()} of 716 states", "216 found"]
    least_sure = tab.get_by_role("region", name="What to do").locator("td").first
    assert sureness[int(least_sure.inner_text())] == sureness.min()
    assert least_sure.bounding_box()["y"] < 800

    tab.get_by_role("link", name="Conflicts").click()
    worst = tab.get_by_role("region", name="Conflicts").locator("td").first
    assert worst.inner_text() == "jump is best in 715"
    assert 0 < worst.bounding_box()["y"] < 800
    assert tab.get_by_role("region", name="Every state").locator("tbody tr").count() == STATES
    assert tab.get_by_text("The first 100 of 92,732 are shown; summary.csv has all.").is_visible()


@pytest.mark.parametrize("name", ["check", "calibrate", "run", "plan"])
def test_a_page_lists_the_files_beside_it(visit, pages, name):
    listed = visit(name, DESKTOP).get_by_role("region", name="Files").locator("td:first-child")
    beside = {path.name for path in pages[name].parent.iterdir()} - {pages[name].name}
    assert set(listed.all_inner_texts()) == beside
