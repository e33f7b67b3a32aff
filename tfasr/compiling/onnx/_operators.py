"""The graph builder's operators, which have LiteRT's names, as standard ONNX operators."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import TensorProto

from tfasr.litert.graph import Tensor

if TYPE_CHECKING:
    from tfasr.compiling.onnx._writer import OnnxWriter

# These take the same inputs in both formats.
_RENAMED = {
    "ADD": "Add",
    "COS": "Cos",
    "DIV": "Div",
    "LOG": "Log",
    "LOG_SOFTMAX": "LogSoftmax",
    "LOGISTIC": "Sigmoid",
    "MUL": "Mul",
    "RANGE": "Range",
    "RELU": "Relu",
    "SIN": "Sin",
    "SOFTMAX": "Softmax",
    "SQRT": "Sqrt",
    "SUB": "Sub",
    "TANH": "Tanh",
}
# These also take a list of axes or sizes, which ONNX wants as int64.
_RENAMED_WITH_LIST = {
    "EXPAND_DIMS": "Unsqueeze",
    "MEAN": "ReduceMean",
    "RESHAPE": "Reshape",
    "SUM": "ReduceSum",
}
_LARGEST_INT8 = 127
_ZERO_POINT = 128


def translate(
    writer: "OnnxWriter",
    name: str,
    inputs: Sequence[Tensor],
    outputs: Sequence[Tensor],
    options: Any,
) -> list[str]:
    """Adds the nodes of one operator, and returns the names of its outputs."""
    if name == "SPLIT":
        axis, count = int(writer.values(inputs[0])), len(outputs)
        return writer.node_with_outputs(count, "Split", inputs[1], axis=axis, num_outputs=count)
    return [_with_one_output(writer, name, inputs, options)]


def _with_one_output(
    writer: "OnnxWriter", name: str, inputs: Sequence[Tensor], options: Any
) -> str:
    node, first = writer.node, inputs[0]
    if name in _RENAMED:
        return node(_RENAMED[name], *inputs)
    if name in _RENAMED_WITH_LIST:
        return node(_RENAMED_WITH_LIST[name], first, _int64(writer.values(inputs[1])))
    match name:
        case "BATCH_MATMUL":
            second: Tensor | str = inputs[1]
            if options.adjY:
                *batch, rows, columns = range(len(inputs[1].shape))
                second = node("Transpose", second, perm=[*batch, columns, rows])
            return node("MatMul", first, second)
        case "CAST":
            return node("Cast", first, to=TensorProto.FLOAT)
        case "CONCATENATION":
            return node("Concat", *inputs, axis=options.axis)
        case "CONV_2D":
            kernel = writer.values(inputs[1]).transpose(0, 3, 1, 2)
            return _convolution(writer, first, kernel, inputs[2], options)
        case "DEPTHWISE_CONV_2D":
            kernel = writer.values(inputs[1]).transpose(3, 0, 1, 2)
            return _convolution(writer, first, kernel, inputs[2], options)
        case "FULLY_CONNECTED":
            kernel = writer.values(inputs[1]).T
            if inputs[1].dtype == "int8":
                return node("Add", _int8_product(writer, first, kernel), inputs[2])
            return node("Add", node("MatMul", first, kernel), inputs[2])
        case "GATHER":
            return node("Gather", *inputs, axis=options.axis)
        case "GELU":
            gate = node("Add", node("Erf", node("Div", first, _float32(2**0.5))), _float32(1))
            return node("Mul", node("Mul", first, gate), _float32(0.5))
        case "PAD":
            return node("Pad", first, _int64(writer.values(inputs[1]).T))
        case "RSQRT":
            return node("Reciprocal", node("Sqrt", first))
        case "SHAPE":
            return node("Cast", node("Shape", first), to=TensorProto.INT32)
        case "SQUARE":
            return node("Mul", first, first)
        case "TRANSPOSE":
            return node("Transpose", first, perm=writer.values(inputs[1]).tolist())
    raise NotImplementedError(f"The operator {name} has no ONNX form yet.")


def _convolution(
    writer: "OnnxWriter", planes: Tensor, kernel: np.ndarray, bias: Tensor, options: Any
) -> str:
    """`kernel` is `[outputs, inputs, height, width]`. ONNX has the channels before the height."""
    channels_first = writer.node("Transpose", planes, perm=[0, 3, 1, 2])
    strides, groups = [options.strideH, options.strideW], planes.shape[3] // kernel.shape[1]
    sums = writer.node("Conv", channels_first, kernel, bias, strides=strides, group=groups)
    return writer.node("Transpose", sums, perm=[0, 2, 3, 1])


def _int8_product(writer: "OnnxWriter", rows: Tensor, kernel: np.ndarray) -> str:
    """`rows @ kernel`, with a scale for each row and for each output, as in LiteRT.

    ONNX's own dynamic quantisation has one scale for the whole utterance.
    """
    node, zero_point = writer.node, np.array(_ZERO_POINT, np.uint8)
    peaks = node("Max", node("ReduceMax", node("Abs", rows), _int64(-1)), _float32(1e-20))
    step = _float32(1 / _LARGEST_INT8)
    rounded_rows = node("QuantizeLinear", node("Div", rows, peaks), step, zero_point)
    rounded_kernel, scales = rounded_to_int8(kernel)
    sums = node("MatMulInteger", rounded_rows, rounded_kernel, zero_point)
    scaled = node("Mul", node("Cast", sums, to=TensorProto.FLOAT), scales * step)
    return node("Mul", scaled, peaks)


def rounded_to_int8(kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns an `[inputs, outputs]` kernel in int8, and the scale of each output.

    On x86 without VNNI, ONNX Runtime adds the products of two neighbouring inputs in 16 bits, and
    clips the sum. So the scale is such that the sizes of those two weights add up to at most 128.
    """
    sizes = np.pad(np.abs(kernel), ((0, len(kernel) % 2), (0, 0)))
    largest_pairs = (sizes[::2] + sizes[1::2]).max(axis=0)
    scales = (np.maximum(largest_pairs, 1e-20) / _LARGEST_INT8).astype(np.float32)
    return np.rint(kernel / scales).astype(np.int8), scales


def _int64(values: Any) -> np.ndarray:
    return np.array(values, np.int64).ravel()


def _float32(value: float) -> np.ndarray:
    return np.array(value, np.float32)
