"""A dataset whose scene tags are known."""

import numpy as np

from tests.dataset.made import OTHER_ID, SCENE_MODEL, new_dataset, walk
from wildnav_data.stages.rows import embedding_row
from wildnav_format.scene_tags import SceneTags


def tagged_dataset(folder):
    """One walk is by day up to its cut, and then in a rainy night. The other has no tags, and none has a place."""
    day, night = SceneTags("day", surface="sidewalk"), SceneTags("night", "rain", surface="road")
    tagged = walk()
    tagged.embedded = [
        embedding_row(tagged.video, t, SCENE_MODEL, np.ones(1), day if t < 21 else night)
        for t in range(0, tagged.seconds, 2)
        if t != 22
    ]
    for made in tagged, walk(OTHER_ID, "untagged.mp4"):
        made.publish(new_dataset(folder))
    return folder
