"""Make DETR draw true boxes on pictures smaller than any it was trained on.

DETR tells each 32 px cell where it lies as a fraction of the picture. In a small picture neighbouring cells lie much
further apart than they ever did in training, and boxes come out short. So the picture
is presented as the top left corner of a canvas of familiar size. The rest of the canvas is never computed.
"""

from typing import Any

import torch

CELL_PX = 32
MIN_SHORT_CELLS, MIN_LONG_CELLS = 14, 24


class DetrOnCanvas(torch.nn.Module):
    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network
        self.config = network.config
        network.model.position_embedding = _CornerPositions(network.model.position_embedding)

    def forward(self, pixel_values: torch.Tensor) -> Any:
        output = self.network(pixel_values=pixel_values)
        cells = (_height_and_width(pixel_values) + CELL_PX - 1) // CELL_PX
        output.pred_boxes = output.pred_boxes * (_canvas_cells(cells) / cells)[[1, 0, 1, 0]]
        return output


def suits(network: Any) -> bool:
    config = network.config
    return config.model_type == "detr" and config.position_embedding_type == "sine" and not config.dilation


class _CornerPositions(torch.nn.Module):
    def __init__(self, positions: torch.nn.Module) -> None:
        super().__init__()
        self.positions = positions

    def forward(self, mask: torch.Tensor, **arguments: Any) -> torch.Tensor:
        rows, columns = _canvas_cells(_height_and_width(mask))
        whole = self.positions(mask=mask.new_ones((1, rows, columns)), **arguments)
        return whole[..., : mask.shape[-2], : mask.shape[-1]]


def _canvas_cells(cells: torch.Tensor) -> torch.Tensor:
    is_long = torch.stack([cells[0] > cells[1], cells[0] <= cells[1]])
    return torch.maximum(cells, torch.where(is_long, MIN_LONG_CELLS, MIN_SHORT_CELLS))


def _height_and_width(tensor: torch.Tensor) -> torch.Tensor:
    # Plain `.shape` would be frozen into the traced graph.
    return torch._shape_as_tensor(tensor)[-2:]
