"""The one video reader: PyAV, in sequence. Seeks and header frame counts are not to be trusted."""

import logging
import re
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageOps

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.signals.missing import longest_bridged_gap
from bf_segment.signals.model import sample
from bf_segment.tables import parse_seconds
from bf_segment.timeline.model import MAX_FRAMES, natural_order
from bf_segment.video import IMAGE_SUFFIXES, is_live
from bf_segment.video.clocks import Clock, LiveClock, true_rate

logger = logging.getLogger(__name__)

SLACK_S = 0.0015  # Matroska rounds time stamps to milliseconds
_OPEN_TIMEOUT_S, _READ_TIMEOUT_S, _RETRY_S = 30.0, 10.0, 0.25
_STAMPS_FOR_THE_RATE = 600
_FASTEST_CAMERA = 240.0  # a live source that claims more frames a second states the unit of its stamps
_UNREADABLE_IN_A_ROW = 100


class Frame(NamedTuple):
    """`rgb(size)` gives upright (H, W, 3) uint8 pixels, scaled to a square if `size` is given."""

    number: int
    time_s: float
    rgb: Callable[[int | None], np.ndarray]


type Timed = tuple[float, Frame | None]
type Stamped = tuple[float | None, av.VideoFrame]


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


def _log(error: InputError) -> None:
    logger.warning("%s", error)


