"""One video to publish."""

from dataclasses import dataclass

from wildnav_data.dataset.dataset import Dataset
from wildnav_data.io.entry import fingerprint
from wildnav_data.pipeline.cache import Cache
from wildnav_data.pipeline.stage import Footage
from wildnav_data.settings import Settings
from wildnav_format.schema import StageVersion, Video, VideoRecord
from wildnav_format.vocabulary import LABEL_RULES_VERSION

NEW = "new"


@dataclass(frozen=True, slots=True)
class Job:
    video: Video
    settings: Settings
    dataset: Dataset
    cache: Cache
    footage: Footage | None
    """None where the published frames and spans are good, and only the labels are made again."""
    footage_id: str
    """Stands for the frames and spans that these settings give."""
    stage_versions: tuple[StageVersion, ...] = ()
    """Of the wildnav that gives that id."""
    reason: str = NEW
    published: VideoRecord | None = None
    has_current_footage: bool = False
    """Whether the published frames and spans were made with these settings, if perhaps by an earlier wildnav."""

    @property
    def is_held(self) -> bool:
        return bool(self.dataset.precondition and self.dataset.precondition.is_held)

    def build_id(self, footage_id: str) -> str:
        """Stands for all of a video's rows."""
        teacher = self.settings.teacher if self.settings.teacher.explain else None
        return fingerprint(self.video, footage_id, self.settings.episodes, LABEL_RULES_VERSION, teacher)
