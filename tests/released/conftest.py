import shutil

import pytest

from tests.released.support import RELEASED


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(RELEASED, tmp_path / "copy")
