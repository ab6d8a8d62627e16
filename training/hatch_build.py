"""Builds the training wheel from the root project's files and metadata, so that the two cannot drift apart."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

HERE = Path(__file__).resolve().parent
BUNDLED = "repository"
"""Where a source distribution holds the root's files, since it cannot reach above itself."""
ROOT = HERE / BUNDLED if (HERE / BUNDLED).is_dir() else HERE.parent


class RootMetadata(MetadataHookInterface):
    def update(self, metadata: dict[str, Any]) -> None:
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        requirements = {Requirement(line).name: line for line in project["dependencies"]}
        metadata.update({key: project[key] for key in ("version", "license", "requires-python")})
        metadata["dependencies"] = [requirements[name] for name in self.config["dependencies"]]
        for key, names in ("optional-dependencies", self.config["extras"]), ("scripts", self.config["scripts"]):
            metadata[key] = {name: project[key][name] for name in names}


class RootFiles(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        packages = self.config["packages"]
        if self.target_name == "sdist":
            files = {name: f"{BUNDLED}/{name}" for name in (*packages, "pyproject.toml", "LICENSE")}
        else:
            files = {name: name for name in packages}
            build_data["extra_metadata"][str(ROOT / "LICENSE")] = "LICENSE"
        build_data["force_include"].update({str(ROOT / name): target for name, target in files.items()})
