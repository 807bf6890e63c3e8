"""From pictures to features, with whatever runs the extractor: PyTorch or ONNX Runtime."""

import os
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.signals.model import finite_float32

if TYPE_CHECKING:
    from bf_segment.video.reader import Video

VIDEO = "video"  # the name of the source that has pictures


class Encoder(Protocol):
    size: int  # of the square that it sees

    @property
    def batch(self) -> int:
        """How many pictures it takes best at once."""

    def for_pictures(self, count: int) -> "Encoder":
        """Itself, or one that gives the same features and is sooner done with so many."""

    def staged(self, pixels: np.ndarray) -> Any:
        """(n, size, size, 3) uint8 RGB, made ready for `encode`. This runs in the thread that decodes."""

    def encode(self, staged: Any) -> np.ndarray:
        """The (n, width) features."""


def encode_pictures(encoder: Encoder, pictures: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """RGB pictures of any size to batches of features."""
    for start in range(0, len(pictures), encoder.batch):
        batch = pictures[start : start + encoder.batch]
        if batch[0].shape[:2] != (encoder.size, encoder.size):
            from bf_segment.video.reader import resize

            batch = [resize(picture, encoder.size) for picture in batch]
        yield encoder.encode(encoder.staged(np.stack(batch)))


def _frame_count(video: "Video", fps: float) -> int:
    try:
        return video.count(fps)
    except InputError:  # a damaged video is reported in its turn
        return 0


def encode_videos(
    encoder: Encoder, videos: Sequence[tuple["Video", float]], stride: int
) -> Generator[tuple[np.ndarray, int], None, None]:
    """Batches of rows, each with the number of frames that it stands for. A batch of none ends each video."""
    from tqdm import tqdm

    from bf_segment.video.batches import in_background, pixel_batches

    # Each video's own length decides, so that its features are the same to the bit in any company.
    counts = [_frame_count(video, fps) for video, fps in videos]
    encoders = [encoder.for_pictures(count // stride) for count in counts]

    def batches() -> Iterator[tuple[StrPath, Encoder, Any, int]]:
        for (video, fps), chosen in zip(videos, encoders, strict=True):
            for pixels, frames in pixel_batches(video, fps, stride, chosen.size, chosen.batch):
                yield video.source, chosen, chosen.staged(pixels), frames
            yield video.source, chosen, None, 0

    quiet = None if os.environ.get("RANK", "0") == "0" and videos else True
    with tqdm(desc="Extracting", total=sum(counts), unit="frame", disable=quiet, leave=False) as progress:
        for source, chosen, pixels, frames in in_background(batches()):
            yield finite_float32(chosen.encode(pixels), source) if frames else np.empty(0), frames
            progress.update(frames)
