from functools import cache

import pytest

from tests.model.support import tiny_qwen, tiny_smolvlm


@pytest.fixture(scope="session")
def backbone_of(tmp_path_factory):
    return cache(lambda name: {"qwen": tiny_qwen, "smolvlm": tiny_smolvlm}[name](tmp_path_factory.mktemp(name)))


@pytest.fixture(params=["qwen", "smolvlm"])
def backbone(request, backbone_of):
    return backbone_of(request.param)


@pytest.fixture
def qwen(backbone_of):
    return backbone_of("qwen")
