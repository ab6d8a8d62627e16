"""What a recipe says about its policy. Settings modules import nothing heavy."""

from abc import abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from wildnav_model.task import Section, Task

if TYPE_CHECKING:
    from wildnav_model.policies.base import FrameEncoder, Network


class PolicySettings(Section):
    backbone_files: ClassVar[tuple[str, ...]] = ()
    """Patterns for what its backbone needs besides weights. Empty for a policy that has none."""

    def store_backbone(self, folder: Path) -> None:
        """Puts the pretrained parts in a new folder, so that a run needs neither the hub nor their first home."""

    def build_encoder(self, backbone: Path) -> "FrameEncoder | None":
        """From the folder of `store_backbone`. None for a policy that sees no pictures."""
        return None

    @abstractmethod
    def build(self, backbone: Path, task: Task) -> "Network":
        """Untrained, on the CPU. The parameters that it trains are float32."""
