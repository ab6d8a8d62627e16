import shutil

import pytest

from benchmarks.harness.corpus import make_corpus
from tests.longtail.mined import Inputs


@pytest.fixture(scope="session")
def small(tmp_path_factory):
    """Too small to cluster."""
    return Inputs(*make_corpus(tmp_path_factory.mktemp("small"), 600))


@pytest.fixture
def own(small, tmp_path):
    """A copy that may be changed."""
    return Inputs(shutil.copytree(small.data, tmp_path / "data"), small.predictions)


@pytest.fixture(scope="session")
def large(tmp_path_factory):
    return Inputs(*make_corpus(tmp_path_factory.mktemp("large"), 9000))


@pytest.fixture(scope="session")
def mined(large, tmp_path_factory):
    tail = tmp_path_factory.mktemp("tail")
    large.mine(tail)
    return tail
