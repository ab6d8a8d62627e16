"""A stand-in with Pi3X's interface. Its weights are one walk's true geometry, which it returns with errors."""

import os
from pathlib import Path

import numpy as np
import torch
from scipy.spatial.transform import Rotation

BITS = 12


class Pi3X(torch.nn.Module):
    def __init__(self, use_multimodal):
        super().__init__()
        self.register_buffer("most_frames", torch.tensor(0))
        self.folder = Path(os.environ["STAND_IN"])
        self.truth = dict(np.load(self.folder / "truth.npz"))
        self.log_scales = iter(self.truth["log_scales"])
        self.random = np.random.default_rng(0)
        self.log("loaded")

    def log(self, *words):
        with (self.folder / "log").open("a") as file:
            print(*words, file=file)

    def forward(self, images):
        _, count, _, height, width = images.shape
        assert height % 14 == width % 14 == 0 and 0 <= images.min() < images.max() <= 1
        if count > self.most_frames:
            raise torch.OutOfMemoryError
        bits = images[0, :, 1, 1, ((np.arange(BITS) + 0.5) * width / BITS).astype(int)].numpy() > 0.5
        frames = bits @ 2 ** np.arange(BITS)
        self.log(*frames)
        normal, scale, world = self.random.normal, np.exp(next(self.log_scales)), Rotation.random(rng=self.random)
        poses = np.tile(np.eye(4), (count, 1, 1))
        wobble = Rotation.from_rotvec(normal(0, np.radians(0.1), (count, 3)))
        poses[:, :3, :3] = (world * Rotation.from_matrix(self.truth["turned"][frames]) * wobble).as_matrix()
        poses[:, :3, 3] = scale * world.apply(self.truth["centres"][frames] + normal(0, 0.01, (count, 3))) + normal(
            0, 9, 3
        )
        points = self.truth["points"][frames].reshape(count, height // 14, width // 14, 3)
        spread = np.where(self.random.random(points[..., :1].shape) < 0.05, 0.5, 0.02)
        points = scale * points * np.exp(normal(0, spread) + normal(0, 0.005, (count, 1, 1, 1)))
        points = points.repeat(14, 1).repeat(14, 2)
        sky = np.isnan(points[..., :1])
        output = {"local_points": np.where(sky, 3, points), "conf": np.where(sky, -5, 2), "camera_poses": poses}
        return {name: torch.tensor(values[None], dtype=torch.float32) for name, values in output.items()}
