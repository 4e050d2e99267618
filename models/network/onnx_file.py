"""Reading an ONNX file: checking it, and recognising which detector's export it is."""

import ast
import math
from collections.abc import Iterator, Mapping
from pathlib import PurePath
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError, Message
from numpy.typing import NDArray

from sightd.models.errors import ModelError
from sightd.models.model import MAX_LABEL_LENGTH, is_label
from sightd.models.network.model import COCO_CLASSES, STRIDE, Layout, NetworkModel, as_label
from sightd.models.network.schema import proto
from sightd.models.validation import require

MAX_INPUT_SIDE = 2048
MAX_CLASSES = 5000
MAX_NODES = 20_000
MAX_METADATA_LENGTH = 200_000
DEFAULT_INPUT_SIZE = (640, 640)
"""For a file of dynamic size that doesn't say what it was trained on."""

_EXPECTED = "sightd runs YOLOX, and Ultralytics detection models from YOLOv8 on"
_END_TO_END_COLUMNS = 6
"""The other layout has a column for each cell, and even the smallest input has 21 cells."""
_WEIGHTED_OPERATORS = ("Conv", "ConvTranspose", "BatchNormalization", "Gemm", "MatMul", "DequantizeLinear")
_Shape = list[int | None]


def parse_network(data: bytes, name: str) -> NetworkModel:
    try:
        model = proto.ModelProto.FromString(data)
    except DecodeError:
        raise ModelError("damaged or truncated: it is not a valid ONNX file") from None
    _check_self_contained(model)
    _check_numbers(model.graph)
    image = _image_input(model.graph)
    _, _, height, width = _shape(image)
    metadata = {entry.key: entry.value for entry in model.metadata_props}

    layout = (
        _ultralytics_layout(model, metadata) if _is_ultralytics(metadata) else _yolox_layout(model, image)
    )
    classes = _classes(metadata, _class_count(model.graph.output[0], layout, metadata.get("task")))
    is_fixed_size = bool(width and height)
    input_size = (width, height) if width and height else _nominal_size(metadata)
    stride = _stride(metadata)
    fits = all(stride <= side <= MAX_INPUT_SIDE and side % stride == 0 for side in input_size)
    require(fits, f"the sides of its input must be multiples of {stride}, up to {MAX_INPUT_SIDE}")

    if layout == "yolox" and _is_fully_convolutional(model.graph):
        _make_size_dynamic(model.graph, image)
        is_fixed_size = False
    del model.graph.output[1:]  # The masks of a segmentation model.
    graph = model.SerializeToString()
    return NetworkModel(
        PurePath(name).name, graph, layout, input_size, is_fixed_size, classes, classes, stride
    )


def _check_self_contained(model: proto.ModelProto) -> None:
    nodes = 0
    for message in _walk(model):
        if isinstance(message, proto.TensorProto) and message.data_location == message.EXTERNAL:
            raise ModelError("it refers to external data; export it as one file")
        if isinstance(message, proto.NodeProto):
            nodes += 1
            require(nodes <= MAX_NODES, f"it has more than {MAX_NODES:,} nodes")
            is_standard = message.domain in ("", "ai.onnx", "com.microsoft")
            if not is_standard or message.op_type in ("Loop", "Scan", "EPContext"):
                raise ModelError(f"it uses the operator {message.op_type[:50]!r}; {_EXPECTED}")
    require(nodes > 0 and len(model.graph.output) > 0, "damaged or truncated: it has no graph")
    require(len(model.opset_import) > 0, "damaged or truncated: it names no operator set")


def _walk(message: Message) -> Iterator[Message]:
    """A message and all that it holds, since tensors can also be in attributes, subgraphs and functions."""
    yield message
    if isinstance(message, proto.TensorProto | proto.ValueInfoProto):
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for child in [value] if isinstance(value, Message) else value:
                yield from _walk(child)


def _check_numbers(graph: proto.GraphProto) -> None:
    """One bad weight may spoil only some classes or sizes, so a trial run needn't show it."""
    weights = {name for node in graph.node if node.op_type in _WEIGHTED_OPERATORS for name in node.input}
    for name, tensor in _constants(graph).items():
        values = _floats(tensor)
        # Other operators use infinity as a bound or a mask.
        is_bad = ~np.isfinite(values) if name in weights else np.isnan(values)
        require(not is_bad.any(), f"its weights {name[:50]!r} are NaN or infinite; train or export it again")


def _constants(graph: proto.GraphProto) -> dict[str, proto.TensorProto]:
    constants = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.output and node.attribute:
            constants[node.output[0]] = node.attribute[0].t
    return constants


def _producers(graph: proto.GraphProto) -> dict[str, proto.NodeProto]:
    return {name: node for node in graph.node if node.input for name in node.output}


