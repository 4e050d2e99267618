"""ONNX files that are read, and those that are refused."""

import random
import re

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

from sightd.daemon.cli.check import check_config
from sightd.models.archive import MAX_BYTES
from sightd.models.catalog import load_model, parse_model
from sightd.models.errors import ModelError, SightdError
from sightd.pipeline import Detector
from sightd.pipeline.detection.onnx.decoding import decode
from tests.support.toy_network import LAYOUTS, blank, paint, toy_network, write_toy_network


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dynamic", [False, True])
def test_each_layout_is_recognised(layout, dynamic):
    model = parse_model(toy_network(layout, 320, dynamic).SerializeToString(), "no suffix")
    assert (model.layout, len(model.classes), model.classes[2]) == (layout, 80, "car")
    assert model.is_fixed_size == (not dynamic and layout != "yolox")
    assert model.input_size == ((640, 640) if dynamic and "yolox" in layout else (320, 320))


@pytest.mark.parametrize("text", ["Parcel\nwheelie bin", "\ufeffParcel \r\n\r\nwheelie bin\r\n\r\n"])
def test_a_yolox_export_takes_its_class_names_from_a_text_file(tmp_path, text):
    path = write_toy_network(tmp_path / "own.onnx", classes=("a", "b"))
    assert load_model(path).classes == ("class_0", "class_1")
    path.with_suffix(".txt").write_bytes(text.encode())
    assert load_model(path).classes == ("parcel", "wheelie_bin")
    path.with_suffix(".txt").write_text("one\ntwo\nthree")
    with pytest.raises(ModelError, match="3 class names don't fit"):
        load_model(path)


def as_segmentation(model):
    """32 more rows after the scores, and a second output."""
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.ones((1, 32, 3549), np.float32), "masks"))
    graph.node.append(helper.make_node("Concat", [graph.output[0].name, "masks"], ["output0"], axis=1))
    graph.output[0].CopyFrom(helper.make_tensor_value_info("output0", TensorProto.FLOAT, [1, 116, 3549]))
    graph.output.append(helper.make_tensor_value_info("images", TensorProto.FLOAT, [1, 3, 416, 416]))
    next(entry for entry in model.metadata_props if entry.key == "task").value = "segment"


def as_half_precision(model):
    graph = model.graph
    graph.node.insert(0, helper.make_node("Cast", ["half"], ["images"], to=TensorProto.FLOAT))
    graph.node.append(helper.make_node("Cast", [graph.output[0].name], ["output0"], to=TensorProto.FLOAT16))
    for value, name in ((graph.input[0], "half"), (graph.output[0], "output0")):
        value.name = name
        value.type.tensor_type.elem_type = TensorProto.FLOAT16


def with_fixed_reshapes(model):
    """As a simplifier may leave a YOLOX export, which then can't be made dynamic."""
    shapes = [node.input[1] for node in model.graph.node if node.op_type == "Reshape"]
    for name, cells in zip(shapes, (52**2, 26**2, 13**2), strict=True):
        tensor = next(tensor for tensor in model.graph.initializer if tensor.name == name)
        tensor.raw_data = np.array([1, -1, cells], "<i8").tobytes()


def with_dynamic_batch(model):
    """As YOLOX's `--dynamic` leaves it: only the head, which ends in a sigmoid, tells its classes."""
    graph = model.graph
    index, scores = [(index, node) for index, node in enumerate(graph.node) if node.op_type == "Conv"][-1]
    weights = next(tensor for tensor in graph.initializer if tensor.name == scores.input[1])
    weights.raw_data = (20 * numpy_helper.to_array(weights)).tobytes()
    graph.initializer.append(numpy_helper.from_array(np.full(80, -10, np.float32), "bias"))
    graph.node.insert(index + 1, helper.make_node("Sigmoid", ["logits"], list(scores.output)))
    scores.input.append("bias")
    scores.output[0] = "logits"
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "batch"
    for dimension, name in zip(graph.output[0].type.tensor_type.shape.dim, ("batch", "a", "b"), strict=True):
        dimension.dim_param = name


def with_dynamic_batch_and_fixed_reshapes(model):
    with_dynamic_batch(model)
    graph = model.graph
    graph.initializer.append(numpy_helper.from_array(np.array([1]), "batch"))
    reshapes = [node for node in graph.node if node.op_type == "Reshape"]
    for node, cells in zip(reshapes, (52**2, 26**2, 13**2), strict=True):
        graph.initializer.append(numpy_helper.from_array(np.array([85, cells]), f"rest{cells}"))
        node.input[1] = f"shape{cells}"
        graph.node.append(helper.make_node("Concat", ["batch", f"rest{cells}"], [f"shape{cells}"], axis=0))


