"""A network of dilated layers as a part, and the two ways to run its tap plan on ring buffers."""

from itertools import accumulate
from threading import Lock
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor, nn

from bf_segment.models.piecewise import Call, Patch, Piecewise, Place, State
from bf_segment.tcn.graphs import Graphs
from bf_segment.tcn.live_network import compile_program, folded_stages, run_program
from bf_segment.tcn.network import Network
from bf_segment.tcn.packing import Packing
from bf_segment.tcn.precision import arithmetic_settings

# Kept outside the networks, which must stay fit to copy. Graphs reuse their buffers, hence the lock.
_graphs: WeakKeyDictionary[nn.Module, dict[object, Graphs]] = WeakKeyDictionary()
_ONE_AT_A_TIME = Lock()


class Taps:
    """The last stage of a `Network`, on (batch, steps, channels)."""

    def __init__(self, network: Network) -> None:
        self.network, self.lookback, self.lookahead = network, network.plan.past_window, network.plan.future_window

    def __call__(self, x: Tensor) -> Tensor:
        if torch.jit.is_tracing():  # the back ends cannot be traced, so the whole window is one call of a new stream
            pieces, state = _Traced(self, Place("traced")), State()
            pieces.start(x, state)
            call = Call(0, x.shape[1] + pieces.lag, x.shape[1])
            return pieces.advance(nn.functional.pad(x, (0, 0, 0, pieces.lag)), call, state)[:, pieces.lag :]
        batch, steps, _ = x.shape
        rows, packing = x.flatten(0, 1), Packing([steps] * batch, x.device)
        replays = x.is_cuda and not torch.is_grad_enabled() and self.network.active_backend() == "triton"
        return (self._replayed if replays else self._last_stage)(rows, packing).unflatten(0, (batch, steps))

    def _last_stage(self, rows: Tensor, packing: Packing) -> Tensor:
        return self.network(rows, packing)[-1]

    def _replayed(self, rows: Tensor, packing: Packing) -> Tensor:
        # A graph bakes in where the weights lie, which precision runs, and whether there is dropout. Buffers that
        # were made in inference mode cannot be written to outside it.
        place = next(self.network.parameters()).data_ptr()
        key = place, arithmetic_settings(), self.network.training, torch.is_inference_mode_enabled()
        with _ONE_AT_A_TIME:
            graphs = _graphs.setdefault(self.network, {}).setdefault(key, Graphs())
            return graphs.run(self._last_stage, packing, rows)[: len(rows)]

    def piecewise(self, place: Place) -> Piecewise | None:
        """In bulk, plain windows are fastest."""
        way = {"live": _Compiled, "traced": _Traced}.get(place.use)
        return way(self, place) if way else None


class _OnRings(Piecewise):
    """Each layer keeps its input in a ring. Both ways lay them out alike, so that a saved stream serves either."""

    def __init__(self, taps: Taps, place: Place) -> None:
        super().__init__(taps, place)
        self.lag, self.key = taps.lookahead, f"{place.name}.rings"
        self.stages = list(folded_stages(taps.network))
        self.layers = [layer for stage in self.stages for layer in stage.layers]

    def start(self, x: Tensor, state: State) -> Tensor:
        network = self.part.network
        state[self.key] = torch.zeros(sum(layer.ring_rows for layer in self.layers), network.channels)
        return x.new_zeros(1, 1, sum(network.class_counts))


class _Compiled(_OnRings):
    def __init__(self, taps: Taps, place: Place) -> None:
        super().__init__(taps, place)
        self.program = compile_program(taps.network)

    def advance(self, x: Tensor, call: Call, state: State) -> Tensor:
        rows, rings = np.ascontiguousarray(x.numpy()[0]), state[self.key].numpy()
        scores = run_program(self.program, rows, call.tick, self.place.late, call.end + self.place.extra, rings)
        return torch.from_numpy(scores[None])


