"""The training wheel lists what its packages import, and nothing of the factory's."""

import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
HATCH = tomllib.loads((ROOT / "training/pyproject.toml").read_text("utf-8"))["tool"]["hatch"]
LISTED, PACKAGES = HATCH["metadata"]["hooks"]["custom"], HATCH["build"]["hooks"]["custom"]["packages"]
IMPORTED_BY_OTHERS = {"onnx", "python-multipart", "tensorboard"}
"""Optional parts of torch and Starlette that we use."""
FACTORY_ONLY = {"av", "numba", "openai", "pebble", "prefect", "ray", "scikit-learn", "scipy", "umap-learn", "yt-dlp"}


def imported_modules():
    for path in (path for package in PACKAGES for path in (ROOT / package).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_it_lists_exactly_the_libraries_that_it_imports():
    owners = packages_distributions()
    modules = set(imported_modules()) - sys.stdlib_module_names - set(PACKAGES)
    needed = {canonicalize_name(owners.get(module, [module])[0]) for module in modules}
    optional = {
        Requirement(line).name for extra in LISTED["extras"] for line in PROJECT["optional-dependencies"][extra]
    }
    assert needed - optional | IMPORTED_BY_OTHERS == set(LISTED["dependencies"])
    assert set(LISTED["dependencies"]) <= {Requirement(line).name for line in PROJECT["dependencies"]}
    assert not {"wildnav", "wildnav-model"} & optional, "those names on PyPI are not ours"


def test_nothing_that_it_installs_brings_a_library_of_the_factory():
    locked = set(re.findall(r"^([\w-]+)==", (ROOT / "constraints-v100.txt").read_text("utf-8"), re.MULTILINE))
    assert "torch" in locked and not locked & FACTORY_ONLY