def _floats(tensor: proto.TensorProto) -> NDArray[np.floating]:
    """Empty for a tensor of another type."""
    if tensor.data_type == tensor.FLOAT:
        return np.concatenate([np.array(tensor.float_data, "<f4"), _raw(tensor, "<f4")])
    if tensor.data_type == tensor.FLOAT16:
        return np.concatenate([np.array(tensor.int32_data).astype("<u2").view("<f2"), _raw(tensor, "<f2")])
    return np.empty(0)


def _integers(tensor: proto.TensorProto) -> list[int]:
    return [*tensor.int64_data, *_raw(tensor, "<i8").tolist()]


def _raw(tensor: proto.TensorProto, dtype: str) -> NDArray[Any]:
    data = tensor.raw_data
    return np.frombuffer(data, dtype, count=len(data) // np.dtype(dtype).itemsize)


def _shape(value: proto.ValueInfoProto) -> _Shape:
    """None is a dynamic dimension."""
    return [dim.dim_value if dim.dim_value > 0 else None for dim in value.type.tensor_type.shape.dim]


def _format_shape(value: proto.ValueInfoProto) -> str:
    return "(" + ", ".join(str(length or "?") for length in _shape(value)[:8]) + ")"


def _image_input(graph: proto.GraphProto) -> proto.ValueInfoProto:
    weights = {tensor.name for tensor in graph.initializer}  # Old exporters list them as inputs.
    inputs = [value for value in graph.input if value.name not in weights]
    require(len(inputs) == 1, f"it has {len(inputs)} inputs, not one image; {_EXPECTED}")
    image: proto.ValueInfoProto = inputs[0]
    shape = _shape(image)
    is_image = len(shape) == 4 and shape[1] == 3
    require(is_image, f"its input is {_format_shape(image)}, not (1, 3, height, width); {_EXPECTED}")
    require(shape[0] in (1, None), f"it takes batches of {shape[0]} images; export it with a batch size of 1")
    is_float = image.type.tensor_type.elem_type in (proto.TensorProto.FLOAT, proto.TensorProto.FLOAT16)
    require(is_float, f"its input is not floating-point; {_EXPECTED}")
    return image


def _is_ultralytics(metadata: Mapping[str, str]) -> bool:
    return "task" in metadata and "names" in metadata


def _ultralytics_layout(model: proto.ModelProto, metadata: Mapping[str, str]) -> Layout:
    task = metadata["task"][:20]
    require(task in ("detect", "segment", "pose"), f"it is an Ultralytics {task!r} model; {_EXPECTED}")
    is_transformer = "RTDETR" in metadata.get("head", "") or any(
        node.op_type == "GridSample" for node in model.graph.node
    )
    require(not is_transformer, f"it is an RT-DETR model; {_EXPECTED}")
    output = model.graph.output[0]
    shape = _shape(output)
    require(len(shape) == 3, f"its output is {_format_shape(output)}; {_EXPECTED}")
    # The metadata's `end2end` is missing from older exports, and false with `nms=True`. The graph tells.
    selects_boxes = any(node.op_type in ("TopK", "NonMaxSuppression") for node in model.graph.node)
    if selects_boxes or shape[2] == _END_TO_END_COLUMNS:
        require(
            (shape[2] or _END_TO_END_COLUMNS) >= _END_TO_END_COLUMNS,
            f"its output is {_format_shape(output)}; {_EXPECTED}",
        )
        return "ultralytics-end-to-end"
    return "ultralytics"


def _yolox_layout(model: proto.ModelProto, image: proto.ValueInfoProto) -> Layout:
    """YOLOX writes no metadata. It is known by its output: a row for each cell at strides 8, 16 and 32."""
    outputs = model.graph.output
    require(len(outputs) == 1, f"it has {len(outputs)} outputs; {_EXPECTED}")
    _complete_yolox_output(model.graph)
    shape = _shape(outputs[0])
    unknown = f"its output is {_format_shape(outputs[0])}, and it has no Ultralytics metadata; {_EXPECTED}"
    require(len(shape) == 3 and (shape[2] or 0) > 5, unknown)
    _, _, height, width = _shape(image)
    if width and height and shape[1]:
        require(shape[1] == sum((width // stride) * (height // stride) for stride in (8, 16, 32)), unknown)
    operators = {node.op_type for node in model.graph.node}
    # YOLOv5 and YOLOv7 square their sizes, and YOLOv6 subtracts distances. YOLOX's are exponentials.
    is_decoded = "Exp" in operators
    last = next((node for node in model.graph.node if outputs[0].name in node.output), None)
    require(is_decoded or (last is not None and last.op_type in ("Transpose", "Cast")), unknown)
    require(not operators & {"Pow", "TopK", "NonMaxSuppression"}, unknown)
    return "yolox-decoded" if is_decoded else "yolox"


def _complete_yolox_output(graph: proto.GraphProto) -> None:
    """An export with `--dynamic` doesn't state its number of columns, so count the head's classes."""
    dimensions = graph.output[0].type.tensor_type.shape.dim
    if len(dimensions) != 3 or dimensions[2].dim_value > 0:
        return
    constants, producers = _constants(graph), _producers(graph)
    # Each level of the head joins its boxes, its objectness, and last the sigmoid of a convolution.
    for node in graph.node:
        sigmoid = producers.get(node.input[-1]) if node.op_type == "Concat" and node.input else None
        scores = producers.get(sigmoid.input[0]) if sigmoid and sigmoid.op_type == "Sigmoid" else None
        if scores and scores.op_type == "Conv" and len(scores.input) > 1 and scores.input[1] in constants:
            dimensions[2].dim_value = 5 + min([*constants[scores.input[1]].dims[:1], MAX_CLASSES + 1])
            return


def _class_count(output: proto.ValueInfoProto, layout: Layout, task: str | None) -> tuple[int, int]:
    """The least and the most classes that this output can stand for."""
    _, rows, columns = _shape(output)
    if layout.startswith("yolox") and columns:
        return columns - 5, columns - 5
    if layout == "ultralytics" and rows:
        # For other tasks, mask coefficients or keypoints follow the scores.
        return rows - 4 if task == "detect" else 1, rows - 4
    return 1, MAX_CLASSES


def _classes(metadata: Mapping[str, str], count: tuple[int, int]) -> tuple[str, ...]:
    least, most = count
    if "names" not in metadata:
        require(most <= MAX_CLASSES, f"it has more than {MAX_CLASSES:,} classes")
        return COCO_CLASSES if most == len(COCO_CLASSES) else tuple(f"class_{n}" for n in range(most))
    names = _literal(metadata, "names")
    if isinstance(names, dict):
        names = [names.get(number, names.get(str(number))) for number in range(len(names))]
    is_list = isinstance(names, list) and all(isinstance(name, str | int) for name in names)
    require(is_list, "damaged: the class names in its metadata are not a list")
    require(
        least <= len(names) <= min(most, MAX_CLASSES), f"its {len(names)} class names don't fit its output"
    )
    classes = tuple(as_label(str(name)) for name in names)
    require(all(map(is_label, classes)), f"a class name must be 1 to {MAX_LABEL_LENGTH} printable characters")
    return classes


def _nominal_size(metadata: Mapping[str, str]) -> tuple[int, int]:
    if "imgsz" not in metadata:
        return DEFAULT_INPUT_SIZE
    match _literal(metadata, "imgsz"):
        case [int(height), int(width)]:
            return width, height
    raise ModelError("damaged: the `imgsz` in its metadata is not a height and a width")


def _stride(metadata: Mapping[str, str]) -> int:
    """Ultralytics states it: 64 for the P6 models."""
    stride = _literal(metadata, "stride") if "stride" in metadata else STRIDE
    require(isinstance(stride, int) and stride > 0, "damaged: the `stride` in its metadata is not a size")
    return math.lcm(stride, STRIDE)


def _literal(metadata: Mapping[str, str], key: str) -> Any:
    """Ultralytics stores each value as its Python `str`."""
    require(len(metadata[key]) <= MAX_METADATA_LENGTH, f"the `{key}` in its metadata is too long")
    try:
        return ast.literal_eval(metadata[key])
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise ModelError(f"damaged: cannot read the `{key}` in its metadata") from None


def _is_fully_convolutional(graph: proto.GraphProto) -> bool:
    """Whether no constant in the graph ties it to the size that it was exported for."""
    constants, producers = _constants(graph), _producers(graph)
    for node in graph.node:
        if node.op_type == "Resize" and len(node.input) > 3 and node.input[3] in constants:
            return False
        if node.op_type == "Reshape" and len(node.input) > 1:
            # With a dynamic batch size, a shape is that size joined to the other dimensions.
            joined = producers.get(node.input[1])
            shape = joined.input[-1] if joined and joined.op_type == "Concat" else node.input[1]
            if shape in constants and _integers(constants[shape])[-1:] != [-1]:
                return False
    return True


def _make_size_dynamic(graph: proto.GraphProto, image: proto.ValueInfoProto) -> None:
    """The cost of a call follows the input's area, so a small crop should not be padded to the full size."""
    image.type.tensor_type.shape.dim[2].dim_param = "height"
    image.type.tensor_type.shape.dim[3].dim_param = "width"
    graph.output[0].type.tensor_type.shape.dim[1].dim_param = "cells"
    del graph.value_info[:]
