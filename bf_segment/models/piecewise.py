"""Running any part in pieces, from what the contract says of it. Streams run this code, and ONNX is traced from it.

Every piece gives as many rows as it takes, `lag` steps older. Rows from before the recording's start or after
its end flow through like any others, and each part leaves them out of what it computes.
"""

from typing import Any, Literal, NamedTuple

import torch
from torch import Tensor

from bf_segment.errors import InputError
from bf_segment.models.parts import has_shortcut

State = dict[str, Any]  # not a `type` statement, whose aliases cannot be called


class Call(NamedTuple):
    """`rows` more steps from number `tick` on, of a recording of `end` steps.

    These are Python numbers in a stream, and tensors while tracing. All parts take them from here, so that ONNX
    Runtime sees which of their index computations are the same.
    """

    tick: Any
    rows: Any
    end: Any


class Patch(NamedTuple):
    """While tracing: new rows for some slots of a long array of state, which would be slow to copy whole."""

    slots: Tensor
    rows: Tensor


class Place(NamedTuple):
    """Where a part stands in a model."""

    use: Literal["live", "bulk", "traced", "check"]  # "check" only asks whether it could run live
    name: str = "model"  # for its entries in the state
    late: int = 0  # steps by which its input trails the model's
    extra: int = 0  # steps by which its input outlasts the recording

    def within(self, name: object, later: int = 0, longer: int = 0) -> "Place":
        return Place(self.use, f"{self.name}.{name}", self.late + later, self.extra + longer)

    def positions(self, call: Call, device: torch.device) -> Tensor:
        """The step that each of its input rows is."""
        return torch.arange(call.rows, device=device) + (call.tick - self.late)


def clamp(value: Any, low: Any, high: Any) -> Any:
    if isinstance(value, Tensor):
        return torch.minimum(torch.maximum(value, torch.as_tensor(low)), torch.as_tensor(high))
    return min(max(value, low), high)


def _rows_at(y: Tensor, first: Any, count: Any) -> Tensor:
    """`count` rows from `first` on, with the nearest one for any that lie outside."""
    if isinstance(first, int) and 0 <= first <= y.shape[1] - count:
        return y[:, first : first + count]
    return y.index_select(1, clamp(torch.arange(count, device=y.device) + first, 0, y.shape[1] - 1))


class Piecewise:
    """This base serves a part that reads only the step that it answers."""

    lag = 0
    longer = 0  # steps by which its output outlasts its input
    all_at_once = False  # it is right only if one call has the whole recording

    def __init__(self, part: Any, place: Place) -> None:
        self.part, self.place = part, place

    def start(self, x: Tensor, state: State) -> Tensor:
        """Add its entries to a new state, and give an output of the right width. `x` is one row of zeros."""
        return self.part(x)

    def advance(self, x: Tensor, call: Call, state: State) -> Tensor:
        """The (1, n, channels) output for n more rows. It replaces its entries in `state`."""
        return self.part(x)


class Windowed(Piecewise):
    """Keeps the rows that the part can still read, and runs it on those of them that the recording has."""

    def __init__(self, part: Any, place: Place) -> None:
        super().__init__(part, place)
        self.all_at_once = part.lookahead is None or part.lookback is None
        self.lookback: int = 0 if self.all_at_once else part.lookback
        self.lag = 0 if self.all_at_once else part.lookahead
        self.key, self.kept = f"{place.name}.window", self.lookback + self.lag

    def start(self, x: Tensor, state: State) -> Tensor:
        if self.kept:
            state[self.key] = x.repeat(1, self.kept, 1)
        return self.part(x)

    def advance(self, x: Tensor, call: Call, state: State) -> Tensor:
        count, rows = call.rows, x
        if self.kept:
            rows = torch.cat([state[self.key], x], 1)
            state[self.key] = rows[:, -self.kept :]
        if not (self.lag or self.place.late or self.all_at_once):  # only rows before the start must be left out
            return self.part(rows[:, clamp(self.kept - call.tick, 0, self.kept) :])[:, -count:]
        first = call.tick - self.place.late - self.kept  # the step of the oldest row
        start = clamp(-first, 0, count + self.kept - 1)
        stop = clamp(call.end + self.place.extra - first, start + 1, count + self.kept)
        return _rows_at(self.part(rows[:, start:stop]), self.lookback - start, count)


class Stateful(Piecewise):
    """Runs the part's own `step`."""

    def __init__(self, part: Any, place: Place) -> None:
        super().__init__(part, place)
        self.lag, initial = part.lookahead, part.initial_state()
        self.single = isinstance(initial, Tensor)
        self.initial = {f"{place.name}.state{i}": tensor for i, tensor in enumerate(self._flat(initial))}

    def _flat(self, memory: Any) -> Any:
        return [memory] if self.single else memory

    def start(self, x: Tensor, state: State) -> Tensor:
        state.update(self.initial)
        return self.part(x)

    def advance(self, x: Tensor, call: Call, state: State) -> Tensor:
        (tick, count, end), before = call, tuple(state[key] for key in self.initial)
        if self.lag:
            x = torch.where((self.place.positions(call, x.device) < end + self.place.extra)[:, None], x, 0.0)
        early = clamp(self.place.late - tick, 0, count - 1) if self.place.late else 0
        y, after = self.part.step(x[:, early:] if self.place.late else x, before[0] if self.single else before)
        for key, old, new in zip(self.initial, before, self._flat(after), strict=True):
            if self.place.late:  # one row is run even before the recording has reached this part
                new = torch.where(torch.as_tensor(tick + count > self.place.late), new, old)
            state[key] = new
        return _rows_at(y, -early, count) if self.place.late else y


def piecewise(part: Any, place: Place) -> Piecewise:
    """The best way to run this part in pieces."""
    if has_shortcut(part, "piecewise") and (shortcut := part.piecewise(place)) is not None:
        return shortcut
    if has_shortcut(part, "step") and part.lookahead is not None:
        return Stateful(part, place)
    if part.lookback == part.lookahead == 0:
        return Piecewise(part, place)
    if place.use in ("live", "check") and part.lookback is None:
        cause = "has no limit to its lookback, so it needs `initial_state` and `step` to stream"
        raise InputError(f"{getattr(part, 'title', type(part).__name__)} {cause}")
    return Windowed(part, place)
