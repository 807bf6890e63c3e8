"""Extraction beside a plain loop, on a clip of a minute: python -m benchmarks.extraction [VIDEO]

Without a video it renders a synthetic one. Weights are random, since they do not change the time.
"""

import copy
import shutil
import sys
import tempfile
import time
from functools import partial
from itertools import islice
from pathlib import Path

import av
import numpy as np
import torch

from benchmarks.timing import ratio_titles, seconds, show, with_ratios
from bf_segment.engine.extraction import DEFAULT_EXTRACTOR, extract, load_extractor
from bf_segment.engine.runner import default_device
from bf_segment.tcn.precision import cpu_has_bfloat16
from bf_segment.video.reader import Video
from bf_segment.video.writer import write_video

DEVICE, FRAMES = default_device(), 1800
ON_GPU = DEVICE != "cpu"
PRECISIONS = ["float16"] if ON_GPU else ["float32", *["bfloat16"] * cpu_has_bfloat16()]
# A network and a stride. On a CPU the paper's extractor would take ten minutes for every frame of the clip.
CASES = [(DEFAULT_EXTRACTOR, 1)] if ON_GPU else [("resnet18", 6), ("resnet18", 1), (DEFAULT_EXTRACTOR, 6)]


def clip(source, frames, path):
    if source:
        pictures = (frame.rgb(None) for frame in islice(Video(source), frames))
    else:
        texture = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)
        pictures = (np.roll(texture, 2 * number, 1) for number in range(frames))
    write_video(path, ((number / 30, pixels) for number, pixels in enumerate(pictures)), 30)


def compare(path, name, stride):
    origin = load_extractor(name, pretrained=False)
    # With the default statistics, deep random networks give huge features that are all rounding error.
    torch.optim.swa_utils.update_bn([torch.randn(4, 3, 224, 224)], origin.extractor.network)
    network = copy.deepcopy(origin.extractor.to(DEVICE).network).to(memory_format=torch.contiguous_format)

    @torch.no_grad()
    def plain():
        with av.open(path) as container:
            chosen = islice(container.decode(video=0), 0, None, stride)
            pictures = (frame.to_ndarray(width=224, height=224, format="rgb24") for frame in chosen)
            while batch := list(islice(pictures, 32)):
                network(torch.from_numpy(np.stack(batch)).to(DEVICE).permute(0, 3, 1, 2).contiguous() / 255).cpu()

    def ours(precision):
        origin.extractor.precision = precision
        extract({"clip": path}, path.parent / "out", origin, stride=stride)
        shutil.rmtree(path.parent / "out")

    timed = partial(seconds, clock=time.perf_counter if ON_GPU else time.process_time)
    for origin.extractor.precision in PRECISIONS:
        origin.extractor(torch.zeros(1, 224, 224, 3, dtype=torch.uint8))  # the libraries' own start-up
    times = [timed(plain), *(timed(partial(ours, precision)) for precision in PRECISIONS)]
    return [f"{name}, stride {stride}", *with_ratios(times)]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "clip.mp4")
        clip(sys.argv[1] if len(sys.argv) > 1 else None, FRAMES, path)
        rows = [compare(path, *case) for case in CASES]
    show([f"Seconds on {DEVICE}", *ratio_titles(PRECISIONS)], *rows)
