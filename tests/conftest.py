import os
from pathlib import Path

import pytest

from wildnav_data.pipeline import cache


@pytest.fixture(scope="session")
def footage() -> Path:
    """The folder of real video, which is other people's and not part of the project."""
    if not os.environ.get("WILDNAV_FOOTAGE"):
        pytest.skip("WILDNAV_FOOTAGE does not name a folder of real video")
    return Path(os.environ["WILDNAV_FOOTAGE"])


@pytest.fixture(scope="session")
def models_folder() -> Path:
    """Shared with every other run on this machine, so that the detector is converted once."""
    return cache.models_folder()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Results of older code must not answer for the code under test."""
    folder = tmp_path_factory.mktemp("cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WILDNAV_CACHE", str(folder))
        patch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
        yield folder
