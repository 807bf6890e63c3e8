"""The Python interface."""

import bf_segment.plugin  # noqa: F401
from bf_segment.apis.config import load_config
from bf_segment.apis.exchange import export_onnx, import_weights
from bf_segment.apis.inference import inference_segmentor, init_segmentor
from bf_segment.apis.resolve import resolve_config
from bf_segment.apis.testing import test
from bf_segment.apis.training import train

__all__ = [
    "export_onnx",
    "import_weights",
    "inference_segmentor",
    "init_segmentor",
    "load_config",
    "resolve_config",
    "test",
    "train",
]
