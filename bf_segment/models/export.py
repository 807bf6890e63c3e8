"""ONNX files, traced from the code that streams run."""

import copy
import io
import json
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from bf_segment.errors import InputError
from bf_segment.models.extractor import Extractor
from bf_segment.models.piecewise import Call, Patch, Piecewise, Place, State
from bf_segment.models.running import start
from bf_segment.runtime.exported import EXPORT_VERSION

_OPSET = 17
_TRACED_ROWS = 3
_SHARED_UP_TO = 2**14  # bytes; larger constants are weights


class _Step(nn.Module):
    """One call of a stream, as a function of tensors alone."""

    def __init__(self, pieces: Piecewise, names: list[str], weights: nn.Module) -> None:
        super().__init__()
        self.pieces, self.names, self.weights = pieces, names, weights
        self.output_names: list[str] = []

    def forward(self, steps: Tensor, tick: Tensor, end: Tensor, *memory: Tensor) -> tuple[Tensor, ...]:
        state: State = dict(zip(self.names, memory, strict=True))
        outputs = {"scores": self.pieces.advance(steps[None], Call(tick, steps.shape[0], end), state)[0]}
        for name, update in state.items():
            if isinstance(update, Patch):
                outputs[f"slots.{name}"], update = update
            outputs[f"next.{name}"] = update
        self.output_names = list(outputs)
        return tuple(outputs.values())


def _transposed(graph: Any, x: Any) -> Any:
    *leading, rows, columns = range(x.type().dim())
    return graph.op("Transpose", x, perm_i=[*leading, columns, rows])


def _asinh(graph: Any, x: Any) -> Any:
    return graph.op("Asinh", x)


def _silence_log(*_: Any) -> None:
    """The exporter turns its log on whatever `verbose` says, and on failing would print a whole graph to stdout."""
    torch._C._jit_set_onnx_log_enabled(False)


def _traced(
    module: nn.Module, example: tuple[Tensor, ...], inputs: list[str], outputs: list[str], what: str, any_rows: bool
) -> bytes:
    """With `any_rows`, the first input may have more or fewer than in the example.

    This is PyTorch's tracing exporter: the newer one cannot give an LSTM a varying length, and is ten times slower.
    """
    file, varying = io.BytesIO(), {inputs[0]: {0: "rows"}} if any_rows else None
    try:
        # The warnings concern PyTorch's own internals.
        with warnings.catch_warnings(action="ignore"), module.register_forward_pre_hook(_silence_log):
            for operator, translation in ("aten::mT", _transposed), ("aten::asinh", _asinh):  # which it lacks
                torch.onnx.register_custom_op_symbolic(operator, translation, _OPSET)
            torch.onnx.export(
                module.eval(),
                example,
                file,  # type: ignore[arg-type]
                input_names=inputs,
                output_names=outputs,
                dynamic_axes=varying,
                opset_version=_OPSET,
                dynamo=False,
                verbose=False,
            )
    except (RuntimeError, TypeError) as error:
        raise InputError(f"PyTorch cannot export {what}: {str(error).splitlines()[0][:200]}") from None
    return file.getvalue()


def trace_network(graph: Any, weights: nn.Module, width: int) -> tuple[bytes, dict[str, Any]]:
    """The graph's streaming step, and what a runtime must know to call it. `weights` holds all of its parts."""
    pieces, state, _ = start(graph, Place("traced"), width)
    call = _Step(pieces, list(state), weights).eval()
    example = torch.zeros(_TRACED_ROWS, width), torch.tensor(1), torch.tensor(2 * _TRACED_ROWS), *state.values()
    with torch.no_grad():
        call(*example)
        inputs = ["steps", "tick", "end", *(f"state.{name}" for name in state)]
        content = _traced(call, example, inputs, call.output_names, "this model", any_rows=True)
    initial = {name: _described(tensor.detach().numpy()) for name, tensor in state.items()}
    return content, {"state": initial, "lag": pieces.lag, "all_at_once": pieces.all_at_once}


def _described(array: np.ndarray) -> dict[str, Any]:
    return {"shape": array.shape, "dtype": array.dtype.name, "values": array.tolist() if array.any() else 0}


def _share_constants(graph: Any) -> None:
    """The tracer makes a constant for each use, and ONNX Runtime merges like operations only on the same inputs."""
    if any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        return  # the body of a branch or a loop may name any of them
    first_names: dict[bytes, str] = {}
    renamed: dict[str, str] = {}
    repeated, outputs = [], {output.name for output in graph.output}
    for index, node in enumerate(graph.node):
        node.input[:] = [renamed.get(name, name) for name in node.input]
        if node.op_type == "Constant" and node.ByteSize() < _SHARED_UP_TO and node.output[0] not in outputs:
            first_name = first_names.setdefault(node.attribute[0].SerializeToString(), node.output[0])
            if first_name != node.output[0]:
                renamed[node.output[0]] = first_name
                repeated.append(index)
    for index in reversed(repeated):
        del graph.node[index]


def with_metadata(content: bytes, description: dict[str, str], network: dict[str, Any]) -> bytes:
    import onnx

    model = onnx.load_from_string(content)
    _share_constants(model.graph)
    model.producer_name = "bf-segment"
    facts = description | {"network": json.dumps(network), "format_version": json.dumps(EXPORT_VERSION)}
    onnx.helper.set_model_props(model, facts)
    return model.SerializeToString()


def trace_extractor(extractor: Extractor, pictures: int | None = None) -> bytes:
    """For just so many pictures at once, or for any number."""
    example = torch.zeros(pictures or 1, extractor.size, extractor.size, 3, dtype=torch.uint8)
    on_cpu, what = copy.deepcopy(extractor).cpu(), f"the extractor {extractor.settings['name']}"
    on_cpu.precision = "float32"
    return _traced(on_cpu, (example,), ["pixels"], ["features"], what, any_rows=pictures is None)
