"""Tiny policies, and a batch for them."""

from dataclasses import fields, replace

import torch

from wildnav_model.data.batch import Batch
from wildnav_model.policies.build import build_network
from wildnav_model.policies.settings import WildNavSettings
from wildnav_model.task import Task

TASK = Task(goal="far", meta_actions=("left", "straight", "right"))
SHORTCUTS = {"corrects": "arc-to-goal", "standardise_states": True, "numbers_to_heads": True, "picture_to_heads": True}


def settings(folder, **changes):
    small = {"picture_size": (64, 32), "instruction": "", "decimals": 0, "max_rationale_tokens": 12}
    return WildNavSettings(backbone=str(folder), **small | changes)


def policy(folder, **changes):
    torch.manual_seed(0)
    return build_network(settings(folder, **changes), folder, TASK).eval()


def batch():
    """Three episodes whose prompts and rationales differ in length."""
    seconds = torch.arange(-4.0, 6)[None, :, None]
    paths = seconds * torch.tensor([[1.0, 0.2], [6, 0], [0.5, -0.3]])[:, None]
    return Batch(
        history=paths[:, :5],
        future=paths[:, 5:] / 2,
        goal=torch.tensor([[8.0, 3], [120, -15], [0, 0]]),
        platforms=["walk", "drive", "robot"],
        features=torch.randn(3, 5, 2, 32, generator=torch.Generator().manual_seed(0)).half(),
        episode_ids=["a", "b", "c"],
        meta_action=torch.arange(3),
        arrived=torch.zeros(3, dtype=torch.bool),
        rationales=["Left.", "Go on", "No"],
    )


def rows(whole, chosen):
    values = {field.name: getattr(whole, field.name) for field in fields(whole)}
    return replace(whole, **{name: value[chosen] for name, value in values.items() if value is not None})


def trained(network):
    return {name: parameter for name, parameter in network.named_parameters() if parameter.requires_grad}
