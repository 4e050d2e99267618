"""One call of a network: from a BGR crop to boxes."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from weakref import WeakKeyDictionary

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from sightd.models.errors import ModelError
from sightd.models.network.model import STRIDE, NetworkModel
from sightd.pipeline.detection.onnx.decoding import Rows, decode, suppress_per_class, to_image
from sightd.pipeline.detections import ColourRequest, Detections, Image
from sightd.pipeline.simd.jit import compiling

MAX_DETECTIONS = 300
"""In one crop."""
_PADDING_GREY = 114  # As both YOLOX and Ultralytics pad in training.
_MIN_END_TO_END_SIDE = 128
"""An end-to-end export takes the best 300 cells, and fails on an input that has fewer."""
_LOG_FATAL_ONLY = 4

onnxruntime.disable_telemetry_events()  # In case the calling program imported it first.


@cache
def _register_allocator() -> None:
    """One bounded arena for all sessions: a damaged graph can ask for more memory than there is."""
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    cpu = onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    )
    onnxruntime.create_and_register_allocator(cpu, onnxruntime.OrtArenaCfg({"max_mem": physical_bytes // 4}))


class NetworkSession:
    """Runs on the calling thread alone. Threads can share it."""

    def __init__(self, model: NetworkModel) -> None:
        self._name = model.name
        self._layout = model.layout
        self._classes = np.array(model.classes)
        self._stride = model.stride
        self._min_size = (STRIDE, STRIDE)
        if model.is_fixed_size:
            self._min_size = model.input_size
        elif model.layout == "ultralytics-end-to-end":
            self._min_size = (_MIN_END_TO_END_SIDE, _MIN_END_TO_END_SIDE)

        _register_allocator()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.inter_op_num_threads = 1
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.log_severity_level = _LOG_FATAL_ONLY
        try:
            self._session = onnxruntime.InferenceSession(
                model.graph, options, ["CPUExecutionProvider"], enable_fallback=False
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base class.
            raise self._error("ONNX Runtime cannot load it", error) from error
        image = self._session.get_inputs()[0]
        self._input_name = image.name
        self._input_type = np.float16 if image.type == "tensor(float16)" else np.float32

    def detect(self, request: ColourRequest, crop: Image) -> Rows:
        """Every class in the crop that answers `request`, best first, in the pixels of the whole image."""
        tensor = self._as_input(crop)
        height, width = tensor.shape[2:]
        try:
            (output,) = self._session.run(None, {self._input_name: tensor})
            rows = decode(self._layout, output[0], width, height, len(self._classes))
        except Exception as error:
            raise self._error(f"it fails on an input of {width}x{height}", error) from error
        return to_image(suppress_per_class(rows, MAX_DETECTIONS), request.size, request.box)

    def as_detections(self, parts: Sequence[Rows], index: int, suppress: bool) -> Detections:
        """The rows of several crops, by the model at `index`. To `suppress` is to run NMS across crops."""
        rows = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if suppress:
            rows = suppress_per_class(rows, len(rows))
        labels = self._classes[rows[:, 5].astype(np.intp)]
        return Detections(rows[:, :4].copy(), rows[:, 4].copy(), labels, np.full(len(rows), index))

    def warm_up(self) -> None:
        request = ColourRequest((0, 0, STRIDE, STRIDE), (STRIDE, STRIDE))
        crop = np.zeros((STRIDE, STRIDE, 3), np.uint8)
        with compiling("decoder"):
            self.detect(request, crop)
        # Finite weights can still overflow, or hold a negative variance.
        (output,) = self._session.run(None, {self._input_name: self._as_input(crop)})
        if np.isnan(output).any():
            raise ModelError(f"model {self._name}: its output is NaN; train or export it again")

    def _as_input(self, crop: Image) -> NDArray[np.floating]:
        """The crop in the top left corner of a (1, 3, height, width) tensor."""
        height, width = crop.shape[:2]
        padded_width = -(-max(width, self._min_size[0]) // self._stride) * self._stride
        padded_height = -(-max(height, self._min_size[1]) // self._stride) * self._stride
        tensor = np.full((1, 3, padded_height, padded_width), _PADDING_GREY, np.float32)
        planes = crop.transpose(2, 0, 1)
        if self._layout.startswith("yolox"):
            tensor[0, :, :height, :width] = planes
        else:
            tensor[0, :, :height, :width] = planes[::-1]
            tensor /= 255
        return tensor.astype(self._input_type, copy=False)

    def _error(self, problem: str, cause: Exception) -> ModelError:
        return ModelError(f"model {self._name}: {problem}: {' '.join(str(cause).split())[-300:]}")


_sessions: WeakKeyDictionary[NetworkModel, NetworkSession] = WeakKeyDictionary()
_lock = threading.Lock()


def session_of(model: NetworkModel) -> NetworkSession:
    """Made once, and kept for as long as the model is."""
    if session := _sessions.get(model):
        return session
    with _lock:
        if model not in _sessions:
            _sessions[model] = NetworkSession(model)
        return _sessions[model]
