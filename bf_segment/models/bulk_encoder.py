"""An extractor for many pictures on a CPU: traced once, and run by ONNX Runtime, which fuses its layers."""

import logging
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import onnx
import torch
from cachetools import cached

from bf_segment.errors import InputError
from bf_segment.int16.threads import in_threads
from bf_segment.models.export import trace_extractor
from bf_segment.models.winograd import use_minimal_filtering
from bf_segment.runtime.exported import open_session
from bf_segment.runtime.pictures import Encoder

logger = logging.getLogger(__name__)

_PICTURES = 4  # in one run of the graph
_MOST_WEIGHTS = 2**28  # an ONNX graph holds at most 2 GiB, and is copied on its way
_TOLERANCE = 1e-4


class BulkEncoder:
    """Each thread takes pictures of its own, which scales better than sharing every layer among them."""

    def __init__(self, extractor: Any) -> None:
        graph = onnx.load_from_string(trace_extractor(extractor, _PICTURES))
        use_minimal_filtering(graph)
        self.size, self._session = extractor.size, open_session(graph.SerializeToString(), threads=1)

    @property
    def batch(self) -> int:
        return _PICTURES * torch.get_num_threads()

    def for_pictures(self, count: int) -> Encoder:
        return self

    def staged(self, pixels: np.ndarray) -> np.ndarray:
        return pixels

    def encode(self, staged: np.ndarray) -> np.ndarray:
        runs = [staged[first : first + _PICTURES] for first in range(0, len(staged), _PICTURES)]
        return np.concatenate(in_threads(self._run, [(run,) for run in runs]))

    def _run(self, pixels: np.ndarray) -> np.ndarray:
        filled_up = np.resize(pixels, (_PICTURES, *pixels.shape[1:]))
        return self._session.run(None, {"pixels": filled_up})[0][: len(pixels)]


def _require_agreement(encoder: Encoder, extractor: Any) -> None:
    """A trace can miss what a network decides in Python."""
    noise = np.random.default_rng(0).integers(256, size=(1, encoder.size, encoder.size, 3), dtype=np.uint8)
    found, wanted = encoder.encode(noise), extractor.encode(extractor.staged(noise))
    if not np.linalg.norm(found - wanted) <= _TOLERANCE * np.linalg.norm(wanted):
        raise InputError("its trace gives other features")


@cached(WeakKeyDictionary(), key=lambda extractor: extractor)
def bulk_encoder(extractor: Any) -> Encoder | None:
    """None for a network that ONNX cannot hold."""
    if sum(weight.numel() for weight in extractor.parameters()) > _MOST_WEIGHTS:
        return None
    try:
        _require_agreement(encoder := BulkEncoder(extractor), extractor)
    except InputError as error:
        logger.info("%s stays with PyTorch, which is slower: %s", extractor.settings["name"], error)
        return None
    return encoder
