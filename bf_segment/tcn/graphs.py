"""Work on packed rows, replayed as one CUDA graph for each of a few sizes."""

import gc
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from bf_segment.tcn.packing import Packing

Replay = Callable[[], Tensor]


def bucket_rows(rows: int) -> int:
    """Round up to one of four sizes an octave, so that a few graphs serve every batch.

    >>> [bucket_rows(rows) for rows in (1, 2200, 14400, 200_000)]
    [1024, 3072, 16384, 229376]
    """
    grain = max(1024, 2 ** (rows.bit_length() - 3))
    return -(-rows // grain) * grain


@dataclass
class _Bucket:
    buffers: list[Tensor]
    packing: Packing
    replay: Replay | None = None


class Graphs:
    """A size's first call runs as it is, which compiles the kernels; its second is recorded.

    Work that reads its packing only through `bounds` is given filler rows, up to the next size. For other work
    there is a graph for each set of lengths, so those must be `fixed_lengths` that come again and again.
    """

    def __init__(self, fixed_lengths: bool = False) -> None:
        self.fixed_lengths = fixed_lengths
        self._buckets: dict[object, _Bucket] = {}
        # The graphs run in turn, so they share their memory. PyTorch reuses it only among captures on one stream.
        self._pool: Any = None
        self._stream: Any = None

    def record(self, work: Replay) -> Replay:
        """Record without running."""
        self._stream = self._stream or torch.cuda.Stream()
        graph, collects = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # a graph of an earlier job that is collected during the capture would break it
        try:
            with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
                result = work()
        finally:
            if collects:
                gc.enable()
        self._pool = graph.pool()

        def replay() -> Tensor:
            graph.replay()
            return result.clone()  # any of these graphs may overwrite it

        return replay

    def run(self, work: Callable[..., Tensor], packing: Packing, *arrays: Tensor) -> Tensor:
        """`work(*arrays, packing)`. Filler rows hold -1, which as a target is unlabelled."""
        size = packing.rows if self.fixed_lengths else bucket_rows(packing.rows)
        key = tuple(packing.spans) if self.fixed_lengths else size
        is_new = key not in self._buckets
        if is_new:
            buffers = [array.new_empty(size, array.shape[1]) for array in arrays]
            self._buckets[key] = _Bucket(buffers, packing if self.fixed_lengths else Packing([], packing.device, size))
        bucket = self._buckets[key]
        for buffer, array in zip(bucket.buffers, arrays, strict=True):
            buffer[: packing.rows], buffer[packing.rows :] = array, -1
        if not self.fixed_lengths:
            packing.write_bounds(bucket.packing.bounds)
        if is_new:
            return work(*bucket.buffers, bucket.packing)
        with torch.cuda.device_of(arrays[0]):
            if bucket.replay is None:
                bucket.replay = self.record(lambda: work(*bucket.buffers, bucket.packing))
            return bucket.replay()