@pytest.mark.parametrize(
    ("change", "layout"),
    [
        (as_segmentation, "ultralytics"),
        (as_half_precision, "ultralytics"),
        (with_fixed_reshapes, "yolox"),
        (with_dynamic_batch, "yolox"),
        (with_dynamic_batch, "yolox-decoded"),
        (with_dynamic_batch_and_fixed_reshapes, "yolox"),
    ],
)
def test_variants_of_an_export_give_the_same_boxes(change, layout):
    detector = Detector([parse_model(changed(change, layout), "variant.onnx")])
    found = detector.detect(paint(blank(416, 200), "car", (40, 60, 140, 110)))
    assert (found.labels.tolist(), found.boxes.round().tolist()) == (["car"], [[40, 60, 140, 110]])


def test_a_p6_model_gets_crops_that_its_stride_of_64_divides():
    model = toy_network("ultralytics", 384, dynamic=True)
    graph = model.graph
    # As in its neck, the coarsest grid is scaled up and joined to a finer one. Other sizes fail there.
    graph.initializer.append(numpy_helper.from_array(np.array([1, 1, 64, 64], np.float32), "scales"))
    graph.input[0].name = "input"
    graph.node.extend(
        [
            helper.make_node("MaxPool", ["input"], ["p6"], kernel_shape=[1, 1], strides=[64, 64]),
            helper.make_node("Resize", ["p6", "", "scales"], ["upsampled"]),
            helper.make_node("Concat", ["input", "upsampled"], ["joined"], axis=1),
            helper.make_node("Split", ["joined"], ["images", "unused"], axis=1),
        ]
    )
    model.metadata_props.add(key="stride", value="64")
    detector = Detector([parse_model(model.SerializeToString(), "p6.onnx")])
    detector.warm_up()
    found = detector.detect(paint(blank(384, 200), "car", (40, 60, 140, 110)))
    assert (found.labels.tolist(), found.boxes.round().tolist()) == (["car"], [[40, 60, 140, 110]])


def changed(change, layout="yolox"):
    model = toy_network(layout)
    change(model)
    return model.SerializeToString()


def with_metadata(**values):
    defaults = {"task": "detect", "names": repr(["a"] * 80)}
    return changed(lambda model: helper.set_model_props(model, defaults | values), "ultralytics")


def with_dimension(side, axis, length):
    return changed(
        lambda model: setattr(
            getattr(model.graph, side)[0].type.tensor_type.shape.dim[axis], "dim_value", length
        )
    )


def with_node(operator, **attributes):
    return changed(lambda model: model.graph.node.append(helper.make_node(operator, [], ["x"], **attributes)))


def with_weight(value, dtype=np.float32, raw=True):
    def change(model):
        weights = model.graph.initializer[0]
        values = numpy_helper.to_array(weights).astype(dtype)
        values.flat[-1] = value
        kind = helper.np_dtype_to_tensor_dtype(values.dtype)
        stored = values.tobytes() if raw else values
        weights.CopyFrom(helper.make_tensor(weights.name, kind, values.shape, stored, raw))

    return changed(change)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("raw", [True, False])
def test_one_weight_that_is_not_finite_is_refused(value, dtype, raw):
    with pytest.raises(ModelError, match=r"^model bad\.onnx: its weights 't0' are NaN or infinite"):
        parse_model(with_weight(value, dtype, raw), "bad.onnx")


def with_nan_output(model):
    graph = model.graph
    graph.node.append(helper.make_node("Log", [graph.output[0].name], ["logarithm"]))
    graph.node.append(helper.make_node("Sqrt", ["logarithm"], ["output0"]))
    graph.output[0].name = "output0"


@pytest.mark.parametrize(
    "data", [lambda: with_weight(np.nan), lambda: changed(with_nan_output, "ultralytics")]
)
def test_check_refuses_a_network_that_gives_nan(tmp_path, data):
    (tmp_path / "bad.onnx").write_bytes(data())
    config = tmp_path / "sightd.toml"
    config.write_text('[cameras.door]\nsource = "rtsp://127.0.0.1/door"\nnetwork = "bad.onnx"\n')
    with pytest.raises(SightdError, match=r"cameras\.door: model .*bad\.onnx: .*NaN"):
        check_config(config, probe=False)


def with_transposed_output(model):
    _, rows, columns = model.graph.output[0].type.tensor_type.shape.dim
    rows.dim_value, columns.dim_value = columns.dim_value, rows.dim_value


def test_an_end_to_end_export_is_known_by_its_output_whichever_operators_choose_the_boxes():
    model = toy_network("ultralytics-end-to-end")
    next(node for node in model.graph.node if node.op_type == "TopK").op_type = "ArgMax"
    assert parse_model(model.SerializeToString(), "own.onnx").layout == "ultralytics-end-to-end"


def external_tensor():
    tensor = TensorProto(name="outside", data_type=TensorProto.FLOAT, data_location=TensorProto.EXTERNAL)
    tensor.external_data.add(key="location", value="weights.bin")
    return tensor


