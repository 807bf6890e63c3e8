"""Small videos in which a tool's shape, colour and path depend on the gesture, with a segments CSV each."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from bf_segment.synthetic.suturing import gestures
from bf_segment.timeline import Timeline, Track, write_timeline
from bf_segment.timeline.model import DEFAULT_TRACK
from bf_segment.video.writer import write_video

_PARTICIPANTS, _FPS, _SIZE = 6, 10, (160, 120)
_CLASSES = ("idle", "pass needle", "pull suture", "tie", "lay knot", "cut")
_COLORS = ((150, 150, 150), (40, 90, 220), (240, 200, 40), (30, 170, 80), (250, 250, 250), (200, 30, 30))


def _frames(rng: np.random.Generator, labels: np.ndarray) -> Iterator[tuple[float, np.ndarray]]:
    skin = tuple(int(value) for value in rng.integers((170, 110, 90), (220, 150, 130)))
    for frame, label in enumerate(labels.tolist()):
        picture = Image.new("RGB", _SIZE, skin)
        draw = ImageDraw.Draw(picture)
        draw.line((20, 70, 140, 62), fill=(110, 40, 40), width=3)
        x, y = 80 + 35 * np.sin(frame * 0.1 * (1 + label)), 55 + 20 * np.cos(frame * 0.23)
        if rng.random() > 0.1:  # otherwise a hand hides the tool
            draw.regular_polygon((x, y, 24), 3 + label, rotation=7 * frame % 360, fill=_COLORS[label])
        noisy = np.asarray(picture) + rng.normal(0, 4, (*_SIZE[::-1], 1))
        yield frame / _FPS, noisy.clip(0, 255).astype(np.uint8)


def write_videos(root: Path, rng: np.random.Generator) -> None:
    for number in range(1, _PARTICIPANTS + 1):
        name, labels = f"S{number:03}_synthetic", gestures(rng, pace=0.4)
        write_video(root / "videos" / f"{name}.mp4", _frames(rng, labels), _FPS)
        write_timeline(Timeline({DEFAULT_TRACK: Track(_CLASSES, labels)}, _FPS), root / "annotations" / f"{name}.csv")
