import pytest

from wildnav_data.perceive.vocabulary import CATEGORIES, category_of


@pytest.mark.parametrize(
    ("label", "category"),
    [
        ("Pedestrian", "person"),
        ("Person_sitting", "person"),
        ("motorbike", "motorcycle"),
        ("pottedplant", "planter"),
        ("potted plant", "planter"),
        ("Trash bin Can", "bin"),
        ("traffic-light", "traffic light"),
        ("toothbrush", None),
        ("N/A", None),
        ("LABEL_1", None),
    ],
)
def test_detectors_labels_get_one_name(label, category):
    assert category_of(label) == category


def test_no_label_is_claimed_by_two_categories():
    for name, category in CATEGORIES.items():
        assert {category_of(label) for label in (name, *category.synonyms)} == {name}
