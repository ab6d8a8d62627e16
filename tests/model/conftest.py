import pytest
import torch

from tests.model.support import publish, tiny_dinov2


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """The networks are tiny, and another test worker has the other core."""
    torch.set_num_threads(1)


@pytest.fixture(scope="session")
def walks(tmp_path_factory):
    """Its folder has a name that fsspec or a shell could misread."""
    folder = tmp_path_factory.mktemp("walks") / "a::b [1]*"
    for index in range(4):
        publish(folder, f"train{index}", "train", seconds=100)
    for index, city in enumerate(["[red]Lyon", "[red]Lyon", "東京"]):
        publish(folder, f"test{index}", "test", seconds=40, city=city)
    publish(folder, "val", "val", seconds=20)
    publish(folder, "mine", "mine", seconds=30)
    return folder


@pytest.fixture(scope="session")
def dinov2(tmp_path_factory):
    return tiny_dinov2(tmp_path_factory.mktemp("dinov2"))


@pytest.fixture(scope="session")
def tiny_citywalker(dinov2):
    """The policy section that makes either CityWalker recipe tiny."""
    return {"backbone": str(dinov2), "picture_size": [56, 28], "vision_layers": None, "width": 32, "layers": 1}
