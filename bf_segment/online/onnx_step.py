"""The streaming step as ONNX, with explicit state that starts as zeros. docs/streaming.md has the protocol."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from bf_segment.online.delay import Delay
from bf_segment.online.live_network import FoldedStage, folded_stages
from bf_segment.online.onnx_graph import Graph, Value, declare
from bf_segment.online.steps import Scaling, Smoothing
from bf_segment.online.stream import Outputs
from bf_segment.signals.model import MAX_VALUE
from bf_segment.tcn.network import Network

_OPSET, _IR_VERSION = 17, 8


def _softmax(g: Graph, logits: Any, class_counts: Sequence[int]) -> Any:
    return g.Concat(*(g.Softmax(part) for part in g.split(logits, class_counts, 1)), axis=1)


def _network(
    g: Graph, stages: list[FoldedStage], counts: Sequence[int], x: Any, history: Any, tick: Any, end: Any
) -> tuple[Any, Any]:
    """One tick, as in `live_network`, with all rings in `history`: one gather before it, one scatter after."""
    layers = [layer for stage in stages for layer in stage.layers]
    sizes = np.array([layer.offsets[-1] - layer.offsets[0] + 1 for layer in layers])
    bases = np.cumsum(sizes) - sizes
    # The last tap is the row that has just arrived. The residual is as old as the layer looks ahead.
    ages = [[layer.offsets[-1] - offset for offset in (*layer.offsets[:-1], 0)] for layer in layers]
    owner = np.repeat(np.arange(len(layers)), list(map(len, ages)))
    read = g.Gather(history, g.Mod(tick - np.concatenate(ages), sizes[owner]) + bases[owner])
    stored = iter(g.split(read, [size for own in ages for size in (len(own) - 1, 1)]))
    position = tick - np.array([layer.behind for layer in layers])
    inside = iter(g.split(g.GreaterOrEqual(position, 0) & g.Less(position, end), [1] * len(layers)))

    arrived = []
    for index, stage in enumerate(stages):
        x = g.Gemm(_softmax(g, x, counts) if index else x, *stage.entry)
        for layer in stage.layers:
            arrived.append(x := g.Where(next(inside), x, np.float32(0)))
            earlier, residual = next(stored), next(stored)
            change = g.Relu(g.Gemm(g.Reshape(g.Concat(earlier, x, axis=0), [1, -1]), *layer.taps))
            x = (residual if layer.offsets[-1] else x) + (g.Gemm(change, *layer.mix) if layer.mix else change)
        x = g.Gemm(x, *stage.exit)
    slots = g.Reshape(g.Mod(tick, sizes) + bases, [-1, 1])
    return x, g.ScatterND(history, slots, g.Concat(*arrived, axis=0))


def _shift(g: Graph, window: Any, row: Any) -> Any:
    return g.Slice(g.Concat(window, row, axis=0), [1], [2**62])


def _decode(
    g: Graph, logits: Any, old: list[Any], real: Any, first: Any, lag: int, cost: float, hysteresis: float, fade: float
) -> list[Any]:
    """One track's new state, label first. Steps outside the recording carry no evidence."""
    current, age, prior, evidences, forwards = old

    def scaled(belief: Any) -> Any:
        return belief - g.ReduceMax(belief)

    def advance(belief: Any) -> Any:
        return g.Max(belief, g.ReduceMax(belief) - float(cost))

    evidence = g.Where(real, g.Cast(logits, to=TensorProto.DOUBLE), 0.0)
    forward = scaled(prior + evidence)
    evidences, forwards, message = _shift(g, evidences, evidence), _shift(g, forwards, forward), 0.0
    for later in reversed(g.split(evidences, [1] * (lag + 1))[1:]):
        message = advance(scaled(later + message))
    marginal = g.Gather(g.Slice(forwards, [0], [1]) + message, 0)
    leader = g.ArgMax(marginal)
    margin = g.Max(0.0, g.Sub(1.0, age / float(fade))) * float(hysteresis)
    changes = g.Or(first, g.Greater(g.Gather(marginal, leader), g.Gather(marginal, current) + margin))
    return [g.Where(changes, leader, current), g.Where(changes, 0.0, age + 1.0), advance(forward), evidences, forwards]


