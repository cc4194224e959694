import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_every_subpackage_is_listed_for_the_wheel():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    found = {
        ".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob("grl_ppl/**/__init__.py")
    }
    assert set(settings["tool"]["setuptools"]["packages"]) == found | {"grl_ppl.models"}
