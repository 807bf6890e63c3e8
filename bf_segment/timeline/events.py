"""Segments told as they open and close."""

from collections.abc import Iterator
from typing import Any

from bf_segment.timeline.model import Timeline, runs
from bf_segment.timeline.write import seconds


class SegmentEvents:
    """Feed it a stream's results in order.

    >>> import numpy as np
    >>> from bf_segment.timeline import Track
    >>> events = SegmentEvents().push(Timeline({"hand": Track(("cut", "tie"), np.array([0, 0, 1]))}))
    >>> [(event["event"], event["label"], event["start_frame"]) for event in events]
    [('open', 'cut', 0), ('close', 'cut', 0), ('open', 'tie', 2)]
    """

    def __init__(self) -> None:
        self._open: dict[str, dict[str, int]] = {}

    def push(self, piece: Timeline, last: bool = False) -> list[dict[str, Any]]:
        events: list[dict[str, Any]] = []
        for name, track in piece.tracks.items():
            starts, _, labels = runs(track.labels)
            changes = [
                (start, track.actions(label)) for start, label in zip(starts.tolist(), labels.tolist(), strict=True)
            ]
            for start, actions in changes + [(len(piece), [])] * last:
                events += self._change(name, piece.first_frame + start, actions, piece.fps)
        return sorted(events, key=lambda event: event.get("end_frame", event["start_frame"]))

    def _change(self, track: str, frame: int, actions: list[str], fps: float | None) -> Iterator[dict[str, Any]]:
        def event(kind: str, label: str, start: int) -> dict[str, Any]:
            return {"event": kind, "track": track, "label": label, "start_frame": start, "start_s": seconds(start, fps)}

        running = self._open.setdefault(track, {})
        for label in [label for label in running if label not in actions]:
            yield event("close", label, running.pop(label)) | {"end_frame": frame, "end_s": seconds(frame, fps)}
        for label in actions:
            if label not in running:
                running[label] = frame
                yield event("open", label, frame)
