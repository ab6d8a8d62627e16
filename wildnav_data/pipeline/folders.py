"""Where things are kept outside a dataset."""

import os
from pathlib import Path

import platformdirs

from wildnav_data.io.store import Store


def cache_location(given: str | None) -> str:
    return given or os.environ.get("WILDNAV_CACHE") or str(_user_cache())


def models_folder() -> Path:
    """Apart from the stage cache: a model is converted once for a machine, however many caches it has."""
    return Path(os.environ.get("WILDNAV_MODELS") or _user_cache() / "models")


def machine_store(name: str) -> Store:
    """For what each machine does or keeps for itself. A lease in a shared cache would make a cluster take turns."""
    return Store.at(str(models_folder() / name))


def _user_cache() -> Path:
    return platformdirs.user_cache_path("wildnav", appauthor=False)
