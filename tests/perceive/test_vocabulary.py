import pytest

from wildnav_data.perceive.vocabulary import URBAN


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
    assert list(URBAN.label_ids({7: label})) == ([category] if category else [])
