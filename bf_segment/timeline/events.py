"""Segments told as they open and close."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from bf_segment.timeline.model import Timeline, Track, mean_confidence, runs
from bf_segment.timeline.write import seconds

type Event = dict[str, Any]


@dataclass(slots=True)
class _Running:
    """What is under way in one track."""

    actions: list[str] = field(default_factory=list)
    starts: dict[str, int] = field(default_factory=dict)
    confidence_sums: dict[str, float] = field(default_factory=dict)


class SegmentEvents:
    """Turns a stream's results, pushed in order, into an event whenever a segment opens or closes.

    An event has `event`, `track`, `label`, `start_frame` and `start_s`, and on closing `end_frame` and `end_s`.
    A model's results also give it a `confidence`: on opening that of the first frame, and on closing the segment's
    mean, as in files. Where there is no data, everything closes and nothing opens.

    >>> import numpy as np
    >>> events = SegmentEvents().push(Timeline({"hand": Track(("cut", "tie"), np.array([0, 0, 1]))}))
    >>> [(event["event"], event["label"], event["start_frame"]) for event in events]
    [('open', 'cut', 0), ('close', 'cut', 0), ('open', 'tie', 2)]
    """

    def __init__(self) -> None:
        self._tracks: dict[str, _Running] = {}

    def push(self, piece: Timeline, last: bool = False) -> list[Event]:
        """The events within the next piece, in order of time. With `last`, whatever is still open closes."""
        events: list[Event] = []
        for name, track in piece.tracks.items():
            running = self._tracks.get(name) or self._tracks.setdefault(name, _Running())
            for start, end, label in _runs(track):
                actions = track.actions(label)
                if actions != running.actions:
                    events += self._change(piece, name, start, actions)
                for action, total in zip(actions, track.confidence_sums(start, end), strict=True):
                    running.confidence_sums[action] += total
            if last:
                events += self._change(piece, name, len(piece), [])
        return sorted(events, key=lambda event: event.get("end_frame", event["start_frame"])) if events else events

    def _change(self, piece: Timeline, name: str, at: int, actions: list[str]) -> Iterator[Event]:
        running, frame = self._tracks[name], piece.first_frame + at

        def event(kind: str, label: str, start: int, confidence: float | None, **end: Any) -> Event:
            told = {"event": kind, "track": name, "label": label, "start_frame": start}
            rated = {} if confidence is None else {"confidence": confidence}
            return {**told, "start_s": seconds(start, piece.fps), **end, **rated}

        for label in [label for label in running.starts if label not in actions]:
            start = running.starts.pop(label)
            confidence = mean_confidence(running.confidence_sums.pop(label), frame - start)
            yield event("close", label, start, confidence, end_frame=frame, end_s=seconds(frame, piece.fps))
        firsts = piece.tracks[name].confidence_sums(at, at + 1) if actions else []
        for label, first in zip(actions, firsts, strict=True):
            if label not in running.starts:
                running.starts[label], running.confidence_sums[label] = frame, 0.0
                yield event("open", label, frame, mean_confidence(first, 1))
        running.actions = actions


def _runs(track: Track) -> list[tuple[int, int, int]]:
    """A live stream's pieces are mostly one frame, for which `runs` is slow."""
    if len(track.labels) == 1:
        return [(0, 1, int(track.labels[0]))]
    return list(zip(*(part.tolist() for part in runs(track.labels)), strict=True))
