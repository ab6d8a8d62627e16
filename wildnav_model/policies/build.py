"""Builds a policy's network and image encoder from its settings.

Modules that need transformers are imported on demand: that takes longer than evaluating from cached features.
"""

from pathlib import Path

from wildnav_model.data.images import FrameEncoder
from wildnav_model.policies.base import Network
from wildnav_model.policies.blind import Blind
from wildnav_model.policies.citywalker import CityWalker
from wildnav_model.policies.settings import AnyPolicySettings, CityWalkerSettings, WildNavSettings
from wildnav_model.task import Task


def store_backbone(settings: AnyPolicySettings, folder: Path) -> None:
    """Copies the pretrained weights to a new folder, so that a run needs neither the hub nor their source."""
    if isinstance(settings, CityWalkerSettings):
        from wildnav_model.policies.dinov2 import store_dinov2

        store_dinov2(settings, folder)
    elif isinstance(settings, WildNavSettings):
        from wildnav_model.policies.vlm import store_vlm

        store_vlm(settings, folder)


def build_encoder(settings: AnyPolicySettings, backbone: Path) -> FrameEncoder | None:
    """Loads the frozen image encoder from the folder of `store_backbone`. None for a policy without images."""
    if isinstance(settings, CityWalkerSettings):
        from wildnav_model.policies.dinov2 import Dinov2

        return Dinov2(settings, backbone)
    if isinstance(settings, WildNavSettings):
        from wildnav_model.policies.vlm import load_vlm

        family, model = load_vlm(settings, backbone)
        return family.encoder(model, backbone, settings.vision_layers).float().requires_grad_(False).eval()
    return None


def build_network(settings: AnyPolicySettings, backbone: Path, task: Task) -> Network:
    """Builds the untrained network on the CPU. Its trainable parameters are float32."""
    if isinstance(settings, CityWalkerSettings):
        return CityWalker(settings, backbone, task)
    if isinstance(settings, WildNavSettings):
        from wildnav_model.policies.wildnav import WildNav

        return WildNav(settings, backbone, task)
    return Blind(settings, task)
