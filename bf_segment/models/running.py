"""A graph of parts as a stage of a stream, computed by PyTorch."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from bf_segment.models.piecewise import Call, Piecewise, Place, State, piecewise
from bf_segment.runtime.network import InBulk, Network, NetworkStage

_BULK_STEPS, _BULK_VALUES = 2**14, 2**22  # at most, in one piece
_CACHED_STEPS, _CACHED_VALUES = 2**9, 2**20  # a CPU is fastest with the larger of these
CPU = torch.device("cpu")
type Precision = Callable[[], AbstractContextManager[Any]]


@torch.no_grad()
def start(graph: Any, place: Place, width: int, device: torch.device = CPU) -> tuple[Piecewise, State, int]:
    """The graph in pieces, the state that it starts from, and how many values a step it gives."""
    pieces, state = piecewise(graph, place), State()
    outputs = pieces.start(torch.zeros(1, 1, width, device=device), state).shape[2]
    return pieces, state, outputs


class _Runner:
    """The state lies in the stream's arrays. Tensors that share their memory are made only when they change."""

    def __init__(self, pieces: Piecewise, names: list[str], device: torch.device, precision: Precision) -> None:
        self.pieces, self.names, self.device, self.precision = pieces, names, device, precision
        self.arrays: dict[str, np.ndarray] = {}
        self.tensors: State = {}

    def __call__(self, rows: np.ndarray, tick: int, end: int, state: dict[str, np.ndarray]) -> np.ndarray:
        for name in self.names:
            if self.arrays.get(name) is not state[name]:
                self.arrays[name], self.tensors[name] = state[name], self._tensor(state[name])
        before = dict(self.tensors)
        with torch.inference_mode(), self.precision():
            scores = self.pieces.advance(self._tensor(rows[None]), Call(tick, len(rows), end), self.tensors)
        for name, tensor in self.tensors.items():
            if tensor is not before[name]:  # copied, since it may be a view of the caller's frames
                state[name] = self.arrays[name] = _array(tensor).copy()
                self.tensors[name] = self._tensor(self.arrays[name])
        return _array(scores)[0]

    def _tensor(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array if array.flags.writeable else array.copy())
        return tensor if self.device is CPU else tensor.to(self.device)


def _array(tensor: Tensor) -> np.ndarray:
    if tensor.dtype is torch.bfloat16:
        tensor = tensor.float()
    return (tensor if tensor.is_cpu else tensor.cpu()).numpy()


def in_pieces(
    graph: Any, place: Place, width: int, device: torch.device = CPU, precision: Precision = nullcontext
) -> NetworkStage:
    pieces, state, outputs = start(graph, place, width, device)
    initial = {name: _array(tensor) for name, tensor in state.items()}
    most_rows = _bulk_size(graph, width, device)
    run = _Runner(pieces, list(initial), device, precision)
    return NetworkStage(Network(run, initial, pieces.lag, pieces.longer, outputs, 2 * most_rows))


def _bulk_size(graph: Any, width: int, device: torch.device) -> int:
    """So that an eighth, at most, is computed twice."""
    reach = (graph.lookback or 0) + (graph.lookahead or 0)
    steps = min(_BULK_STEPS, _BULK_VALUES // width)
    if device.type == "cpu":
        steps = min(steps, max(_CACHED_STEPS, _CACHED_VALUES // width))
    return max(8 * reach, steps)


def in_bulk(graph: Any, width: int, outputs: int, device: torch.device, precision: Precision = nullcontext) -> InBulk:
    def whole(rows: np.ndarray) -> np.ndarray:
        with torch.no_grad(), precision():
            return _array(graph(torch.from_numpy(rows if rows.flags.writeable else rows.copy()).to(device)[None])[0])

    all_at_once = graph.lookahead is None or (graph.lookback is None and piecewise(graph, Place("bulk")).all_at_once)
    size = math.inf if all_at_once else _bulk_size(graph, width, device)
    return InBulk(whole, partial(in_pieces, graph, Place("bulk"), width, device, precision), size, outputs)
