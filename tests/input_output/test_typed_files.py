"""Problem files as people type them, and their schema."""

import json
import re
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

import grl_ppl as grl
from grl_ppl.io.json_schema import json_schema
from grl_ppl.model.priors import unknown_rewards

ROOT = Path(__file__).parents[2]
TEXT = """states: [usé, 10:30, 😀]
transitions:
  usé: {prior: {usé: 2, 😀: 1}}
  10:30: {prior: {usé: 2, 😀: 1}}
  😀: {prior: {usé: 2, 😀: 5}}
"""
CONTENT = {
    "states": ["usé", "10:30", "😀"],
    "transitions": {
        s: {"prior": {"usé": 2, "😀": n}} for s, n in [("usé", 1), ("10:30", 1), ("😀", 5)]
    },
}
ALIASED = """states: [usé, 10:30, 😀]
transitions:
  usé: &row {prior: &prior {usé: 2, 😀: 1}}
  10:30: *row
  😀: {prior: {<<: *prior, 😀: 5}}
"""


@pytest.fixture
def load(tmp_path):
    def write_and_load(content):
        (tmp_path / "p.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
        return grl.load_problem(tmp_path / "p.yaml")

    return write_and_load


@pytest.mark.parametrize(
    "content",
    [
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("😀", '"\\U0001F600"').encode("cp1252"),
        "%YAML 1.2\n---\n" + TEXT.replace(": ", ":\t") + "---\n",
        ALIASED,
        json.dumps(CONTENT, indent="\t"),
        json.dumps({"$schema": "problem.schema.json"} | CONTENT),
    ],
    ids=range(7),
)
def test_forms_of_one_file(load, content):
    assert load(content).to_dict() == grl.Problem.from_dict(CONTENT).to_dict()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (TEXT.replace("😀: 5", "😀: 0,5"), "line 5: .*decimals with a point"),
        (TEXT.replace("  10:30", "\t10:30"), "line 4: .*indent with spaces"),
        (TEXT + "---\nstates: 2\n", "line 7: a second document"),
        ("states: !!python/object/apply:os.getcwd []", "line 1: .*has no meaning here"),
        ("states: &a [*a]", "no &a comes before"),
        (BOMB, "repeats too much"),
        ("states: " + "[" * 20 + "]" * 20, "nests over 12 deep"),
        ("states: " + "[" * 1_000_000, "line 1: .*nest"),
        ("states: 1000001", "limit is 1,000,000"),
        ("states: 5000", "25,000,000 possible transitions"),
        (TEXT + "terminal:\n- usé\n- 10:3", "line 8: .*Did you mean '10:30'"),
        (TEXT + "start: use\u0301", "line 6: .*accents are stored in another way"),
        ("states: 1000000\nactions: 1000000", "line 2: .*1,000,000,000,000 pairs"),
    ],
    ids=range(13),
)
def test_refusals(load, content, message):
    with pytest.raises(grl.InputError, match=message):
        load(content)


def test_a_state_named_null_can_be_the_start(load):
    assert load("states: [a, null]\nstart: null").start.tolist() == [0, 1]
    assert load("states: [a, b]\nstart: null").start.tolist() == [1, 0]


def test_features_are_limited_by_the_size_of_their_tables(load, monkeypatch):
    monkeypatch.setattr(unknown_rewards, "MOST_FEATURE_VALUES", 3)
    features = "{f: &f {mean: 0, sd: 1, values: {0: 1}}, g: *f}"
    with pytest.raises(grl.InputError, match=r"line 3: .*up to 1 features"):
        load(f"states: 2\ndiscount: 0.5\nunknown_rewards: {{features: {features}}}")


def test_a_file_says_how_to_read_its_log(load, tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "log.txt").write_text("from;to;n\n0;1;1.000\n")
    text = "states: 2\nlog:\n  file: data\\log.txt\n  decimal: ','\n"
    assert load(text + "  columns: {state: from, next_state: to, count: n}").counts.total == 1000


def test_the_published_schema_is_current_and_tells_good_files_from_bad():
    schema = json.loads((ROOT / "docs" / "problem.schema.json").read_text(encoding="utf-8"))
    assert schema == json_schema(), "Run: grl schema > docs/problem.schema.json"
    Draft202012Validator.check_schema(schema)
    validator = Draft202012Validator(schema)
    texts = [path.read_text(encoding="utf-8") for path in ROOT.glob("models/*.yaml")]
    for page in ROOT.glob("docs/*.md"):
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(encoding="utf-8"), re.S)
    for text in texts:
        validator.validate(json.loads(json.dumps(yaml.load(text, yaml.CSafeLoader))))
    validator.validate({"$schema": "problem.schema.json", "states": 2})
    row = {"states": 2, "actions": 1, "transitions": {"0": {"0": {"mean": {"0": 1}}}}}
    wrong = {"discont": 1}, {"prior": -1}, {"statements": [{"state": "a"}]}, row
    assert not any(validator.is_valid({"states": 2} | each) for each in wrong)
