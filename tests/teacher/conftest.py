import pytest

from tests.teacher.server import Teacher


@pytest.fixture
def teacher():
    with Teacher() as server:
        yield server
