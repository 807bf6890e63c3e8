"""The one video reader: PyAV, in sequence. Seeks and header frame counts are not to be trusted."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageOps

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.signals.model import sample
from bf_segment.tables import parse_seconds
from bf_segment.timeline.model import MAX_FRAMES, natural_order
from bf_segment.video import IMAGE_SUFFIXES, is_live

SLACK_S = 0.0015  # Matroska rounds time stamps to milliseconds
_TIMEOUT_S = 30.0


class Frame(NamedTuple):
    """`rgb(size)` gives upright (H, W, 3) uint8 pixels, scaled to a square if `size` is given."""

    number: int
    time_s: float
    rgb: Callable[[int | None], np.ndarray]


def _to_rgb(scaler: VideoReformatter, frame: av.VideoFrame, size: int | None) -> np.ndarray:
    pixels = scaler.reformat(frame, size, size, "rgb24", interpolation="AREA").to_ndarray()
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))


def resize(pixels: np.ndarray, size: int | None) -> np.ndarray:
    """Scale RGB pixels as decoded frames are scaled."""
    if size is None or pixels.shape[:2] == (size, size):
        return pixels
    return _to_rgb(VideoReformatter(), av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels), "rgb24"), size)


def _read_picture(path: Path, size: int | None) -> np.ndarray:
    try:
        with Image.open(path) as picture:
            return resize(np.array((ImageOps.exif_transpose(picture) or picture).convert("RGB")), size)
    except OSError as error:
        raise InputError(f"is not a whole picture ({error})", path) from None


class Video:
    """A file, a folder of frames, or a camera or URL. `fps` is the rate of a folder, which has none."""

    def __init__(self, source: StrPath, fps: float | None = None, input_format: str | None = None) -> None:
        self.source, self._folder_fps, self._format = source, fps, input_format
        self.live = is_live(source, input_format)
        self._is_folder = not self.live and Path(source).is_dir()

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        # An absolute path, so that a colon in a file's name is not taken for a protocol.
        name = str(self.source if self.live else Path(self.source).resolve(strict=True))
        try:
            container = av.open(name, format=self._format, timeout=_TIMEOUT_S)
        except (av.FFmpegError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"cannot be opened as video; it may be truncated ({cause})", self.source, "frame 0"
            ) from None
        with container:
            if not container.streams.video:
                raise InputError("has no video stream", self.source)
            yield container, container.streams.video[0]

    @cached_property
    def _pictures(self) -> list[Path]:
        found = (p for p in Path(self.source).iterdir() if p.suffix.lower() in IMAGE_SUFFIXES and p.name[0] != ".")
        return sorted(found, key=lambda path: natural_order(path.name))

    @cached_property
    def fps(self) -> float:
        """The nominal rate."""
        if self._is_folder:
            if self._folder_fps is None:
                raise InputError("a folder of frames needs a frame rate (--fps)", self.source)
            return self._folder_fps
        with self._open() as (_, stream):
            return _rate(stream)

    @cached_property
    def times(self) -> np.ndarray:
        """When each frame is shown. It reads packets without decoding."""
        if self._is_folder:
            return np.arange(len(self._pictures)) / self.fps
        with self._open() as (container, stream):
            stamps = []
            with suppress(av.FFmpegError):  # the length check below names the place
                for packet in container.demux(stream):
                    if packet.size and not packet.is_discard:
                        stamps.append(None if packet.pts is None else float(packet.pts * stream.time_base))
            clock = _Clock(container, stream)
            known = sorted(stamp for stamp in stamps if stamp is not None)
            times = [clock.time(stamp) for stamp in (known if len(known) == len(stamps) else [None] * len(stamps))]
            self._check_whole(clock)
            return np.array(times)

    def count(self, fps: float) -> int:
        """How many frames `sampled(fps)` gives."""
        return int((self.times[-1] + SLACK_S) * fps) + 1

    def first_ticks(self, fps: float) -> np.ndarray:
        """For each frame, the first tick of `fps` at which it or a later one is showing; and last, the count."""
        return np.append(np.ceil((self.times - SLACK_S) * fps).clip(0), self.count(fps)).astype(int)

    def _check_whole(self, clock: "_Clock") -> None:
        if not clock.frames or (not self.live and clock.latest + max(0.5, 4 / clock.rate) < clock.declared_s):
            cause = f"is truncated: it ends at {clock.latest:.2f} s of {clock.declared_s:.2f}"
            raise InputError(cause, self.source, f"frame {clock.frames}")
        if clock.latest * clock.rate > MAX_FRAMES:
            raise InputError(f"runs past the limit of {MAX_FRAMES:,} frames", self.source)

    def __iter__(self) -> Iterator[Frame]:
        if self._is_folder:
            for number, path in enumerate(self._pictures):
                yield Frame(number, number / self.fps, partial(_read_picture, path))
            return
        with self._open() as (container, stream):
            # Frame threads would hold a live source's frames back.
            stream.codec_context.thread_type = "SLICE" if self.live else "AUTO"
            clock, scaler = _Clock(container, stream), VideoReformatter()
            try:
                for packet in container.demux(stream):
                    frames = packet.decode()
                    if not self.live and (packet.is_corrupt or any(frame.is_corrupt for frame in frames)):
                        raise InputError("is truncated or damaged", self.source, f"frame {clock.frames}")
                    for frame in frames:
                        yield Frame(clock.frames, clock.time(frame.time), partial(_to_rgb, scaler, frame))
            except av.FFmpegError as error:
                cause = f"is truncated or damaged ({error.strerror})"
                raise InputError(cause, self.source, f"frame {clock.frames}") from None
            self._check_whole(clock)

    def sampled(self, fps: float) -> Iterable[Frame]:
        """For each tick of `fps`, the frame that is showing. At a constant `fps` that is every frame."""
        return sample(((frame.time_s, frame) for frame in self), fps, SLACK_S)


def _rate(stream: Any) -> float:
    return float(stream.guessed_rate or stream.average_rate or 25)


class _Clock:
    """Turns time stamps into rising seconds from the first frame."""

    def __init__(self, container: Any, stream: Any) -> None:
        self.rate, self.frames, self.latest, self._origin = _rate(stream), 0, 0.0, 0.0
        # AVI has a fixed rate and no presentation times: with B-frames, those that FFmpeg makes up are wrong.
        self._counts = container.format.name == "avi"
        if self._counts:
            self.declared_s = float(stream.frames * stream.time_base)
        elif stream.duration:
            self.declared_s = float(stream.duration * stream.time_base)
        else:  # Matroska keeps the time of a stream's end in a tag
            start_s = float((stream.start_time or 0) * stream.time_base)
            self.declared_s = parse_seconds(stream.metadata.get("DURATION", "0")) - start_s

    def time(self, stamp: float | None) -> float:
        if not self.frames:
            self._origin = stamp or 0.0
        elif self._counts or stamp is None:
            self.latest = self.frames / self.rate
        elif stamp - self._origin > self.latest:
            self.latest = stamp - self._origin
        else:  # the stamps repeat or start again
            self.latest += 1 / self.rate
            self._origin = stamp - self.latest
        self.frames += 1
        return self.latest