REFUSALS = {
    "not a valid ONNX file": lambda: toy_network().SerializeToString()[:3000],
    "no graph": lambda: b"",
    "damaged or truncated": lambda: b"<!DOCTYPE html><html></html>",
    "external data": lambda: changed(lambda model: model.graph.initializer.append(external_tensor())),
    "refers to external data": lambda: with_node("Constant", value=external_tensor()),
    "operator 'EfficientNMS_TRT'": lambda: with_node("EfficientNMS_TRT", domain="TRT"),
    "operator 'Loop'": lambda: with_node("Loop"),
    "2 inputs": lambda: changed(lambda model: model.graph.input.add(name="sizes")),
    "2 outputs": lambda: changed(lambda model: model.graph.output.add(name="labels")),
    r"input is \(1, 1, 416, 416\)": lambda: with_dimension("input", 1, 1),
    "batches of 8": lambda: with_dimension("input", 0, 8),
    r"output is \(1, 10647, 85\)": lambda: with_dimension("output", 1, 10647),  # YOLOv5's three anchors
    "no Ultralytics metadata": lambda: changed(
        lambda model: model.ClearField("metadata_props"), "ultralytics"
    ),
    "'classify' model": lambda: with_metadata(task="classify"),
    "'obb' model": lambda: with_metadata(task="obb"),
    "RT-DETR": lambda: with_metadata(head="RTDETRDecoder"),
    "cannot read the `names`": lambda: with_metadata(names="print('a')"),
    "`stride` in its metadata": lambda: with_metadata(stride="0"),
    "multiples of 64": lambda: with_metadata(stride="64"),
    "not a list": lambda: with_metadata(names="{5: 'a'}"),
    "printable": lambda: with_metadata(names=repr(["a\x00"] * 80)),
    "1 class names don't fit": lambda: with_metadata(names="{0: 'a'}"),
    "80 class names don't fit": lambda: changed(with_transposed_output, "ultralytics"),
    "up to 2048": lambda: toy_network(size=4096).SerializeToString(),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_refusals_name_the_file_and_the_cause(cause):
    with pytest.raises(ModelError, match=rf"^model bad\.onnx: .*{cause}.*$"):
        parse_model(REFUSALS[cause](), "bad.onnx")


def test_an_oversize_file_and_a_checkpoint_are_refused_by_name(tmp_path):
    with (tmp_path / "large.onnx").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    (tmp_path / "best.pt").write_bytes(b"PK\x03\x04")
    with pytest.raises(ModelError, match=r"large\.onnx: larger than the limit"):
        Detector.load(network=tmp_path / "large.onnx")
    with pytest.raises(ModelError, match=r"best\.pt: .*export it to ONNX"):
        Detector.load(network=tmp_path / "best.pt")


def test_a_graph_that_onnx_runtime_cannot_run_is_refused_at_warm_up():
    model = parse_model(changed(lambda model: model.graph.initializer.pop(0)), "bad.onnx")
    with pytest.raises(ModelError, match=r"^model bad\.onnx: ONNX Runtime cannot load it"):
        Detector([model]).warm_up()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_output_that_is_smaller_than_stated_is_never_read(layout):
    with pytest.raises(ValueError, match="doesn't fit"):
        decode(layout, np.ones((5, 5), np.float32), 32, 32, class_count=80)


def test_a_graph_cannot_take_all_memory():
    def pad_by_terabytes(model):
        pads = next(node for node in model.graph.node if node.op_type == "Pad").input[1]
        tensor = next(tensor for tensor in model.graph.initializer if tensor.name == pads)
        tensor.raw_data = np.array([0] * 7 + [1 << 38], "<i8").tobytes()

    with pytest.raises(ModelError, match="Available memory"):
        Detector([parse_model(changed(pad_by_terabytes), "bad.onnx")]).warm_up()


@pytest.mark.parametrize("layout", ["yolox", "ultralytics"])
def test_a_mutated_file_is_refused_in_one_line_or_runs(layout):
    original = toy_network(layout, 64, classes=("a", "b")).SerializeToString()
    image = paint(blank(64, 64), "person", (10, 10, 40, 50))
    rng = random.Random(0)
    refused = 0
    for _ in range(100):
        data = bytearray(original)
        # The inputs, outputs and metadata are at the end. A change in the graph might run for long.
        is_in_graph = rng.random() < 0.5
        data[rng.randrange(len(data)) if is_in_graph else -rng.randrange(1, 90)] = rng.randrange(256)
        try:
            model = parse_model(bytes(data), "mutated.onnx")
            if not is_in_graph:
                assert np.isfinite(Detector([model]).detect(image).boxes).all()
        except ModelError as error:
            assert re.fullmatch(r"model mutated\.onnx: .{5,400}", str(error))
            refused += 1
    assert 10 < refused < 100
