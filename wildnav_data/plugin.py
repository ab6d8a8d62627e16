"""What users' own stages import. These names stay as they are from one release to the next."""

from wildnav_data.pipeline.executor import Resources
from wildnav_data.pipeline.stage import Detector, Filter, Footage, ImageFilter
from wildnav_data.stage_settings import StageSettings
from wildnav_data.stages.annotate import Annotator
from wildnav_data.stages.anonymize import Anonymize
from wildnav_data.stages.screen import Screen, Screened
from wildnav_format.objects import Detection

__all__ = [
    "Annotator",
    "Anonymize",
    "Detection",
    "Detector",
    "Filter",
    "Footage",
    "ImageFilter",
    "Resources",
    "Screen",
    "Screened",
    "StageSettings",
]
