"""One recording: its sources and its labels, brought to one clock and one length."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from bf_segment.errors import InputError
from bf_segment.layouts import alignment
from bf_segment.layouts.feed import EMPTY, PARTLY_MISSING, WHOLE, Contents, Feed, FileValues
from bf_segment.layouts.joined import JoinedValues, joined_pieces
from bf_segment.layouts.spec import DataSpec
from bf_segment.signals import Signals
from bf_segment.signals.joining import line_up
from bf_segment.signals.missing import longest_bridged_gap
from bf_segment.signals.model import Start
from bf_segment.signals.sources import Source
from bf_segment.timeline.annotation import Annotation
from bf_segment.timeline.model import MAX_FRAMES, UNLABELLED, Timeline, runs, tolerance_frames

type Read = FileValues | JoinedValues
_LOG_OVERRUN = 100  # a log that lasts so many times as long as its labels is in another unit


@dataclass(frozen=True)
class Example:
    name: str
    participant: str
    source: Path  # the first of `sources`
    timeline: Timeline
    digest: str  # of the sources' content
    surplus: int  # how many more frames the sources have than a complete annotation
    read: Read | None  # None while a video has no features
    sources: Mapping[str, Path] = field(default_factory=dict)  # the file of each source that it has
    heads: Mapping[str, Signals] = field(default_factory=dict)  # how each table or array was read
    missing_frames: int = 0  # those that lack a value or more
    no_data_frames: int = 0  # those in a long stretch without any value, which are unlabelled

    def features(self) -> np.ndarray:
        """(T, width) float32, with NaN for what is missing. It is shared with the cache: do not write to it."""
        if self.read is None:
            video = self.sources.get("video", self.source)
            raise InputError("is video; `bf-segment extract` or `train` makes features from it", video)
        return self.read()[: len(self.timeline)]

    def sampled_features(self, every: int) -> np.ndarray:
        """Every so many frames, copied so that they do not keep a long recording in memory."""
        return self.features()[::every].copy()


class Recording:
    """Opens a recording's sources, and puts `annotation` on their clock."""

    def __init__(
        self, name: str, annotation: Annotation, feeds: Sequence[Feed], spec: DataSpec, fps: float | None
    ) -> None:
        self.name, self.all_feeds, self.spec, self.fps = name, feeds, spec, fps
        self.feeds = {feed.name: feed for feed in feeds if name in feed.files}
        self.path = next(iter(self.feeds.values())).files[name]
        heads = {source: feed.head(name, feed.expected.fps) for source, feed in self.feeds.items()}
        self.logs = {source: head for source, head in heads.items() if head and head.events}
        start, leads_s = line_up([head.start if head else Start() for head in heads.values()])
        self.leads = {source: round(lead * self._rate(source)) for source, lead in zip(heads, leads_s, strict=True)}
        self.contents: dict[str, Contents] = {}
        self.reads: dict[str, FileValues | None] = {}
        for source in filter(lambda source: source not in self.logs, self.feeds):
            self.contents[source], self.reads[source] = self.feeds[source].load(name)
        self._check_overlap()
        self.annotation = self._on_clock(annotation, start)

    def _rate(self, source: str) -> float:
        return self.feeds[source].expected.fps or self.fps or 1

    def _end(self, source: str, frames: int) -> int:
        """Where a source with so many frames of its own ends, in the recording's frames."""
        return math.ceil((self.leads[source] + frames - 1e-6) * (self.fps or 1) / self._rate(source))

    @property
    def frames(self) -> int:
        return max((self._end(source, contents.frames) for source, contents in self.contents.items()), default=0)

    def _check_overlap(self) -> None:
        first_end = min(
            (self._end(source, found.frames) for source, found in self.contents.items()), default=MAX_FRAMES
        )
        for source, feed in self.feeds.items():
            if self.leads[source] and self._end(source, 0) >= first_end:
                cause = "starts after another source has ended; check that both have the same clock and time zone"
                raise InputError(cause, feed.files[self.name])

    def _on_clock(self, annotation: Annotation, start: Start) -> Annotation:
        origin = self.spec.label_origin
        if annotation.in_seconds and self.fps:
            return alignment.in_seconds_from_start(annotation, start, self.frames / self.fps, self.fps, origin)
        if annotation.in_seconds or annotation.fps or not self.contents:
            return annotation
        sources = [
            alignment.Counted(source, contents, self.feeds[source].expected.fps, self.leads[source])
            for source, contents in self.contents.items()
        ]
        labelling = [source for source in sources if self.feeds[source.name].files[self.name] == annotation.path]
        return alignment.in_frames_from_start(annotation, labelling or sources, origin, bool(labelling))

    def _load_logs(self) -> None:
        """A log has no end of its own. It lasts as long as the other sources, or else as the labels."""
        annotation, frames = self.annotation, self.frames or self.annotation.recording_length(self.fps)
        runs_on = annotation.idle_gaps or any(interval.end == math.inf for interval in annotation.intervals)
        for source, head in self.logs.items():
            last_event = self._end(source, head.length or 0)
            if last_event > _LOG_OVERRUN * frames > 0 and head.start.dated_s is None and not self.spec.time_unit:
                cause = f"its events last {last_event // frames} times as long as its labels; give --time-unit"
                raise InputError(cause, self.feeds[source].files[self.name])
            if runs_on and not self.contents and annotation.duration is None:
                frames = max(frames, last_event)
            steps = math.ceil(frames * self._rate(source) / (self.fps or 1) - 1e-6) - self.leads[source]
            self.contents[source], self.reads[source] = self.feeds[source].load(self.name, max(1, steps))

    def _surplus(self) -> int:
        """Frames beyond complete labels, or too few for any. A short source without a clock has a wrong rate."""
        labelled = self.annotation.length(self.fps)
        tolerance = tolerance_frames(self.spec.tolerance_s, self.fps, labelled)
        surplus = self.frames - labelled if self.annotation.complete else min(0, self.frames - labelled)
        remedy = f"more than {tolerance} apart; check the frame rate, or raise --tolerance-s"
        if abs(surplus) > tolerance:
            raise InputError(
                f"has {self.frames} frames but {self.annotation.path.name} labels {labelled}, {remedy}", self.path
            )
        for source, contents in self.contents.items():
            frames = self._end(source, contents.frames)
            if self.frames - frames > 2 * tolerance + self._end(source, 1) and not (
                contents.head and contents.head.clock
            ):
                cause = f"lasts {frames} frames but another source {self.frames}, {remedy}"
                raise InputError(cause, self.feeds[source].files[self.name])
        return surplus

    def _gaps(self) -> np.ndarray:
        """WHOLE, PARTLY_MISSING or EMPTY for each frame."""
        if len(self.all_feeds) == 1:
            (contents,) = self.contents.values()
            return np.empty(0, np.uint8) if contents.gaps is None else contents.gaps

        def gaps_of(contents: Contents) -> np.ndarray:
            return (np.zeros(contents.frames) if contents.gaps is None else contents.gaps).astype(np.float32)[:, None]

        sources = [Source(feed.name, 1, fps=feed.expected.fps) for feed in self.all_feeds]
        by_source = {source: gaps_of(contents) for source, contents in self.contents.items()}
        gaps = np.nan_to_num(np.concatenate(list(joined_pieces(sources, self.fps, by_source, self.leads))), nan=EMPTY)
        return np.where(gaps.min(1) == EMPTY, EMPTY, np.minimum(gaps.max(1), PARTLY_MISSING))

    def _read(self) -> Read | None:
        reads = {source: read for source, read in self.reads.items() if read}
        if any(feed.needs_features for feed in self.all_feeds):
            return None
        if len(self.all_feeds) == 1:
            return next(iter(reads.values()))
        sources = tuple(feed.source(None) for feed in self.all_feeds)
        return JoinedValues(sources, self.fps, tuple(reads.items()), tuple(self.leads.items()))

    def example(self, participant: str, tracks: list[str]) -> Example:
        self._load_logs()
        surplus, spec = self._surplus(), self.spec
        frames = self.frames - max(0, surplus)
        timeline = self.annotation.timeline(self.fps, frames, spec.gap, bool(spec.concurrent), tracks)
        gaps, no_data = self._gaps()[:frames], 0
        starts, ends, kinds = runs(gaps)
        is_long = (kinds == EMPTY) & (ends - starts > longest_bridged_gap(self.fps))
        for start, end in zip(starts[is_long].tolist(), ends[is_long].tolist(), strict=True):
            no_data += end - start
            for track in timeline.tracks.values():
                track.labels[start:end] = UNLABELLED
        return Example(
            self.name,
            participant,
            self.path,
            timeline,
            "+".join(self.contents[source].digest for source in self.feeds),
            surplus,
            self._read(),
            {source: feed.files[self.name] for source, feed in self.feeds.items()},
            {source: contents.head for source, contents in self.contents.items() if contents.head},
            int((gaps != WHOLE).sum()),
            no_data,
        )
