"""Cover faces and number plates, and encode the dataset's images. No image is kept anywhere before this."""

import io
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from wildnav_data.perceive.plated import plated_heights_m
from wildnav_data.pipeline.stage import Detector, Footage, Image, ImageStage
from wildnav_data.screen.spans import Span
from wildnav_data.settings import Settings
from wildnav_format.images import decode_jpeg, encode_jpeg
from wildnav_format.schema import Video

if TYPE_CHECKING:
    from wildnav_data.perceive.blur import Detected

Jpegs = dict[int, bytes]
"""By whole second of the video."""
UNLIKE_A_STREET = ("not_upright", "panoramic")
"""Verdicts on images in which a head need not be at the top of its person's box."""


class Anonymize(ImageStage):
    name = "anonymize"
    version = 2
    reads: tuple[str, ...] = ("video.jpeg_quality", "perceive.keep_faces")
    value_type = bytes
    is_thread_safe = True

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        if not settings.perceive.keep_faces:
            self.inputs, self.sees_neighbours = (Detector,), True
            self.reads += ("perceive.blur_score", "perceive.label_score")

    def depends_on(self, video: Video) -> object:
        return None if self.settings.perceive.keep_faces else plated_heights_m(self.settings.perceive.vocabulary)

    def process(self, footage: Footage, images: Sequence[Image]) -> Sequence[object]:
        detectors = [stage.name for stage in footage.stages(Detector)]
        quality = self.settings.video.jpeg_quality
        return [encode_jpeg(storable(image, detectors, self.settings), quality) for image in images]


def storable(image: Image, detectors: Sequence[str], settings: Settings) -> np.ndarray:
    """What may be stored of an image, given the results of those detectors."""
    from wildnav_data.perceive.blur import anonymized, obscured

    if settings.perceive.keep_faces:
        return image.rgb
    own, before, after = (_detected(one, detectors) for one in (image, image.before, image.after))
    # No detector looked at a dropped second.
    return anonymized(own, settings.perceive, before, after) if own else obscured(image.rgb)


def _detected(image: Image | None, detectors: Sequence[str]) -> "Detected | None":
    from wildnav_data.perceive.blur import Detected

    if image and detectors and all(name in image.results for name in detectors):
        return Detected(image.rgb, [one for name in detectors for one in image.results[name]])
    return None


def span_thumbnail(span: Span, jpegs: Jpegs, settings: Settings) -> bytes:
    """Of the span's image that is nearest its middle and not obscured, or else of the nearest of all."""
    import PIL.Image

    from wildnav_data.perceive.blur import OBSCURED_PX, SMALL_THUMBNAIL_PX, THUMBNAIL_PX, thumbnail

    nearest = sorted(jpegs, key=lambda t: (abs(t - (span.start_s + span.end_s) / 2), t))
    own = (jpegs[t] for t in nearest if span.start_s <= t < span.end_s)
    jpeg = next((one for one in own if max(PIL.Image.open(io.BytesIO(one)).size) != OBSCURED_PX), jpegs[nearest[0]])
    size_px = SMALL_THUMBNAIL_PX if span.verdict in UNLIKE_A_STREET else THUMBNAIL_PX
    return encode_jpeg(thumbnail(decode_jpeg(jpeg), size_px), settings.video.jpeg_quality)


def image_prefixes(video_ids: Iterable[str]) -> Iterator[str]:
    """Of the names of videos' images in the cache, under any settings. A cache of 0.4 calls them pictures."""
    return (f"stages/{video_id}/{name}-" for video_id in video_ids for name in (Anonymize.name, "pictures"))
