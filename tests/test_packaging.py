import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]


def test_every_subpackage_is_listed_for_the_wheel():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    found = {
        ".".join(p.parent.relative_to(ROOT).parts) for p in ROOT.glob("grl_ppl/**/__init__.py")
    }
    assert set(settings["tool"]["setuptools"]["packages"]) == found | {"grl_ppl.models"}


def test_no_module_imports_itself_through_others():
    graph = grimp.build_graph("grl_ppl", exclude_type_checking_imports=True, cache_dir=None)
    imports = {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
    assert set(TopologicalSorter(imports).static_order()) == graph.modules
