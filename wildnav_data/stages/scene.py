"""Embed the images with SigLIP, and say what they show."""

from collections.abc import Sequence

import numpy as np

from wildnav_data.perceive.scene import PROMPTS, SCENE_STRIDE_S, Scene, Scenes
from wildnav_data.perceive.scene_tags import steady_tags
from wildnav_data.perceive.settings import SCENE_CONVERSION_VERSION, model_identity
from wildnav_data.pipeline.cache import models_folder
from wildnav_data.pipeline.stage import Footage, Image, ImageStage
from wildnav_format.scene_tags import SceneTags
from wildnav_format.schema import Video


class DescribeScene(ImageStage):
    name = "scene"
    version = 2
    reads = ("perceive.scene_model", "perceive.precision")
    value_type = Scene | None
    is_thread_safe = True

    @property
    def model(self) -> str:
        """Empty if it is off."""
        return (self.settings.perceive.detect and self.settings.perceive.scene_model) or ""

    def applies(self, video: Video) -> bool:
        return bool(self.model)

    def depends_on(self, video: Video) -> object:
        return SCENE_CONVERSION_VERSION, PROMPTS

    def local_files(self) -> object:
        return None if (identity := model_identity(self.model)) == self.model else identity

    def setup(self) -> None:
        from wildnav_data.perceive.scene_model import SceneModel

        self._network = SceneModel(self.model, self.settings.perceive.precision, models_folder())

    def process(self, footage: Footage, images: Sequence[Image]) -> Sequence[object]:
        return [None if image.second % SCENE_STRIDE_S else self._network.describe(image.rgb) for image in images]


def load_scenes(footage: Footage) -> Scenes:
    """Of the whole video. Empty without the scene model."""
    clips = footage.load_all(DescribeScene, dict[int, Scene | None]) if footage.stages(DescribeScene) else ()
    return {second: scene for scenes in clips for second, scene in scenes.items() if scene}


def load_embeddings(footage: Footage) -> dict[int, np.ndarray]:
    """By second, for those that have one."""
    return {second: scene.embedding for second, scene in load_scenes(footage).items()}


def load_tags(footage: Footage) -> dict[int, SceneTags]:
    """By second, for those that have an embedding."""
    return steady_tags(load_scenes(footage))
