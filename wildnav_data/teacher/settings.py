"""What the teacher is asked. Where it runs is no setting: a dataset must never say where to send images."""

from typing import Literal

from pydantic import Field

from wildnav_data.stage_settings import StageSettings


class TeacherSettings(StageSettings):
    model: str = Field(default="Qwen/Qwen3.6-27B", min_length=1, description="As the server lists it")
    explain: bool = Field(default=False, description="Whether it writes rationales")
    stride_s: int = Field(default=3, ge=1, description="It explains the episodes whose t is a multiple of this")
    attempts: int = Field(default=3, ge=1, le=10, description="Answers to one question before it is given up")
    max_tokens: int = Field(default=768, ge=1, description="Of one answer")
    prompt_version: Literal[1] = 1


class VlmScreenSettings(StageSettings):
    enabled: bool = False
    prompt_version: Literal[1] = 1
