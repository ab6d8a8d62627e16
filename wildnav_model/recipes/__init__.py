"""The named recipes, one YAML file each. This module imports nothing heavy, for --help."""

from pathlib import Path

_FOLDER = Path(__file__).parent
RECIPES = sorted(path.stem for path in _FOLDER.glob("*.yaml"))


def recipe_path(name: str) -> Path:
    return _FOLDER / f"{name}.yaml"