class _Split(torch.autograd.Function):
    """`split` by sizes that are known only at run time, as one operation. PyTorch would export several for each."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, sizes: Tensor, count: int) -> tuple[Tensor, ...]:
        return tuple(part.clone() for part in x.split(sizes.tolist()))

    @staticmethod
    def symbolic(graph: Any, x: Any, sizes: Any, count: int) -> Any:
        return graph.op("Split", x, sizes, axis_i=0, outputs=count)


class _Traced(_OnRings):
    """One gather reads all that the layers need of their rings, and the runtime writes their new rows back.

    A frame's time goes on the number of operations more than on their arithmetic, so indices are worked out for
    all layers at once.
    """

    def __init__(self, taps: Taps, place: Place) -> None:
        super().__init__(taps, place)
        sizes = [layer.ring_rows for layer in self.layers]
        self.sizes, self.bases = torch.tensor(sizes), torch.tensor([0, *accumulate(sizes[:-1])])
        self.behind = torch.tensor([place.late + layer.behind for layer in self.layers])
        self.reads_outside = bool(self.lag or place.late)  # rows before the recording's start or after its end
        # How much older than a layer's newest row each tap is; and its residual, unless that is the newest.
        self.ages = [[layer.offsets[-1] - offset for offset in layer.offsets] for layer in self.layers]
        for layer, ages in zip(self.layers, self.ages, strict=True):
            ages += [layer.offsets[-1]] * bool(layer.offsets[-1])

    def _lookups(self, call: Call, rings: Tensor) -> list[tuple[Tensor, Tensor]]:
        """For each layer, rows from its ring; and (rows, taps) places among its new rows, those and a row of zeros."""
        taps = [len(ages) for ages in self.ages]
        layer_of = torch.tensor([index for index, size in enumerate(taps) for _ in range(size)])
        ages = torch.tensor([age for layer in self.ages for age in layer])
        rank = torch.tensor([place for size in taps for place in range(size)])
        rows = torch.arange(call.rows)[:, None]
        wanted = rows - ages  # (rows, all taps), from the first new row
        slots = (wanted + call.tick) % self.sizes[layer_of] + self.bases[layer_of]
        stored = _Split.apply(rings[slots.t().flatten()], call.rows * torch.tensor(taps), len(taps))
        places = torch.where(wanted < 0, call.rows * (rank + 1) + rows, wanted)
        if self.reads_outside:
            steps = wanted + call.tick - self.behind[layer_of]
            places = torch.where((steps >= 0) & (steps < call.end + self.place.extra), places, -1)
        return list(zip(stored, places.split(taps, 1), strict=True))

    def _patch(self, call: Call, arrived: list[Tensor]) -> Patch:
        ticks, new_rows = torch.arange(call.rows) + call.tick, torch.cat(arrived)
        if self.reads_outside:  # zeros before the start, as the compiled way stores them
            new_rows = new_rows * (ticks >= self.behind[:, None]).reshape(-1, 1)
        return Patch((ticks % self.sizes[:, None] + self.bases[:, None]).flatten(), new_rows)

    def advance(self, x: Tensor, call: Call, state: State) -> Tensor:
        channels, class_counts = self.part.network.channels, self.part.network.class_counts
        lookups, arrived = iter(self._lookups(call, state[self.key])), []
        zeros = [torch.zeros(1, channels)] if self.reads_outside else []
        x = x[0]
        for index, stage in enumerate(self.stages):
            if index:
                x = torch.cat([track.softmax(1) for track in x.split(class_counts, 1)], 1)
            x = _affine(x, stage.entry)
            for layer in stage.layers:
                stored, places = next(lookups)
                arrived.append(x)
                read = torch.cat([x, stored, *zeros])[places].flatten(1)
                if layer.offsets[-1]:
                    read, x = read.split([len(layer.offsets) * channels, channels], 1)
                change = _affine(read, layer.taps).relu()
                x = x + (_affine(change, layer.mix) if layer.mix else change)
            x = _affine(x, stage.exit)
        state[self.key] = self._patch(call, arrived)
        return x[None]


def _affine(x: Tensor, weights: tuple[np.ndarray, np.ndarray]) -> Tensor:
    matrix, bias = (torch.from_numpy(np.ascontiguousarray(array)) for array in weights)
    return torch.addmm(bias, x, matrix)
