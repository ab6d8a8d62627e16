"""Export a network that looks at images, with its normalisation, as one checked ONNX graph."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch

from wildnav_data.perceive.converted import open_session, simplify
from wildnav_data.perceive.pretrained import first_line
from wildnav_data.perceive.quantise import dead_leaves
from wildnav_format.errors import UsageError


class ImageNetwork(torch.nn.Module):
    """A network that takes one image as uint8 RGB."""

    output_names: list[str]

    def __init__(self, network: Any, processor: Any) -> None:
        super().__init__()
        self.network = network
        unit = processor.rescale_factor if processor.do_rescale else 1.0
        mean, spread = (processor.image_mean, processor.image_std) if processor.do_normalize else (0.0, 1.0)
        self.mean = torch.tensor(mean) / unit
        self.gain = unit / torch.tensor(spread)

    def pixels(self, rgb: torch.Tensor) -> torch.Tensor:
        return ((rgb.float() - self.mean) * self.gain).permute(2, 0, 1)[None]

    @torch.no_grad()
    def export(self, graph: Path, traced_size_px: tuple[int, int], checked_size_px: tuple[int, int]) -> None:
        traced = graph.with_name("traced.onnx")
        with warnings.catch_warnings():
            # The tracer warns of everything that might not hold at another size, which is checked below.
            warnings.simplefilter("ignore")
            torch.onnx.export(
                self.eval(),
                (torch.from_numpy(dead_leaves(0, *traced_size_px)),),
                str(traced),
                input_names=["rgb"],
                output_names=self.output_names,
                dynamic_axes={"rgb": {0: "height", 1: "width"}},
                opset_version=17,
                dynamo=False,
            )
        simplify(traced, graph)
        traced.unlink()
        rgb = dead_leaves(1, *checked_size_px)
        answers = open_session(graph).run(None, {"rgb": rgb})
        for expected, found in zip(self(torch.from_numpy(rgb)), answers, strict=True):
            # Sorted, because models that rank their boxes may break ties differently.
            if not np.allclose(np.sort(expected.numpy(), axis=0), np.sort(found, axis=0), atol=0.02):
                raise ValueError("the converted model's answers differ from the original's")


@contextmanager
def converting(model: str, graph: Path, setting: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # torch and onnxruntime share no error type.
        raise UsageError(
            f"{model} could not be converted to ONNX in {graph.parent.parent}: {first_line(error)}\n"
            f"Check that the disk has room, set perceive.precision to fp32, or set {setting} to another model."
        ) from error
