"""Blur heads, and encode the images that the dataset stores. No image is kept anywhere before this."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from wildnav_data.pipeline.stage import Detector, Footage, Image, ImageStage
from wildnav_data.settings import Settings
from wildnav_format.images import encode_jpeg
from wildnav_format.objects import PERSON, Detection

Jpegs = dict[int, bytes]
"""By whole second of the video."""


class Anonymize(ImageStage):
    name = "anonymize"
    reads: tuple[str, ...] = ("video.jpeg_quality", "perceive.keep_faces")
    value_type = bytes
    is_thread_safe = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if not settings.perceive.keep_faces:
            self.inputs = (Detector,)
            self.reads += ("perceive.blur_score", "perceive.label_score")

    def process(self, footage: Footage, images: Sequence[Image]) -> Sequence[object]:
        from wildnav_data.perceive.blur import thumbnail

        detectors, jpegs = [stage.name for stage in footage.stages(Detector)], []
        for image in images:
            if self.settings.perceive.keep_faces:
                shown = image.rgb
            elif detectors and all(name in image.results for name in detectors):
                shown = blurred(image.rgb, (one for name in detectors for one in image.results[name]), self.settings)
            else:  # a dropped second, at which no detector looked
                shown = thumbnail(image.rgb)
            jpegs.append(encode_jpeg(shown, self.settings.video.jpeg_quality))
        return jpegs


def blurred(rgb: np.ndarray, detections: Iterable[Detection], settings: Settings) -> np.ndarray:
    from wildnav_data.perceive.blur import blur_heads

    return blur_heads(rgb, [one for one in detections if one.score >= settings.perceive.min_score(PERSON)])


def image_prefixes(video_ids: Iterable[str]) -> Iterator[str]:
    """Of the names of videos' images in the cache, under any settings. A cache of 0.4 calls them pictures."""
    return (f"stages/{video_id}/{name}-" for video_id in video_ids for name in (Anonymize.name, "pictures"))
