"""Run SigLIP's image encoder in onnxruntime, and compare what it sees with the prompts."""

from pathlib import Path

import numpy as np

from wildnav_data.perceive.converted import converted, open_converted
from wildnav_data.perceive.resize import resized
from wildnav_data.perceive.scene import GRID_CELLS, PLACE, PROMPTS, SURFACE, VIEWPOINT, Question, Scene, SceneCard
from wildnav_data.perceive.settings import SCENE_CONVERSION_VERSION, model_identity


class SceneModel:
    """Thread-safe, on one core."""

    def __init__(self, model: str, precision: str, cache_dir: Path) -> None:
        def convert(graph: Path) -> SceneCard:
            from wildnav_data.perceive.scene_export import convert_scene_model

            return convert_scene_model(model, precision, graph)

        recipe = (SCENE_CONVERSION_VERSION, model_identity(model), precision, PROMPTS)
        graph, card = converted(cache_dir, "scene_model", recipe, convert, SceneCard)
        self._session, self._size_px = open_converted(graph), card.size_px
        self._prompts = {prompt: np.array(embedding, np.float32) for prompt, embedding in card.prompts.items()}

    def describe(self, rgb: np.ndarray) -> Scene:
        """The image is squeezed into a square, as in training."""
        (embeddings,) = self._session.run(None, {"rgb": resized(rgb, (self._size_px, self._size_px))})
        whole, cells = embeddings[0], embeddings[1:].reshape(GRID_CELLS, GRID_CELLS, -1)
        shows = self._answers(VIEWPOINT, whole) | self._answers(PLACE, whole)
        stairs = self._answers(SURFACE, cells)["stairs"].astype(np.float16)
        return Scene(whole.astype(np.float16), {answer: float(p) for answer, p in shows.items()}, stairs)

    def _answers(self, question: Question, embeddings: np.ndarray) -> dict[str, np.ndarray]:
        logits = (embeddings @ np.stack([self._prompts[each] for each in own], axis=1) for own in question.values())
        totals = np.array([np.logaddexp.reduce(own, axis=-1) for own in logits])
        return dict(zip(question, np.exp(totals - np.logaddexp.reduce(totals)), strict=True))
