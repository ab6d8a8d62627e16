"""The locks pin all that pyproject.toml asks for, and it bounds what an install without them gets."""

import re
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).resolve().parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
TRAINING = tomllib.loads((ROOT / "training/pyproject.toml").read_text("utf-8"))["tool"]["hatch"]["metadata"]["hooks"][
    "custom"
]
FOR_DEVELOPERS = {"dev", "bench"}
# Versioned by date. yt-dlp must also follow the sites.
UNBOUNDED = {"fsspec", "s3fs", "yt-dlp"}


def requirements(extras, only=None):
    base = [line for line in PROJECT["dependencies"] if only is None or Requirement(line).name in only]
    lines = [*base, *(line for extra in extras for line in EXTRAS[extra])]
    return [wanted for wanted in map(Requirement, lines) if wanted.name != "wildnav"]


@pytest.mark.parametrize(
    ("name", "extras", "only"),
    [("constraints.txt", EXTRAS, None), ("constraints-v100.txt", TRAINING["extras"], TRAINING["dependencies"])],
)
def test_a_lock_holds_only_pins_and_meets_every_requirement(name, extras, only):
    lines = [line for line in (ROOT / name).read_text("utf-8").splitlines() if not line.startswith("#")]
    pins = [re.fullmatch(r"([\w-]+)==([\w.]+)( ; [^:/]+)?", line) for line in lines]
    assert all(pins), "no index, address or local version"
    for wanted in requirements(extras, only):
        versions = [pin[2] for pin in pins if pin[1] == canonicalize_name(wanted.name)]
        assert versions and all(version in wanted.specifier for version in versions), f"{wanted}: run `make lock`"


def test_what_users_install_has_an_upper_bound():
    unbounded = {each.name for each in requirements(EXTRAS.keys() - FOR_DEVELOPERS) if "<" not in str(each.specifier)}
    assert unbounded == UNBOUNDED


@pytest.mark.parametrize("name", ["Makefile", "mk/v100.mk", "docker/factory.Dockerfile", "docker/training.Dockerfile"])
def test_every_install_uses_a_lock(name):
    installs = re.findall(r"^[^#\n]*pip install (?:.*\\\n)*.*", (ROOT / name).read_text("utf-8"), re.MULTILINE)
    assert installs and all(re.search(r"--constraint \S*constraints|\$\(LOCKED\)", line) for line in installs)
