"""Run SigLIP's image encoder in onnxruntime."""

from pathlib import Path

import msgspec
import numpy as np

from wildnav_data.perceive.converted import converted, open_converted
from wildnav_data.perceive.resize import resized
from wildnav_data.perceive.settings import SCENE_CONVERSION_VERSION, model_identity


class SceneCard(msgspec.Struct, frozen=True):
    """The graph takes `rgb` (size, size, 3) and gives its embedding."""

    size_px: int


class SceneModel:
    """Thread-safe, on one core."""

    def __init__(self, model: str, precision: str, cache_dir: Path) -> None:
        def convert(graph: Path) -> SceneCard:
            from wildnav_data.perceive.onnx_export import convert_scene_model

            return convert_scene_model(model, precision, graph)

        recipe = (SCENE_CONVERSION_VERSION, model_identity(model), precision)
        graph, self._card = converted(cache_dir, "scene_model", recipe, convert, SceneCard)
        self._session = open_converted(graph)

    def embed(self, rgb: np.ndarray) -> np.ndarray:
        """Of the whole image, squeezed into a square as in training."""
        (embedding,) = self._session.run(None, {"rgb": resized(rgb, (self._card.size_px,) * 2)})
        return (embedding / np.linalg.norm(embedding)).astype(np.float16)
