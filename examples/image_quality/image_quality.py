"""Two stages of one's own: a filter that drops dark seconds, and an annotator that adds a table."""

import numpy as np
import pyarrow as pa

from wildnav_data.plugin import Annotator, Footage, ImageFilter, StageSettings


class TooDark(ImageFilter):
    name = "too_dark"

    class Options(StageSettings):
        min_brightness: float = 20

    def reject(self, rgb: np.ndarray) -> str | None:
        return "too dark to steer by" if rgb.mean() < self.options.min_brightness else None


class Sharpness(Annotator):
    name = "sharpness"
    schema = pa.schema([("sharpness", pa.float32())])

    def run(self, footage: Footage) -> list[dict]:
        return [{"t": t, "sharpness": np.abs(np.diff(rgb.mean(axis=2))).mean()} for t, rgb in self.images(footage)]
