"""Run SigLIP's image encoder in onnxruntime, and compare what it sees with the prompts."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from wildnav_data.perceive.converted import converted, open_converted
from wildnav_data.perceive.resize import resized
from wildnav_data.perceive.scene import (
    GRID_CELLS,
    GROUND,
    ORIENTATION,
    PLACE,
    PROMPTS,
    SETTING,
    SURFACE,
    TIME_OF_DAY,
    VIEWPOINT,
    WEATHER,
    WETNESS,
    Question,
    Scene,
    SceneCard,
)
from wildnav_data.perceive.settings import SCENE_CONVERSION_VERSION, model_identity
from wildnav_format.scene_tags import TAG_VALUES

SUSPECT_LOG_ODDS = 0.5
"""Of `rotated`. About one upright image in twenty is above it, and nearly all that are upside down."""
UPRIGHT_FAVOUR = 1.0

Pool = Callable[..., np.ndarray]
"""Makes an answer's logit from those of its prompts."""
ANY_PROMPT: Pool = np.logaddexp.reduce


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
        square = resized(rgb, (self._size_px, self._size_px))
        embeddings = self._embed(square)
        whole, cells = embeddings[0], embeddings[1:].reshape(GRID_CELLS, GRID_CELLS, -1)
        shows = (
            self._answers(VIEWPOINT, whole) | self._answers(PLACE, whole) | {"rotated": self._rotated(square, whole)}
        )
        stairs = self._answers(SURFACE, cells)["stairs"].astype(np.float16)
        tags = self._tags(whole, cells[-1, GRID_CELLS // 2])
        return Scene(whole.astype(np.float16), {answer: float(p) for answer, p in shows.items()}, stairs, tags)

    def _tags(self, whole: np.ndarray, ahead: np.ndarray) -> dict[str, dict[str, float]]:
        """`ahead` embeds the middle of the image's lower edge, which is the nearest ground that it shows."""
        places, wetness = self._answers(SETTING, whole), self._answers(WETNESS, ahead, np.mean)
        times, weathers = (self._answers(question, whole, np.mean) for question in (TIME_OF_DAY, WEATHER))
        outside = 1 - places["indoors"]
        answers = {
            "time_of_day": {value: p * outside for value, p in times.items()},
            "weather": {value: p * wetness.get(value, 1) * outside for value, p in weathers.items()},
            "place": places,
            "surface": self._answers(GROUND, ahead),
        }
        return {tag: {value: float(answers[tag][value]) for value in values} for tag, values in TAG_VALUES.items()}

    def _embed(self, square: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"rgb": np.ascontiguousarray(square)})[0]

    def _rotated(self, square: np.ndarray, embedding: np.ndarray) -> np.ndarray:
        """Some upright scenes look odd too, so one that does is compared with its own three quarter turns."""

        def log_odds(embedding: np.ndarray) -> np.ndarray:
            upright, rotated = self._logits(ORIENTATION, embedding)
            return rotated - upright

        if (own := log_odds(embedding)) < SUSPECT_LOG_ODDS:
            return np.zeros(())
        best = min(log_odds(self._embed(np.rot90(square, turns))[0]) for turns in (1, 2, 3))
        return 1 / (1 + np.exp(best - own + UPRIGHT_FAVOUR))

    def _logits(self, question: Question, embeddings: np.ndarray, pool: Pool = ANY_PROMPT) -> np.ndarray:
        logits = (embeddings @ np.stack([self._prompts[each] for each in own], axis=1) for own in question.values())
        return np.array([pool(own, axis=-1) for own in logits])

    def _answers(self, question: Question, embeddings: np.ndarray, pool: Pool = ANY_PROMPT) -> dict[str, np.ndarray]:
        totals = self._logits(question, embeddings, pool)
        return dict(zip(question, np.exp(totals - np.logaddexp.reduce(totals)), strict=True))
