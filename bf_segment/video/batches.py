"""Decoding in the background, so that a network never waits for pixels."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from queue import Empty, Queue
from typing import Any

import numpy as np

from bf_segment.video.reader import Video


def pixel_batches(video: Video, fps: float, stride: int, size: int, batch: int) -> Iterator[tuple[np.ndarray, int]]:
    """Every `stride`-th frame at `fps` in (n, size, size, 3) batches, each with the frames it stands for."""
    pixels, covered = np.empty((batch, size, size, 3), np.uint8), 0
    for frame in video.showing(fps):
        if covered == batch * stride:
            yield pixels, covered
            pixels, covered = np.empty_like(pixels), 0
        if covered % stride == 0:
            pixels[covered // stride] = frame.rgb(size)
        covered += 1
    yield pixels[: -(-covered // stride)], covered


def in_background[T](items: Iterable[T], ahead: int = 3) -> Iterator[T]:
    """Produce items on another thread, a few ahead. Its errors are raised here, in their place."""
    queue: Queue[tuple[Any, BaseException | None]] = Queue(ahead)
    stop = threading.Event()

    def produce() -> None:
        try:
            for item in items:
                queue.put((item, None))
                if stop.is_set():
                    return
            queue.put((None, StopIteration()))
        except BaseException as error:
            queue.put((None, error))

    thread = threading.Thread(target=produce, daemon=True)
    thread.start()
    try:
        while (entry := queue.get())[1] is None:
            yield entry[0]
        if not isinstance(entry[1], StopIteration):
            raise entry[1]
    finally:
        stop.set()
        while thread.is_alive():
            with suppress(Empty):
                queue.get(timeout=0.01)
