"""Settings of detection, blurring and the scene model."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from wildnav_data.perceive.vocabulary import URBAN, Vocabulary
from wildnav_data.stage_settings import NameOrPath, StageSettings
from wildnav_format.objects import PERSON

GROUNDING_DINO = "grounding-dino"
GROUNDING_DEFAULTS = {"model": "IDEA-Research/grounding-dino-tiny", "label_score": 0.35}
MIN_GROUNDING_SIZE_PX = 320
"""A smaller image has fewer cells than the model has boxes to propose."""
MAX_SIZE_PX = 1333
TUNED_TO_BACKEND = ("model", "size_px", "label_score", "blur_score")
CONVERSION_VERSION = 5
"""Raise it whenever converting a closed-set detector would give another graph."""
SCENE_CONVERSION_VERSION = 2
"""The same for the scene model."""


class PerceiveSettings(StageSettings):
    backend: Literal["closed-set", "grounding-dino"] = "closed-set"
    vocabulary: Vocabulary = URBAN
    """A config file names a CSV file here. Only what the file says is kept."""
    model: NameOrPath = "facebook/detr-resnet-50"
    """An object detector that transformers knows: its name on the Hugging Face Hub, or a folder."""
    precision: Literal["auto", "fp32"] = "auto"
    """`auto` runs DETR's backbone and SigLIP in int8. Other detectors stay in fp32, as int8 is untried on them."""
    size_px: int | None = Field(None, ge=128, le=MAX_SIZE_PX)
    """The detector sees as many pixels as a 16:9 image of this width has, in the image's own shape.

    None suits the model, and grows with images over 640 px. A model that was trained at a fixed size gets that.
    """
    label_score: float = Field(0.9, gt=0, le=1)
    """The least score of an object that goes into labels."""
    blur_score: float = Field(0.2, gt=0, le=1)
    """The least score of a person whose head is blurred, or of a vehicle whose plate is erased."""
    scene_model: NameOrPath | None = "google/siglip-base-patch16-224"
    """A SigLIP, named like `model`. With None, or without `detect`, geometry alone says what is a level walk."""
    detect: bool = True
    keep_faces: bool = False
    batch_pictures: int = Field(4, ge=1, le=64)
    """How many images GroundingDINO is given at once on a GPU."""

    @model_validator(mode="before")
    @classmethod
    def _with_defaults_of_backend(cls, given: Any) -> Any:
        is_grounding = isinstance(given, dict) and given.get("backend") == GROUNDING_DINO
        return GROUNDING_DEFAULTS | given if is_grounding else given

    @model_validator(mode="after")
    def _large_enough(self) -> Self:
        if self.backend == GROUNDING_DINO and self.size_px and self.size_px < MIN_GROUNDING_SIZE_PX:
            raise ValueError(f"GroundingDINO needs a size_px of at least {MIN_GROUNDING_SIZE_PX}")
        return self

    def min_score(self, category: str) -> float:
        """Of a detection that is worth keeping: doubtful people are still blurred."""
        return min(self.blur_score, self.label_score) if category == PERSON else self.label_score


def model_identity(model: str) -> str:
    """Changes when a folder's files do. A Hub name stands for the weights first fetched, so reruns need no network."""
    folder = Path(model).expanduser()
    if not folder.is_dir():
        return model
    files = sorted(path for pattern in ("*.json", "*.safetensors") for path in folder.glob(pattern))
    return repr([str(folder.resolve()), *((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files)])
