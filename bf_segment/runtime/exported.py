"""An exported model, run by ONNX Runtime. docs/deployment.md describes the file."""

import json
import math
import operator
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from bf_segment.errors import InputError
from bf_segment.files import StrPath
from bf_segment.runtime.description import Description
from bf_segment.runtime.model import Model
from bf_segment.runtime.network import NO_END, InBulk, Network, NetworkStage
from bf_segment.runtime.steps import Stage
from bf_segment.runtime.stored_states import Identity

EXPORT_VERSION = 2
_FEWEST_ROWS, _MOST_ROWS = 32, 256  # in one call
_STATE_BYTES_X_ROWS = 2**28
_CPU = "CPUExecutionProvider"


def extractor_path(path: StrPath) -> Path:
    """Where a video model's extractor lies, beside the model."""
    return Path(path).with_suffix(".extractor.onnx")


def open_session(model: Path | bytes, threads: int) -> Any:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    if isinstance(model, Path):
        model.open("rb").close()  # for the system's own words on a file that cannot be read
    try:
        return onnxruntime.InferenceSession(model, options, providers=[_CPU])
    except Exception as error:  # its errors have no common base
        file = None if isinstance(model, bytes) else model
        raise InputError(f"is truncated, damaged or not ONNX ({str(error)[-150:]})", file) from None


class _BoundCall:
    """A call whose inputs and outputs stay where they lie. With many arrays of state, that saves a fifth of a frame."""

    def __init__(self, session: Any, inputs: dict[str, np.ndarray], outputs: dict[str, np.ndarray]) -> None:
        from onnxruntime import OrtValue

        self.session, self.binding, self.inputs, self.outputs = session, session.io_binding(), inputs, outputs
        for name, array in inputs.items():
            self.binding.bind_ortvalue_input(name, OrtValue.ortvalue_from_numpy(array))
        for name, array in outputs.items():
            self.binding.bind_ortvalue_output(name, OrtValue.ortvalue_from_numpy(array))

    def __call__(self) -> dict[str, np.ndarray]:
        self.session.run_with_iobinding(self.binding)
        return self.outputs


class _Graph:
    """Inputs `steps`, `tick`, `end` and `state.NAME`; outputs `scores`, `next.NAME` and, for a patch, `slots.NAME`."""

    def __init__(self, session: Any) -> None:
        self.session, self._on_cpu = session, session.get_providers() == [_CPU]
        self._inputs = [given.name for given in session.get_inputs()]  # those that it has no use for are gone
        self._outputs = [output.name for output in session.get_outputs()]
        updated = [name.removeprefix("next.") for name in self._outputs if name.startswith("next.")]
        self._updates = [(name, f"slots.{name}", f"next.{name}") for name in updated]
        self._tick, self._end = np.array(0), np.array(0)
        self._one_row: _BoundCall | None = None
        self._bound_state: list[np.ndarray] = []

    def __call__(self, rows: np.ndarray, tick: int, end: int, state: dict[str, np.ndarray]) -> np.ndarray:
        self._tick[()], self._end[()] = tick, end
        if len(rows) == 1 and self._one_row and all(map(operator.is_, state.values(), self._bound_state)):
            self._one_row.inputs["steps"][...] = rows
            results = self._one_row()
        else:
            results = self._run(rows, state)
        for name, slots, new in self._updates:
            state[name][results.get(slots, ...)] = results[new]
        return results["scores"].copy()

    def _run(self, rows: np.ndarray, state: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        offered = {f"state.{name}": array for name, array in state.items()}
        offered |= {"steps": rows, "tick": self._tick, "end": self._end}
        feed = {name: offered[name] for name in self._inputs}
        results = dict(zip(self._outputs, self.session.run(self._outputs, feed), strict=True))
        if len(rows) == 1 and self._on_cpu:
            buffers = {name: array.copy() for name, array in results.items()}
            self._one_row = _BoundCall(self.session, feed | {"steps": rows.copy()}, buffers)
            self._bound_state = list(state.values())
        return results


class _Extractor:
    """Opened when the first picture comes, so that a video model also serves on features without this file."""

    batch = 1

    def __init__(self, path: Path, size: int) -> None:
        self.path, self.size = path, size

    @cached_property
    def _session(self) -> Any:
        return open_session(self.path, threads=0)

    def for_pictures(self, count: int) -> "_Extractor":
        return self

    def staged(self, pixels: np.ndarray) -> np.ndarray:
        return pixels

    def encode(self, staged: np.ndarray) -> np.ndarray:
        return self._session.run(None, {"pixels": staged})[0]


def _initial_state(described: dict[str, Any]) -> dict[str, np.ndarray]:
    return {
        name: np.broadcast_to(np.array(entry["values"], entry["dtype"]), entry["shape"])
        for name, entry in described.items()
    }


def exported_stage(session: Any, facts: dict[str, Any], label_delay: int, outputs: int) -> Stage:
    """The graph as a stage of a new stream. `facts` are those that were found when it was traced."""
    state = _initial_state(facts["state"])
    # Each row gathers from all of the state, so a large network takes fewer at once, and stays in cache.
    fitting = _STATE_BYTES_X_ROWS // max(1, sum(array.nbytes for array in state.values()))
    most_rows = NO_END if facts["all_at_once"] else min(_MOST_ROWS, max(_FEWEST_ROWS, fitting))
    network = Network(_Graph(session), state, facts["lag"], label_delay, outputs, most_rows)
    stage = NetworkStage(network)
    return InBulk(partial(stage.push, last=True), lambda: stage, math.inf, outputs) if facts["all_at_once"] else stage


def from_session(session: Any, path: StrPath | None = None) -> Model:
    """The model in an `onnxruntime.InferenceSession` that you have opened with options of your own."""
    text = session.get_modelmeta().custom_metadata_map
    version = json.loads(text.get("format_version", "0"))
    if version != EXPORT_VERSION:
        later = version > EXPORT_VERSION
        remedy = "upgrade to open it" if later else "export its checkpoint with `bf-segment export`"
        raise InputError(f"was not exported by this release of bf-segment; {remedy}", path)
    description, facts = Description.from_text(text), json.loads(text["network"])
    new_stage = partial(exported_stage, session, facts, description.label_delay, description.outputs)
    encoder = _Extractor(extractor_path(path), facts["picture_size"]) if path and facts["picture_size"] else None
    identity = partial(Identity, *facts["identity"])
    return Model(description, new_stage, new_stage, identity, encoder)


def load(path: StrPath, threads: int = 1) -> Model:
    """Open a model that `bf-segment export` wrote. This needs only NumPy and ONNX Runtime.

    Args:
        path: The .onnx file.
        threads: For the network. One is fastest for a stream, whose calls are short.

    Returns:
        A model with `stream()` and `predict()`, which give what those of its checkpoint give.
    """
    return from_session(open_session(Path(path), threads), path)
