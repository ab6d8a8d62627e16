"""Turn the costly part of an ONNX graph into 8-bit arithmetic.

Each tensor of a convolutional trunk is rounded to a byte and back, a pattern that onnxruntime fuses into integer
kernels. Its own quantiser gives the same pattern, but takes longer than all the rest of the conversion.
"""

import logging
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np
import onnx
from onnx import helper, numpy_helper

from wildnav_data.perceive.converted import open_session

WEIGHT_LIMIT = 63
"""Seven bits: without VNNI, x86 adds pairs of products in 16 bits, and eight would saturate."""

LEAF_COUNT = 1500


def quantise_transformer(graph_file: Path) -> None:
    """Rewrite the file with 7-bit weights in its matrix products. Each input's range is found as it runs."""
    from onnxruntime.quantization import quantize_dynamic

    logging.disable(logging.WARNING)  # it would advise, on the root logger, a step that `simplify` has taken
    try:
        quantize_dynamic(onnx.load(graph_file), graph_file, ["MatMul"], per_channel=True, reduce_range=True)
    finally:
        logging.disable(logging.NOTSET)


def quantise(graph_file: Path, calibration_rgb: Iterable[np.ndarray]) -> None:
    """Rewrite the file, with each tensor's range taken from the calibration images."""
    model = onnx.load(graph_file)
    graph = model.graph
    trunk = _trunk(graph)
    tensors = list(dict.fromkeys([trunk[0].input[0], *(node.output[0] for node in trunk)]))
    rounded = [name for name in tensors if not _feeds_relu(name, trunk)]
    ranges = _ranges(model, rounded, calibration_rgb)

    constants = {tensor.name: tensor for tensor in graph.initializer}
    steps: dict[str, np.float32] = {}
    added: list[onnx.NodeProto] = []
    for name, (low, high) in ranges.items():
        steps[name] = np.float32(max(high - low, 1e-6) / 255)
        grid = _store(graph, name, step=steps[name], zero=np.uint8(round(-low / steps[name])))
        added.append(helper.make_node("QuantizeLinear", [name, *grid], [f"{name}/byte"]))
        added.append(helper.make_node("DequantizeLinear", [f"{name}/byte", *grid], [f"{name}/rounded"]))
    for node in trunk:
        if node.op_type == "Conv":
            added += _round_weights(graph, node, constants, steps[node.input[0]])
    for node in graph.node:
        node.input[:] = [f"{name}/rounded" if name in steps else name for name in node.input]
    graph.node.extend(added)  # Out of order, which onnxruntime accepts.
    read = {name for node in graph.node for name in node.input}
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name not in read:
            del graph.initializer[index]
    onnx.save(model, graph_file)


def _trunk(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The first convolution, and all that is computed from it by a ResNet's operations alone."""
    trunk = [next(node for node in graph.node if node.op_type == "Conv")]
    reached = {trunk[0].output[0]}
    for node in graph.node:
        data = {"Conv": node.input[:1], "Relu": node.input, "MaxPool": node.input, "Add": node.input}.get(node.op_type)
        if data and reached.issuperset(data):
            trunk.append(node)
            reached.add(node.output[0])
    return trunk


def _feeds_relu(name: str, trunk: list[onnx.NodeProto]) -> bool:
    return any(node.op_type == "Relu" and node.input[0] == name for node in trunk)


def _ranges(model: onnx.ModelProto, names: list[str], images: Iterable[np.ndarray]) -> dict[str, tuple[float, float]]:
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    session = open_session(model.SerializeToString())
    del model.graph.output[-len(names) :]
    seen = np.array([[(value.min(), value.max()) for value in session.run(names, {"rgb": rgb})] for rgb in images])
    return {
        name: (min(float(seen[:, i, 0].min()), 0), max(float(seen[:, i, 1].max()), 0)) for i, name in enumerate(names)
    }


def _round_weights(
    graph: onnx.GraphProto, conv: onnx.NodeProto, constants: dict[str, onnx.TensorProto], input_step: np.float32
) -> list[onnx.NodeProto]:
    """Point the convolution at integer weights and biases, with one step for each output channel."""
    weights, biases = (numpy_helper.to_array(constants[name]) for name in conv.input[1:])
    # A nearly dead channel's bias must still fit in 32 bits.
    step = np.maximum(np.abs(weights).max(axis=(1, 2, 3)) / WEIGHT_LIMIT, np.abs(biases) / input_step / 2**30 + 1e-12)
    integers = [
        (np.rint(weights / step[:, None, None, None]).astype(np.int8), step),
        (np.rint(biases / (step * input_step)).astype(np.int32), step * input_step),
    ]
    nodes = []
    for index, (values, steps) in enumerate(integers, start=1):
        name = conv.input[index] = f"{conv.output[0]}/constant{index}"
        stored = _store(graph, name, values=values, step=steps, zero=np.zeros_like(steps, values.dtype))
        nodes.append(helper.make_node("DequantizeLinear", stored, [name], axis=0))
    return nodes


def _store(graph: onnx.GraphProto, owner: str, **arrays: np.ndarray | np.generic) -> list[str]:
    graph.initializer.extend(numpy_helper.from_array(np.asarray(a), f"{owner}/{role}") for role, a in arrays.items())
    return [f"{owner}/{role}" for role in arrays]


def dead_leaves(seed: int, width: int, height: int) -> np.ndarray:
    """A synthetic image with the contrasts of real ones, so that a converted model depends on nobody's footage.

    It has overlapping shapes whose sizes follow a power law: the classic model of the statistics of photographs.
    """
    rng = np.random.default_rng(seed)
    canvas = np.full((2 * height, 2 * width, 3), 128, np.uint8)
    brightness, contrast, saturation = rng.uniform((70, 40, 10), (160, 80, 50))
    for radius in np.minimum(6 / np.sqrt(np.sort(rng.uniform(1e-4, 1, LEAF_COUNT))), 300):
        colour = np.clip(rng.normal(brightness, contrast) + rng.normal(0, saturation, 3), 0, 255).tolist()
        centre = rng.uniform(0, (2 * width, 2 * height))
        half = radius * np.exp(rng.normal(0, 0.8)) ** np.array([1, -1])
        match rng.integers(3):
            case 0:
                cv2.ellipse(canvas, (centre.tolist(), (2 * half).tolist(), rng.uniform(0, 180)), colour, -1)
            case 1:
                first, second = np.array([centre - half, centre + half], np.int32).tolist()
                cv2.rectangle(canvas, first, second, colour, -1)
            case _:
                cv2.fillPoly(canvas, [rng.normal(centre, radius, (3, 2)).astype(np.int32)], colour)
    return cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)