def export_step(
    scaling: Scaling, network: Network, smoothing: Smoothing | None, delay: Delay, outputs: Outputs
) -> onnx.ModelProto:
    g, stages, counts = Graph(), list(folded_stages(network)), network.class_counts
    smoothing = smoothing or Smoothing(0, [0.0] * len(counts), [0.0] * len(counts), [np.inf] * len(counts))
    width, window, wait = len(scaling.center), smoothing.lag + 1, delay.wait_frames
    ring_rows = sum(layer.offsets[-1] - layer.offsets[0] + 1 for stage in stages for layer in stage.layers)
    stepped: dict[str, np.ndarray] = {
        "previous": np.zeros(width, np.float32),
        "latest": np.zeros(width, np.float32),
        "history": np.zeros((ring_rows, network.channels), np.float32),
        "waiting": np.zeros((window, sum(counts)), np.float32),
        "current": np.zeros(len(counts), np.int64),
        "age": np.zeros(len(counts)),
        "prior": np.zeros((1, sum(counts))),
        "evidence": np.zeros((window, sum(counts))),
        "forwards": np.zeros((window, sum(counts))),
    }
    state: dict[str, np.ndarray] = {"calls": np.zeros((), np.int64), "length": np.zeros((), np.int64), **stepped}
    old: dict[str, Any] = {name: Value(g, f"state_{name}") for name in state}
    frame, ended = Value(g, "frame"), Value(g, "ended")

    unfit = g.ReduceSum(g.Where(g.Less(g.Abs(frame), np.float32(MAX_VALUE)), 0, 1), keepdims=0)
    over = g.Or(ended, g.Greater(old["calls"], old["length"]))
    accepted = g.Or(ended, g.Equal(unfit, 0) & g.Not(over))
    length = old["length"] + g.Where(accepted & g.Not(over), 1, 0)
    tick, steps = old["calls"] / delay.stride, (length + (delay.stride - 1)) / delay.stride

    def step() -> list[Value]:
        before = g.Where(g.Equal(tick, 0), frame, old["previous"])
        x = g.Where(ended, old["latest"], scaling.apply(frame, before, g))  # the last step is repeated
        logits, history = _network(
            g, stages, counts, g.Reshape(x, [1, -1]), old["history"], tick, steps + delay.label_steps
        )
        named = tick - (delay.network_steps + delay.label_steps)
        real, first = g.GreaterOrEqual(named, 0) & g.Less(named, steps), g.LessOrEqual(named, smoothing.lag)
        parts = [g.split(old[name], [1] * len(counts)) for name in ("current", "age")]
        parts += [g.split(old[name], counts, 1) for name in ("prior", "evidence", "forwards")]
        settings = zip(smoothing.switch_costs, smoothing.hystereses, smoothing.fades, strict=True)
        decoded = [
            _decode(g, scores, held, real, first, smoothing.lag, *own)
            for scores, own, *held in zip(g.split(logits, counts, 1), settings, *parts, strict=True)
        ]
        joined = [g.Concat(*values, axis=-1) for values in zip(*decoded, strict=True)]
        return [
            g.Where(ended, old["previous"], frame),
            x,
            history,
            _shift(g, old["waiting"], _softmax(g, logits, counts)),
            *joined,
        ]

    like = list(stepped.values())
    arms = {
        "then_branch": g.branch(step, like),
        "else_branch": g.branch(lambda: [g.Identity(old[n]) for n in stepped], like),
    }
    results = g.If(accepted & g.Equal(g.Mod(old["calls"], delay.stride), 0), results=len(stepped), **arms)
    new = {
        "calls": old["calls"] + g.Where(accepted, 1, 0),
        "length": length,
        **dict(zip(stepped, results, strict=True)),
    }
    answered, flag = old["calls"] - wait, np.zeros((), bool)
    declared = [
        g.output("accepted", accepted, flag),
        g.output("ready", accepted & g.GreaterOrEqual(answered, 0) & g.Less(answered, length), flag),
        g.output("labels", new["current"], stepped["current"]),
        g.output("probabilities", g.Gather(new["waiting"], 0), stepped["waiting"][0]),
        *(g.output(f"next_{name}", new[name], array) for name, array in state.items()),
    ]
    inputs = [
        declare("frame", stepped["latest"]),
        declare("ended", flag),
        *(declare(f"state_{n}", a) for n, a in state.items()),
    ]
    graph = helper.make_graph(g.nodes, "bf_segment_step", inputs, declared, g.constants)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", _OPSET)], ir_version=_IR_VERSION, producer_name="bf-segment"
    )
    facts = {"tracks": outputs.tracks, "fps": outputs.fps, "delay_frames": delay.frames, "wait_frames": wait}
    facts["stride"] = delay.stride
    helper.set_model_props(model, {key: json.dumps(value) for key, value in facts.items()})
    onnx.checker.check_model(model)
    return model
