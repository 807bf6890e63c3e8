"""The small steps of a pipeline. Each takes any number of rows and returns those that are now final."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from bf_segment.chain import Chain, FixedLag, hold_labels
from bf_segment.timeline.model import UNLABELLED, side_by_side


class Step(Protocol):
    state: dict[str, np.ndarray]  # all that changes; a stream copies it to save and restore itself

    def push(self, rows: np.ndarray, last: bool) -> np.ndarray: ...


@dataclass(frozen=True)
class Scaling:
    """From rows to network inputs. `apply` takes NumPy, PyTorch or an ONNX graph as `xp`."""

    differences: bool
    center: Any
    scale: Any
    squash: bool

    def apply(self, rows: Any, before: Any, xp: Any) -> Any:
        scaled = ((rows - before if self.differences else rows) - self.center) * self.scale
        return xp.asinh(scaled) if self.squash else scaled


class ScalingStep:
    def __init__(self, scaling: Scaling) -> None:
        self.scaling = scaling
        self.state = {"previous": np.empty((0, len(scaling.center)), np.float32)}

    def push(self, rows: np.ndarray, last: bool) -> np.ndarray:
        before = rows
        if self.scaling.differences and len(rows):
            previous = self.state["previous"]
            before = np.concatenate([previous if len(previous) else rows[:1], rows[:-1]])
            self.state["previous"] = rows[-1:].copy()
        return np.asarray(self.scaling.apply(rows, before, np))


class LabelDelayStep:
    """Around a network whose output `t + steps` names step `t`: the last step is repeated at the end."""

    def __init__(self, network: Step, steps: int, width: int) -> None:
        self.network, self.steps = network, steps
        self.state = network.state
        self.state |= {"latest": np.empty((0, width), np.float32), "skip": np.array(steps)}

    def push(self, rows: np.ndarray, last: bool) -> np.ndarray:
        if len(rows):
            self.state["latest"] = rows[-1:].copy()
        if last:
            rows = np.concatenate([rows, self.state["latest"].repeat(self.steps, 0)])
        scores = self.network.push(rows, last)
        skip = min(len(scores), int(self.state["skip"]))
        self.state["skip"] -= skip
        return scores[skip:]


class PieceStep:
    """Runs a whole-recording function on long pieces, with enough on each side that the cuts do not show."""

    def __init__(
        self, run: Callable[[np.ndarray], np.ndarray], past: int, future: int, width: int, outputs: int
    ) -> None:
        self.run, self.past, self.future, self.outputs = run, past, future, outputs
        self.size = max(8 * (past + future), 2**14)  # so an eighth, at most, is computed twice
        self._waiting: list[np.ndarray] = [np.empty((0, width), np.float32)]
        self._rows = self._done = 0
        self.state: dict[str, np.ndarray] = {}

    def push(self, rows: np.ndarray, last: bool) -> np.ndarray:
        self._waiting.append(rows)
        self._rows += len(rows)
        if self._rows == self._done or not (last or self._rows >= self.size):
            return np.empty((0, self.outputs), np.float32)
        piece = np.concatenate(self._waiting)
        end = len(piece) if last else len(piece) - self.future
        kept = max(0, end - self.past)
        self._waiting = [piece[kept:].copy()]
        scores = self.run(piece)[self._done : end]
        self._rows, self._done = len(piece) - kept, end - kept
        return scores


@dataclass(frozen=True)
class Smoothing:
    """A fixed-lag decoder's settings. Each track has a switching cost and a hysteresis in nats, and a fade in steps."""

    lag: int
    switch_costs: Sequence[float]
    hystereses: Sequence[float]
    fades: Sequence[float]  # infinite for a constant hysteresis


class SoftmaxReadout:
    """Logits to rows of every track's probabilities and then every track's label."""

    def __init__(self, class_counts: Sequence[int], smoothing: Smoothing | None) -> None:
        self.smoothing, self.classes = smoothing, sum(class_counts)
        self.parts = side_by_side(class_counts)
        self.state = {
            "waiting": np.empty((0, self.classes + len(self.parts)), np.float32),
            "current": np.full(len(self.parts), UNLABELLED, np.int32),
        }
        if smoothing and np.isfinite(smoothing.fades).any():
            self.state["age"] = np.zeros(len(self.parts), np.int64)
        self.decoders = (
            [
                FixedLag(Chain.switching(count, cost), smoothing.lag, True, self.state, f"track {index}")
                for index, (count, cost) in enumerate(zip(class_counts, smoothing.switch_costs, strict=True))
            ]
            if smoothing
            else []
        )

    def push(self, logits: np.ndarray, last: bool) -> np.ndarray:
        rows = np.empty((len(logits), self.classes + len(self.parts)), np.float32)
        for index, part in enumerate(self.parts):
            top = logits[:, part].max(1, keepdims=True)
            odds = np.exp(logits[:, part] - top)
            rows[:, part] = odds / odds.sum(1, keepdims=True)
            if not self.smoothing:
                rows[:, self.classes + index] = np.where(np.isnan(top[:, 0]), UNLABELLED, logits[:, part].argmax(1))
        if not self.smoothing:
            return rows
        rows = np.concatenate([self.state["waiting"], rows])
        for index, (part, decoder) in enumerate(zip(self.parts, self.decoders, strict=True)):
            marginals = decoder.push(logits[:, part], last)
            held = (self.state[key][index : index + 1] for key in ("current", "age") if key in self.state)
            labels = hold_labels(marginals, self.smoothing.hystereses[index], self.smoothing.fades[index], *held)
            rows[: len(labels), self.classes + index] = labels
        self.state["waiting"] = rows[len(labels) :].copy()
        return rows[: len(labels)]
