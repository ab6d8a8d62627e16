"""The table of scene embeddings goes wherever its video goes."""

import pytest

from tests.dataset.made import ID, SCENE_MODEL, all_rows, new_dataset, walk
from tests.dataset.test_publishing import relabel_city_and_split
from tests.dataset.test_verify import set_first
from wildnav_data.builder.removal import remove
from wildnav_data.builder.verification import verify
from wildnav_data.pipeline.cache import Cache

PATH = f"scene_embeddings/{ID}.parquet"


def embedded(**changes):
    """A walk with embeddings, the first of which has those values."""
    made = walk()
    first, *rest = made.embeddings()
    made.embedded = [first | changes, *rest]
    return made


@pytest.fixture
def dataset(tmp_path):
    embedded().publish(dataset := new_dataset(tmp_path / "data"))
    return dataset


def test_relabelling_keeps_it_and_gives_it_the_new_city(dataset):
    before = all_rows(dataset.store.root)[PATH]
    relabel_city_and_split(dataset)
    assert all_rows(dataset.store.root)[PATH] == [row | {"city": "Oslo"} for row in before]
    assert before[0]["model"] == SCENE_MODEL and verify(dataset).faults == []


def test_a_rebuild_without_the_model_takes_it_and_its_config_away(dataset):
    assert b"config_name: scene_embeddings" in dataset.store.read("README.md")
    walk().publish(dataset)
    assert PATH not in dataset.files() and b"scene_embeddings" not in dataset.store.read("README.md")
    assert verify(dataset).faults == []


def test_a_removal_takes_it(dataset, tmp_path):
    remove(dataset, Cache.at(str(tmp_path / "cache")), ID)
    assert all_rows(dataset.store.root) == {}


@pytest.mark.parametrize(
    ("change", "fault"),
    [
        ({"t": 21}, "are not of its frames"),
        ({"t": 2}, "each once"),
        ({"model": "another"}, "its scene model"),
        ({"embedding": [1.0]}, "of one size"),
        ({"embedding": [float("nan"), 0.0]}, "not unit vectors"),
        ({"embedding": None}, "without embedding"),
    ],
)
def test_verify_finds_a_wrong_row(dataset, change, fault):
    embedded(**change).publish(dataset)
    (found,) = verify(dataset).faults
    assert fault in found


def test_verify_finds_an_unknown_tag(dataset, tmp_path):
    set_first(PATH, weather="hail")(tmp_path / "data")
    assert "a scene tag outside the vocabularies" in verify(dataset).faults[0]
