"""The LiteRT file format: a FlatBuffer that describes the graphs, followed by their weights.

A FlatBuffer ends at 2 GB, so the weights lie after it and are referred to by their offsets. They
wait in a temporary file meanwhile, and so a network is written without being held in memory.
"""

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from tfasr.litert.graph import Shape, Tensor

FILE_IDENTIFIER = b"TFL3"
_SCHEMA_VERSION = 3
_ALIGNMENT_BYTES = 64
_LARGEST_INLINE_BYTES = 256
_LARGEST_OLD_OPERATOR_CODE = 127
_LARGEST_INT8 = 127
_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int32": schema.TensorType.INT32,
    "int8": schema.TensorType.INT8,
}


class LiteRtFile:
    """Collects graphs and their constants. Get one from `writing`."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self._scratch = scratch
        self._model = schema.ModelT()
        self._model.version = _SCHEMA_VERSION
        self._model.buffers = [schema.BufferT()]  # Tensors without content refer to this one.
        self._model.operatorCodes = []
        self._model.subgraphs = []
        self._model.signatureDefs = []
        self._operator_numbers: dict[str, int] = {}

    def new_writer(self) -> "LiteRtWriter":
        """Returns the writer of one more graph."""
        return LiteRtWriter(self)

    def add_buffer(self, values: np.ndarray) -> int:
        """Stores a constant's bytes, and returns their number."""
        buffer = schema.BufferT()
        content = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
        if len(content) <= _LARGEST_INLINE_BYTES:
            buffer.data = content
        else:
            # The offset is never 0, which a FlatBuffer would leave out.
            self._scratch.write(bytes(_ALIGNMENT_BYTES - self._scratch.tell() % _ALIGNMENT_BYTES))
            buffer.offset = self._scratch.tell()
            buffer.size = len(content)
            self._scratch.write(content.data)
        self._model.buffers.append(buffer)
        return len(self._model.buffers) - 1

    def operator_number(self, name: str) -> int:
        """The position of a built-in operator, such as `ADD`, in this file's list."""
        if name not in self._operator_numbers:
            code = schema.OperatorCodeT()
            code.builtinCode = getattr(schema.BuiltinOperator, name)
            code.deprecatedBuiltinCode = min(code.builtinCode, _LARGEST_OLD_OPERATOR_CODE)
            self._operator_numbers[name] = len(self._model.operatorCodes)
            self._model.operatorCodes.append(code)
        return self._operator_numbers[name]

    def add_signature(
        self, name: str, graph: schema.SubGraphT, inputs: dict[str, int], outputs: dict[str, int]
    ) -> None:
        """Adds a graph, with the names of its input and output tensors."""
        signature = schema.SignatureDefT()
        signature.signatureKey = name
        signature.subgraphIndex = len(self._model.subgraphs)
        signature.inputs = [_named_tensor(*pair) for pair in inputs.items()]
        signature.outputs = [_named_tensor(*pair) for pair in outputs.items()]
        graph.inputs = list(inputs.values())
        graph.outputs = list(outputs.values())
        self._model.subgraphs.append(graph)
        self._model.signatureDefs.append(signature)

    def write(self, output: IO[bytes]) -> None:
        """Writes the whole file. Call it once."""
        size = len(self._packed())
        start = size + -size % _ALIGNMENT_BYTES
        for buffer in self._model.buffers:
            if buffer.size:
                buffer.offset += start
        output.write(self._packed().ljust(start, b"\0"))
        self._scratch.write(bytes(_ALIGNMENT_BYTES))  # XNNPACK reads a little past a tensor's end.
        self._scratch.seek(0)
        shutil.copyfileobj(self._scratch, output)

    def _packed(self) -> bytearray:
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), file_identifier=FILE_IDENTIFIER)
        return builder.Output()


class LiteRtWriter:
    """A `Writer` of one subgraph of a LiteRT file."""

    def __init__(self, file: LiteRtFile) -> None:
        self._file = file
        self._graph = schema.SubGraphT()
        self._graph.tensors = []
        self._graph.operators = []
        self._inputs: dict[str, int] = {}

    def add_tensor(self, shape: Shape, dtype: str) -> int:
        tensor = schema.TensorT()
        tensor.type = _TYPES[dtype]
        tensor.hasRank = True
        tensor.shape = [abs(int(length)) for length in shape]
        if -1 in shape:
            tensor.shapeSignature = list(shape)
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def add_input(self, name: str, shape: Shape, example: Shape, dtype: str) -> int:
        index = self._inputs[name] = self.add_tensor(shape, dtype)
        self._graph.tensors[index].shape = list(example)
        self._graph.tensors[index].name = name
        return index

    def add_constant(self, values: np.ndarray) -> int:
        index = self.add_tensor(values.shape, values.dtype.name)
        self._graph.tensors[index].buffer = self._file.add_buffer(values)
        return index

    def add_int8_kernel(self, values: np.ndarray) -> int:
        largest = np.abs(values).max(axis=tuple(range(1, values.ndim)), keepdims=True)
        scales = np.maximum(largest, 1e-20).astype(np.float32) / _LARGEST_INT8
        index = self.add_constant(np.rint(values / scales).astype(np.int8))
        quantization = schema.QuantizationParametersT()
        quantization.scale = scales.ravel()
        quantization.zeroPoint = np.zeros(len(scales), np.int64)
        self._graph.tensors[index].quantization = quantization
        return index

    def add_operator(
        self, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], options: Any
    ) -> None:
        operator = schema.OperatorT()
        operator.opcodeIndex = self._file.operator_number(name)
        operator.inputs = [tensor.index for tensor in inputs]
        operator.outputs = [tensor.index for tensor in outputs]
        if options is not None:
            options_name = type(options).__name__.removesuffix("T")
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options_name)
            operator.builtinOptions = options
        self._graph.operators.append(operator)

    def finish(self, name: str, outputs: Mapping[str, int]) -> None:
        for output_name, index in outputs.items():
            self._graph.tensors[index].name = output_name
        self._file.add_signature(name, self._graph, self._inputs, dict(outputs))


@contextmanager
def writing(path: Path) -> Iterator[LiteRtFile]:
    """Gives an empty file, and writes it to `path` at the end of the block."""
    with tempfile.TemporaryFile(dir=path.parent) as scratch:
        file = LiteRtFile(scratch)
        yield file
        with path.open("wb") as output:
            file.write(output)


def _named_tensor(name: str, index: int) -> schema.TensorMapT:
    named = schema.TensorMapT()
    named.name = name
    named.tensorIndex = index
    return named
