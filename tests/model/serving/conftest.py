import pytest

from tests.model.serving.runs import evaluated, trained
from tests.model.support import publish
from wildnav_model import Policy


@pytest.fixture(scope="session")
def robot_walks(tmp_path_factory):
    """Slower than any platform's least step, so that a wrong platform shows."""
    folder = tmp_path_factory.mktemp("robot") / "data"
    for split in ("train", "test"):
        publish(folder, split, split, seconds=20, speed_mps=0.6, platform="robot")
    return folder


@pytest.fixture(scope="session")
def tinier_citywalker(tiny_citywalker):
    """Its images are scaled down, as real ones are."""
    return tiny_citywalker | {"picture_size": [28, 14]}


@pytest.fixture(scope="session")
def run(tmp_path_factory, robot_walks, tinier_citywalker):
    return trained(tmp_path_factory.mktemp("served"), robot_walks, "citywalker-small", tinier_citywalker)


@pytest.fixture(scope="session")
def episodes(run, robot_walks):
    return evaluated(run, robot_walks)


@pytest.fixture(scope="session")
def policy(run):
    return Policy.load(run, device="cpu")


@pytest.fixture
def encodings(policy):
    """Gets the images that go through the policy's encoder."""
    images = []
    with policy._encoder.register_forward_hook(lambda _, args, result: images.extend(args[0])):
        yield images
