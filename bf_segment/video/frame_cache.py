"""Frames as JPEG files, for training in random order: seeking in a video is not exact."""

import shutil
from pathlib import Path

from PIL import Image

from bf_segment.files import partial_path
from bf_segment.video.reader import Video

FILE_NAME = "{:08}.jpg"


def cache_frames(source: Path, folder: Path, fps: float, stride: int, size: int) -> None:
    """Write every `stride`-th frame under its number. The folder appears whole or not at all."""
    if folder.is_dir():
        return
    partial = partial_path(folder)
    partial.mkdir(exist_ok=True)
    try:
        for number, frame in enumerate(Video(source, fps).sampled(fps)):
            if number % stride == 0:
                Image.fromarray(frame.rgb(size)).save(partial / FILE_NAME.format(number), quality=92)
        if not folder.is_dir():  # another process may have been quicker
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)
