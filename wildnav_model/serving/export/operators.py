"""ONNX for the operations that the exporter lacks, or translates otherwise than torch computes them."""

import math
from typing import Any

import torch
from onnxscript import opset18 as op

OPSET = 18


def _hypot(x: Any, y: Any) -> Any:
    return op.Sqrt(op.Add(op.Mul(x, x), op.Mul(y, y)))


def _atan2(y: Any, x: Any) -> Any:
    """The exporter's gives -pi for a point straight behind, where torch gives pi."""
    constants: list[Any] = [op.Constant(value_float=value) for value in (0.0, math.pi)]
    zero, pi = (op.CastLike(constant, x) for constant in constants)
    angle = op.Where(op.Equal(y, zero), zero, op.Atan(op.Abs(op.Div(y, x))))
    angle = op.Where(op.Less(x, zero), op.Sub(pi, angle), angle)
    return op.Where(op.Less(y, zero), op.Neg(angle), angle)


TRANSLATIONS = {torch.ops.aten.hypot.default: _hypot, torch.ops.aten.atan2.default: _atan2}
