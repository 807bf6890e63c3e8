"""A frame at a time on one CPU thread, beside pytorch-tcn: python -m benchmarks.stream"""

import copy
import tempfile
import time
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from pytorch_tcn import TemporalConv1d

from benchmarks.steps import twins
from benchmarks.timing import show
from bf_segment.apis import export_onnx
from examples.onnx_stream import stream as onnx_stream
from tests.plain_network import Bounded

FRAMES, TURN = 1500, 100


class Streamed(TemporalConv1d):
    def forward(self, x):
        return super().forward(x, inference=True)


def with_pytorch_tcn(plain):
    """Its convolutions are causal only, so it runs `w_max=0`: the same weights and arithmetic."""
    peer = copy.deepcopy(plain).eval()
    for parent in list(peer.modules()):
        for name, conv in list(parent.named_children()):
            if isinstance(conv, Bounded):
                streamed = Streamed(conv.in_channels, conv.out_channels, 3, dilation=conv.dilation[0], causal=True)
                streamed.load_state_dict(conv.state_dict(), strict=False)
                setattr(parent, name, streamed)
    return torch.no_grad()(lambda frame: peer(torch.from_numpy(frame).T[None])[-1, 0].softmax(0).T.numpy())


def with_onnx(model, frames):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as scratch:
        export_onnx(model, Path(scratch, "step.onnx"))
        results = onnx_stream(onnxruntime.InferenceSession(Path(scratch, "step.onnx"), options), frames)
    return lambda _: next(results)[1][None]


def compare(width, channels):
    plain, causal = twins(width, channels, w_max=0)
    frames, stream = np.random.default_rng(0).normal(size=(FRAMES, width)).astype(np.float32), causal.stream()
    pushes = {
        "pytorch-tcn": with_pytorch_tcn(plain),
        "push, w_max=0": lambda frame: stream.push(frame).probabilities,
        "push, w_max=3": twins(width, channels)[1].stream().push,
        "ONNX, w_max=0": with_onnx(causal, frames),
    }
    times, results = ({name: [] for name in pushes} for _ in range(2))
    for start in range(0, FRAMES, TURN):
        for name, push in pushes.items():
            for index in range(start, start + TURN):
                before = time.perf_counter()
                results[name].append(push(frames[index : index + 1]))
                times[name].append(1000 * (time.perf_counter() - before))
    for name in "push, w_max=0", "ONNX, w_max=0":
        np.testing.assert_allclose(results[name], results["pytorch-tcn"], atol=1e-4)
    peer = np.median(times["pytorch-tcn"])
    rows = [
        [name, *map(float, (*np.percentile(own, [50, 99]), own[0], peer / np.median(own)))]
        for name, own in times.items()
    ]
    show([f"{width} inputs, {channels} channels", "median ms", "p99 ms", "first ms", "ratio"], *rows)


if __name__ == "__main__":
    torch.set_num_threads(1)
    compare(1280, 128)
    compare(36, 64)
