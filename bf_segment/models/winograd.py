"""Winograd's minimal filtering (Lavin and Gray, 2016), as a rewrite of an ONNX graph's 3 x 3 convolutions.

A picture is cut into tiles. A tile of 4 x 4 pixels takes 36 products of matrices in place of 144, between two
transforms whose cost does not grow with the square of the channels. In float32 it is as exact as the direct way.
"""

from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from onnx import ModelProto, NodeProto, helper, numpy_helper, shape_inference

_SIDE = 4  # of a tile of outputs, which reads one pixel more all round
_POINTS = 0, 2 / 3, -2 / 3, 3 / 2, -3 / 2  # where polynomials are evaluated, besides at infinity; these round little
_LEAST_PRODUCTS = 36  # for each value read or written; with fewer, the transforms eat up the gain
_PLAIN = {"kernel_shape": [3, 3], "pads": [1, 1, 1, 1], "strides": [1, 1], "dilations": [1, 1], "group": 1}


def _transforms() -> list[np.ndarray]:
    """The matrices for a tile's flattened inputs, for a flattened kernel, and from their products to its outputs."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])

    along_a_row = np.linalg.inv(evaluation(_SIDE + 2)).T, evaluation(3), evaluation(_SIDE).T
    return [np.kron(matrix, matrix).astype(np.float32) for matrix in along_a_row]


def _tiling(pictures: int, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Which pixel each place of each tile reads, and where among the tiles' outputs each pixel is then found.

    Places outside the picture read the pixel after the last.
    """
    pixels = np.arange(pictures * height * width).reshape(pictures, height, width)
    padding = (0, 0), (1, 1 + -height % _SIDE), (1, 1 + -width % _SIDE)
    padded = np.pad(pixels, padding, constant_values=pixels.size)
    tiles = sliding_window_view(padded, (_SIDE + 2, _SIDE + 2), axis=(1, 2))[:, ::_SIDE, ::_SIDE]
    _, down, across = counts = tiles.shape[:3]
    outputs = np.arange(_SIDE * _SIDE * np.prod(counts)).reshape(_SIDE, _SIDE, *counts)
    by_pixel = outputs.transpose(2, 3, 0, 4, 1).reshape(pictures, down * _SIDE, across * _SIDE)
    return tiles.reshape(-1, (_SIDE + 2) ** 2).T, by_pixel[:, :height, :width]


class _Nodes(list[NodeProto]):
    """A graph's nodes in order. An input is a name, or the value of a constant."""

    def add(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.add_several(1, kind, *inputs, **attributes)[0]

    def add_several(self, count: int, kind: str, *inputs: Any, **attributes: Any) -> list[str]:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        outputs = [f"winograd.{len(self)}.{index}" for index in range(count)]
        self.append(helper.make_node(kind, names, outputs, **attributes))
        return outputs

    def _constant(self, value: Any) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value)))

    def transformed(self, matrix: np.ndarray, values: str, width: int) -> str:
        """`matrix` applied along the first axis, as rows of this width."""
        product = self.add("MatMul", matrix, self.add("Reshape", values, [matrix.shape[1], -1]))
        return self.add("Reshape", product, [-1, width])


def _add_convolution(nodes: _Nodes, convolution: NodeProto, shape: list[int], outputs: int) -> None:
    """ONNX Runtime works out what concerns the weights alone just once, when it opens the graph."""
    (x, kernel, *bias), (pictures, inputs, height, width) = convolution.input, shape
    of_tiles, of_kernel, of_products = _transforms()
    read, found = _tiling(pictures, height, width)

    pixels = nodes.add("Reshape", nodes.add("Transpose", x, perm=[0, 2, 3, 1]), [-1, inputs])
    with_outside = nodes.add("Concat", pixels, np.zeros((1, inputs), np.float32), axis=0)
    tiles = nodes.transformed(of_tiles, nodes.add("Gather", with_outside, read), inputs)
    weights = nodes.transformed(of_kernel, nodes.add("Transpose", kernel, perm=[2, 3, 1, 0]), outputs)

    # A product for each place in a tile, and not one batch of them, whose weights would be packed anew at each call.
    factors = (nodes.add_several(len(of_tiles), "Split", stacked) for stacked in (tiles, weights))
    products = [nodes.add("MatMul", left, right) for left, right in zip(*factors, strict=True)]

    sums = nodes.add("Gather", nodes.transformed(of_products, nodes.add("Concat", *products, axis=0), outputs), found)
    sums = nodes.add("Add", sums, *bias) if bias else sums
    nodes.append(helper.make_node("Transpose", [sums], convolution.output, perm=[0, 3, 1, 2]))


def _gains(node: NodeProto, shapes: dict[str, list[int]]) -> bool:
    settings = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type != "Conv" or settings != _PLAIN or not {node.input[0], node.output[0]} <= shapes.keys():
        return False
    inputs, outputs = shapes[node.input[0]][1], shapes[node.output[0]][1]
    return inputs * outputs >= _LEAST_PRODUCTS * (inputs + outputs)


def use_minimal_filtering(model: ModelProto) -> None:
    """Rewrite the convolutions that gain by it. The graph's input must have a fixed shape."""
    inferred, nodes = shape_inference.infer_shapes(model, data_prop=True).graph, _Nodes()
    values = *inferred.input, *inferred.value_info, *inferred.output
    sizes = {value.name: [axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in values}
    shapes = {name: shape for name, shape in sizes.items() if shape and all(shape)}
    for node in inferred.node:
        if _gains(node, shapes):
            _add_convolution(nodes, node, shapes[node.input[0]], shapes[node.output[0]][1])
        else:
            nodes.append(node)
    del model.graph.node[:]
    model.graph.node.extend(nodes)
