"""The package's layers, as CONTRIBUTING.md draws them."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import mtl_manifold_miqp as mtl

PACKAGE = Path(mtl.__file__).parent
BELOW_ESTIMATORS = {"core", "inputs", "solvers", "priors", "fitting"}
MAY_IMPORT = {
    "core": set(),
    "inputs": {"core"},
    "solvers": {"core"},
    "priors": {"core"},
    "datasets": {"core"},
    "fitting": {"core", "inputs", "solvers", "priors"},
    "reports": BELOW_ESTIMATORS,
    "storage": BELOW_ESTIMATORS,
    "estimators": BELOW_ESTIMATORS | {"reports", "storage"},
    "plot": {"core", "inputs", "solvers", "reports"},
    "experiments": {"core", "solvers", "datasets", "reports"},
}
MODULES = sorted(PACKAGE.glob("*/**/*.py"))


def imported_by(path):
    package = ".".join(path.parent.relative_to(PACKAGE.parent).parts)
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def layer_of(path):
    return path.relative_to(PACKAGE).parts[0]


@pytest.mark.parametrize("layer", MAY_IMPORT)
def test_a_layer_imports_only_those_below_it(layer):
    for path in (path for path in MODULES if layer_of(path) == layer):
        ours = [name.split(".") for name in imported_by(path) if name.startswith(mtl.__name__)]
        assert {name[1] for name in ours if name[1:]} <= MAY_IMPORT[layer] | {layer}, path
        if layer in BELOW_ESTIMATORS:
            assert [mtl.__name__] not in ours, path


def test_no_module_lies_outside_the_layers():
    assert set(map(layer_of, MODULES)) == set(MAY_IMPORT)
    assert {path.stem for path in PACKAGE.glob("*.py")} == {"__init__", "__main__", "_modidx"}


def test_methods_know_nothing_of_tables():
    for path in MODULES:
        if layer_of(path) in ("core", "solvers", "priors", "fitting") and path.stem != "state":
            assert not any(name.startswith("pandas") for name in imported_by(path)), path


@pytest.mark.parametrize("name", mtl.__all__)
def test_no_class_has_more_than_four_of_ours_in_its_ancestry(name):
    ancestry = getattr(getattr(mtl, name), "__mro__", [])
    assert sum(each.__module__.startswith(mtl.__name__) for each in ancestry) <= 4
