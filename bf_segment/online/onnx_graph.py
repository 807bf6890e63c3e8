"""Just enough to write an ONNX graph as expressions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper


@dataclass(frozen=True)
class Value:
    graph: "Graph"
    name: str

    def __add__(self, other: Any) -> Any:
        return self.graph.Add(self, other)

    def __sub__(self, other: Any) -> Any:
        return self.graph.Sub(self, other)

    def __mul__(self, other: Any) -> Any:
        return self.graph.Mul(self, other)

    def __truediv__(self, other: Any) -> Any:
        return self.graph.Div(self, other)

    def __and__(self, other: Any) -> Any:
        return self.graph.And(self, other)


def declare(name: str, like: np.ndarray) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(like.dtype), like.shape)


class Graph:
    """`graph.Relu(x)` adds that operator. Arguments that are not values become constants."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._numbers = count()

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        return partial(self._add, operator[0].upper() + operator[1:])

    def _name(self, argument: Any) -> str:
        if isinstance(argument, Value):
            return argument.name
        self.constants.append(numpy_helper.from_array(np.asarray(argument), f"c{next(self._numbers)}"))
        return self.constants[-1].name

    def _add(self, operator: str, *arguments: Any, results: int | None = None, **attributes: Any) -> Any:
        names = [f"v{next(self._numbers)}" for _ in range(results or 1)]
        self.nodes.append(helper.make_node(operator, list(map(self._name, arguments)), names, **attributes))
        return Value(self, names[0]) if results is None else [Value(self, name) for name in names]

    def split(self, value: Value, sizes: Sequence[int], axis: int = 0) -> list[Any]:
        return list(self.Split(value, list(sizes), axis=axis, results=len(sizes)))

    def branch(self, build: Callable[[], Sequence[Value]], like: Sequence[np.ndarray]) -> GraphProto:
        """What `build` adds, as one arm of an `If`."""
        outer, self.nodes = self.nodes, []
        outputs = [declare(value.name, array) for value, array in zip(build(), like, strict=True)]
        inner, self.nodes = self.nodes, outer
        return helper.make_graph(inner, f"arm{next(self._numbers)}", [], outputs)

    def output(self, name: str, value: Value, like: np.ndarray) -> ValueInfoProto:
        self.nodes.append(helper.make_node("Identity", [value.name], [name]))
        return declare(name, like)
