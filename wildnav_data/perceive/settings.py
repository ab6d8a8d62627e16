"""Settings of detection and blurring."""

from typing import Literal

from pydantic import Field

from wildnav_data.stage_settings import StageSettings


class PerceiveSettings(StageSettings):
    model: str = Field("facebook/detr-resnet-50", min_length=1)
    """An object detector that transformers knows: its name on the Hugging Face Hub, or a folder."""
    precision: Literal["auto", "fp32"] = "auto"
    """`auto` runs DETR's backbone in int8. Other models stay in fp32, as what int8 does to them is unknown."""
    size_px: int | None = Field(None, ge=128, le=1333)
    """The detector sees as many pixels as a 16:9 picture of this width has, in the picture's own shape.

    None suits the model. One that was trained at a fixed size always gets that size.
    """
    label_score: float = Field(0.9, gt=0, le=1)
    """The least score of an object that goes into labels."""
    blur_score: float = Field(0.2, gt=0, le=1)
    """The least score of a person whose head is blurred."""
    detect: bool = True
    keep_faces: bool = False
