"""Writing H.264 video."""

from collections.abc import Iterable
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import atomic_path

_TIME_BASE = Fraction(1, 90_000)


def check_video_name(path: Path) -> None:
    if path.suffix.lower() not in (".mp4", ".mov", ".mkv"):
        raise InputError("a video's name must end in .mp4, .mov or .mkv", path)


def _encode(name: str, frames: Iterable[tuple[float, np.ndarray]], fps: float) -> None:
    with av.open(name, "w") as container:
        stream = container.add_stream(
            "libx264", Fraction(fps).limit_denominator(1001), {"preset": "veryfast", "crf": "20"}
        )
        encoder = stream.codec_context
        encoder.pix_fmt, encoder.time_base, stream.time_base = "yuv420p", _TIME_BASE, _TIME_BASE
        for number, (time_s, pixels) in enumerate(frames):
            if not number:
                encoder.height, encoder.width = (side + side % 2 for side in pixels.shape[:2])
            frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
            frame.pts, frame.time_base = round(time_s / _TIME_BASE), _TIME_BASE
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def write_video(path: Path, frames: Iterable[tuple[float, np.ndarray]], fps: float) -> None:
    """Each frame is its time in seconds and (H, W, 3) RGB pixels."""
    check_video_name(path)
    with atomic_path(path) as partial:
        try:
            _encode(str(partial.resolve()), frames, fps)  # absolute, so that a colon is not taken for a protocol
        except av.FFmpegError as error:
            raise OSError(error.errno, error.strerror) from None