class Video:
    """A file, a folder of frames, or a camera or URL.

    Args:
        source: A path, a URL or a camera's name.
        fps: The rate of a folder, which has none.
        input_format: FFmpeg's name for a camera's driver, such as 'v4l2'.
        options: FFmpeg's options for opening it, such as `{"rtsp_transport": "tcp"}`.
        report: Is told of a live source's faults, none of which ends it.
        patience_s: For how long to try to reconnect to a network source that has closed, and to one that has broken.
    """

    def __init__(
        self,
        source: StrPath,
        fps: float | None = None,
        input_format: str | None = None,
        options: Mapping[str, str] | None = None,
        report: Callable[[InputError], None] = _log,
        patience_s: tuple[float, float] = (10.0, 600.0),
    ) -> None:
        self.source, self._folder_fps, self._format = source, fps, input_format
        self._options = {str(key): str(value) for key, value in (options or {}).items()}
        self._report, self._patience_s = report, patience_s
        self.live = is_live(source, input_format)
        self._is_folder = not self.live and Path(source).is_dir()
        self._is_network = re.match(r"(?!file:)\w+://", str(source)) is not None

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        # An absolute path, so that a colon in a file's name is not taken for a protocol.
        name = str(self.source if self.live else Path(self.source).resolve(strict=True))
        # With this, FFmpeg itself takes up a file over HTTP where it broke off.
        options = ({"reconnect": "1", "reconnect_delay_max": "8"} if name.startswith("http") else {}) | self._options
        timeout = (_OPEN_TIMEOUT_S, _READ_TIMEOUT_S if self._is_network else _OPEN_TIMEOUT_S)
        try:
            container = av.open(name, format=self._format, options=options, timeout=timeout)
        except (av.FFmpegError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            hint = "" if self.live else "; it may be truncated"
            raise InputError(f"cannot be opened as video{hint} ({cause})", self.source, "frame 0") from None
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
        """The nominal rate, or the typical one where that is far lower."""
        if self._is_folder:
            if self._folder_fps is None:
                raise InputError("a folder of frames needs a frame rate (--fps)", self.source)
            return self._folder_fps
        with self._open() as (container, stream):
            nominal = _nominal_rate(stream)
            count = _STAMPS_FOR_THE_RATE if not self.live else 30 * (nominal > _FASTEST_CAMERA)
            return true_rate(
                nominal, [stamp for stamp in islice(_stamps(container, stream), count) if stamp is not None]
            )

    @cached_property
    def times(self) -> np.ndarray:
        """When each frame is shown. It reads packets without decoding."""
        if self._is_folder:
            return np.arange(len(self._pictures)) / self.fps
        clock = Clock(self.fps)
        with self._open() as (container, stream):
            stamps = list(_stamps(container, stream))
            known = sorted(stamp for stamp in stamps if stamp is not None)
            times = [clock.time(stamp) for stamp in (known if len(known) == len(stamps) else [None] * len(stamps))]
            self._check_whole(clock, _declared_s(container, stream))
            return np.array(times)

    def count(self, fps: float) -> int:
        """How many frames `sampled(fps)` gives."""
        return int((self.times[-1] + SLACK_S) * fps) + 1

    def first_ticks(self, fps: float) -> np.ndarray:
        """For each frame, the first tick of `fps` at which it or a later one is showing; and last, the count."""
        return np.append(np.ceil((self.times - SLACK_S) * fps).clip(0), self.count(fps)).astype(int)

    def _check_whole(self, clock: Clock, declared_s: float) -> None:
        if not clock.frames or clock.latest + max(0.5, 4 / clock.rate) < declared_s:
            cause = f"is truncated: it ends at {clock.latest:.2f} s of {declared_s:.2f}"
            raise InputError(cause, self.source, f"frame {clock.frames}")
        if clock.latest * clock.rate > MAX_FRAMES:
            raise InputError(f"runs past the limit of {MAX_FRAMES:,} frames", self.source)

    def __iter__(self) -> Iterator[Frame]:
        if self._is_folder:
            return (Frame(n, n / self.fps, partial(_read_picture, path)) for n, path in enumerate(self._pictures))
        return (frame for _, frame in self._arriving() if frame) if self.live else self._stored()

    def sampled(self, fps: float) -> Iterator[Frame | None]:
        """For each tick of `fps`, the frame that is showing. At a constant `fps` that is every frame.

        Only a live source gives None, where it has had no picture for longer than a gap that is bridged.
        """
        if not self.live:
            return self.showing(fps)
        return sample(_with_long_gaps(self._arriving(), longest_bridged_gap(fps) / fps), fps, SLACK_S)

    def showing(self, fps: float) -> Iterator[Frame]:
        """As `sampled`, but the latest picture stays however long it takes the next to come."""
        return sample(((frame.time_s, frame) for frame in self), fps, SLACK_S)

    def _stored(self) -> Iterator[Frame]:
        clock, scaler = Clock(self.fps), VideoReformatter()
        with self._open() as (container, stream):
            stream.codec_context.thread_type = "AUTO"
            decoder = _Decoder(container, stream)
            try:
                for packet in container.demux(stream):
                    pictures = decoder.decode(packet)
                    if packet.is_corrupt or any(picture.is_corrupt for _, picture in pictures):
                        raise InputError("is truncated or damaged", self.source, f"frame {clock.frames}")
                    for stamp, picture in pictures:
                        yield Frame(clock.frames, clock.time(stamp), partial(_to_rgb, scaler, picture))
            except av.FFmpegError as error:
                cause = f"is truncated or damaged ({error.strerror})"
                raise InputError(cause, self.source, f"frame {clock.frames}") from None
            self._check_whole(clock, _declared_s(container, stream))

    def _arriving(self) -> Iterator[Timed]:
        """Each frame with its time. While a broken connection is being mended, the time alone."""
        clock = LiveClock()
        closed, is_endless = yield from self._connection(clock)
        while is_endless and clock.frames:
            fault = "has closed" if closed else "has broken off"
            self._report(InputError(f"{fault}; reconnecting", self.source, f"frame {clock.frames}"))
            clock.lose_connection()
            frames, deadline = clock.frames, time.monotonic() + self._patience_s[not closed]
            while clock.frames == frames and time.monotonic() < deadline:
                time.sleep(_RETRY_S)
                if not closed:  # one that has closed may simply be over, and then has no more ticks
                    yield clock.now, None
                with suppress(InputError):
                    ending = yield from self._connection(clock)
            if clock.frames == frames:
                break
            closed, is_endless = ending
        if not closed or not clock.frames:
            cause = "has broken off, and cannot be taken up again" if clock.frames else "has given no picture"
            raise InputError(cause, self.source, f"frame {clock.frames}")

    def _connection(self, clock: LiveClock) -> Generator[Timed, None, tuple[bool, bool]]:
        """Frames until it ends. Returns whether it closed rather than broke, and whether it may go on."""
        with self._open() as (container, stream):
            is_endless = self._is_network and not container.duration and (container.size or 0) <= 0
            stream.codec_context.thread_type = "SLICE"  # frame threads would hold frames back
            clock.rate = min(_nominal_rate(stream), _FASTEST_CAMERA)
            decoder, scaler, unreadable = _Decoder(container, stream), VideoReformatter(), 0
            while unreadable < _UNREADABLE_IN_A_ROW:
                try:
                    for packet in container.demux(stream):
                        unreadable = 0
                        for stamp, picture in self._decode_or_skip(decoder, packet, clock):
                            number, time_s = clock.frames, clock.time(stamp)
                            if time_s is not None:
                                yield time_s, Frame(number, time_s, partial(_to_rgb, scaler, picture))
                except av.InvalidDataError:
                    unreadable += 1
                except av.FFmpegError:
                    break
                else:
                    return True, is_endless
            return False, is_endless

    def _decode_or_skip(self, decoder: "_Decoder", packet: Any, clock: LiveClock) -> list[Stamped]:
        try:
            return decoder.decode(packet)
        except av.FFmpegError as error:
            clock.lose_picture()
            self._report(
                InputError(f"a picture cannot be decoded ({error.strerror})", self.source, f"frame {clock.frames}")
            )
            return []


def _with_long_gaps(timed: Iterable[Timed], bridged_s: float) -> Iterator[Timed]:
    """A picture stays for `bridged_s`, and then None does."""
    shown: Frame | None = None
    for time_s, frame in timed:
        if shown and time_s - shown.time_s > bridged_s:
            yield shown.time_s + bridged_s + 2 * SLACK_S, None
            shown = None
        shown = frame or shown
        yield time_s, shown


def _nominal_rate(stream: Any) -> float:
    return float(stream.guessed_rate or stream.average_rate or 25)


def _is_avi(container: Any) -> bool:
    """AVI has no presentation times, and with B-frames those that FFmpeg makes up are wrong.

    Each packet has a slot, though, and a dropped frame leaves its slot empty: the n-th picture shows in the n-th.
    """
    return bool(container.format.name == "avi")


def _stamps(container: Any, stream: Any) -> Iterator[float | None]:
    """Of the packets, as far as they can be read. A check of the length names the place where they cannot."""
    is_avi = _is_avi(container)
    with suppress(av.FFmpegError):
        for packet in container.demux(stream):
            if packet.size and not packet.is_discard:
                stamp = packet.dts if is_avi else packet.pts
                yield None if stamp is None else float(stamp * stream.time_base)


def _declared_s(container: Any, stream: Any) -> float:
    if _is_avi(container):
        return float(stream.frames * stream.time_base)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    # Matroska keeps the time of a stream's end in a tag.
    return parse_seconds(stream.metadata.get("DURATION", "0")) - float((stream.start_time or 0) * stream.time_base)


class _Decoder:
    """Packets in, pictures with their stamps out."""

    def __init__(self, container: Any, stream: Any) -> None:
        self._is_avi, self._time_base = _is_avi(container), stream.time_base
        self._slots = deque[float]()

    def decode(self, packet: Any) -> list[Stamped]:
        pictures = packet.decode()
        if not self._is_avi:
            return [(picture.time, picture) for picture in pictures]
        if packet.size and packet.dts is not None:
            self._slots.append(float(packet.dts * self._time_base))
        return [(self._slots.popleft() if self._slots else None, picture) for picture in pictures]
