"""The stream: frames in, final labels out."""

import copy
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import StrPath, atomic_path
from bf_segment.online.delay import Delay
from bf_segment.online.steps import Step
from bf_segment.signals.model import finite_float32
from bf_segment.timeline.model import Timeline, Track, rates_differ

STATE_VERSION = 1


@dataclass(frozen=True)
class Outputs:
    """How a readout's rows, all probabilities and then all labels, become a timeline."""

    tracks: dict[str, tuple[str, ...]]
    fps: float | None
    joint: bool

    @property
    def width(self) -> int:
        return sum(map(len, self.tracks.values())) + len(self.tracks)

    def timeline(self, rows: np.ndarray, first_frame: int = 0) -> Timeline:
        tracks, start = {}, 0
        for index, (name, classes) in enumerate(self.tracks.items(), -len(self.tracks)):
            probabilities = rows[:, start : (start := start + len(classes))]
            tracks[name] = Track(classes, rows[:, index].astype(np.int64), probabilities, self.joint)
        return Timeline(tracks, self.fps, first_frame)


class Stream:
    """One recording going through a model. Make it with `model.stream()`.

    After `n` frames it has returned exactly `max(0, n - wait_frames)`. That is `delay_frames`, less any
    look-ahead that stored features already hold.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        delay: Delay,
        width: int,
        outputs: Outputs,
        model_id: str = "",
        encode: Callable[[Sequence[np.ndarray]], np.ndarray] | None = None,
    ) -> None:
        self.delay_frames, self.wait_frames, self.fps = delay.frames, delay.wait_frames or 0, outputs.fps
        self._steps, self._stride, self._width = steps, delay.stride, width
        self._outputs, self._model_id, self._encode = outputs, model_id, encode
        # Frames received, frames returned, whether it has ended; and the rows not yet returned in full.
        self._own: dict[str, np.ndarray] = {
            "counts": np.zeros(3, np.int64),
            "rows": np.empty((0, outputs.width), np.float32),
        }
        self._states = [self._own, *(step.state for step in steps)]
        self._initial = copy.deepcopy(self._states)

    def push(self, frames: Any, fps: float | None = None) -> Timeline:
        """Take (n, width) features, or (n, H, W, 3) RGB for a video model, and return what is now final.

        Give `fps` to have it checked. Frames that are refused leave the stream as it was.
        """
        received, _, ended = self._own["counts"].tolist()
        if ended:
            raise InputError("this stream has been flushed; call reset() to begin another recording")
        if rates_differ(fps, self.fps):
            raise InputError(f"the frames come at {fps:g} fps, but the model was trained at {self.fps:g}")
        try:
            frames = np.asarray(frames.detach().cpu() if hasattr(frames, "detach") else frames)
        except ValueError:
            raise InputError("the frames differ in size", place=f"from frame {received}") from None
        read = slice(-received % self._stride, None, self._stride)
        if self._encode and frames.ndim in (3, 4):
            frames = frames[None] if frames.ndim == 3 else frames
            return self._advance(self._encode(list(frames[read])), len(frames), last=False)
        if frames.ndim == 1:  # one frame, or none
            frames = frames[None] if frames.size else frames.reshape(0, self._width)
        if frames.ndim != 2 or frames.shape[1] != self._width:
            raise InputError(f"expected shape (frames, {self._width}), not {frames.shape}", place=f"frame {received}")
        return self._advance(finite_float32(frames, None, received)[read], len(frames), last=False)

    def flush(self) -> Timeline:
        """End the recording and return the frames that were still waiting."""
        if self._own["counts"][2]:
            return self._outputs.timeline(self._own["rows"][:0], int(self._own["counts"][1]))
        return self._advance(np.empty((0, self._width), np.float32), 0, last=True)

    def _advance(self, rows: np.ndarray, frames: int, last: bool) -> Timeline:
        received, returned, _ = self._own["counts"].tolist()
        received, stride, held = received + frames, self._stride, self._own["rows"]
        if len(rows) or last:
            for step in self._steps:
                rows = step.push(rows, last)
            held = np.concatenate([held, rows]) if len(held) else rows
        first_step = returned // stride
        final = max(returned, min(received if last else received - self.wait_frames, (first_step + len(held)) * stride))
        self._own["counts"][:] = received, final, last
        self._own["rows"] = held[final // stride - first_step :].copy()
        return self._outputs.timeline(held[np.arange(returned, final) // stride - first_step], returned)

    def reset(self) -> None:
        """Forget the recording, and begin another."""
        for state, initial in zip(self._states, self._initial, strict=True):
            state.update({key: value.copy() for key, value in initial.items()})

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of the state, as arrays."""
        arrays = {f"{i}.{key}": value.copy() for i, state in enumerate(self._states) for key, value in state.items()}
        return arrays | {"format_version": np.array(STATE_VERSION), "model": np.array(self._model_id)}

    def load_state_dict(self, saved: Mapping[str, np.ndarray]) -> None:
        """Carry on from a state of any stream of the same model."""
        if saved.get("format_version") != STATE_VERSION or saved.get("model") != self._model_id:
            raise InputError("this is not the state of a stream of this model")
        restored = [{key: np.array(saved.get(f"{i}.{key}")) for key in state} for i, state in enumerate(self._initial)]
        for state, initial in zip(restored, self._initial, strict=True):
            for key, value in state.items():  # compiled code trusts these shapes
                grows = int(initial[key].ndim == 2 and not len(initial[key]))
                if value.dtype != initial[key].dtype or value.shape[grows:] != initial[key].shape[grows:]:
                    raise InputError(f"the stream's state is damaged: '{key}' has the wrong shape or type")
        for state, values in zip(self._states, restored, strict=True):
            state.update(values)

    def save(self, path: StrPath) -> None:
        """Write the state to a file, whole or not at all."""
        with atomic_path(path) as partial, partial.open("wb") as file:
            np.savez(file, allow_pickle=False, **self.state_dict())

    def load(self, path: StrPath) -> None:
        """Carry on from a file that `save` wrote."""
        try:
            with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as saved:
                self.load_state_dict(dict(saved))
        except (ValueError, zipfile.BadZipFile, EOFError) as error:
            raise InputError(getattr(error, "cause", "is not a whole stream state"), path) from None
