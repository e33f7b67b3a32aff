"""The ONNX file format, behind the graph builder."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import external_data_helper, helper, numpy_helper

from tfasr._errors import InputError
from tfasr.compiling.onnx._operators import translate
from tfasr.litert.graph import Shape, Tensor

WEIGHTS_SUFFIX = ".data"

_OPSET = 18
_IR_VERSION = 8
_SIGNATURE_DOMAIN = "tfasr"
_MOST_INLINE_BYTES = 2_000_000_000  # A protocol buffer ends at 2 GiB.
_LEAST_EXTERNAL_BYTES = 1024  # Shapes and axes must stay in the file.


class OnnxFile:
    """Collects graphs and their constants, and writes them inside an interface.

    Attributes:
        constants: By name, the arrays of all graphs.
        signatures: By name, the nodes of each finished graph.
    """

    def __init__(self) -> None:
        self.constants: dict[str, np.ndarray] = {}
        self.signatures: dict[str, list[onnx.NodeProto]] = {}
        self._numbers = itertools.count()

    def new_writer(self) -> "OnnxWriter":
        """Returns the writer of one more graph."""
        return OnnxWriter(self)

    def new_number(self) -> int:
        """Returns a number that no other value in this file has."""
        return next(self._numbers)

    def write(self, path: Path, interface: str, metadata: Mapping[str, Any]) -> None:
        """Writes the file. Weights that do not fit into it go to a second file beside it.

        Args:
            path: The file to write.
            interface: A graph in ONNX's text syntax. Each node `tfasr.NAME` in it is replaced by
                the signature NAME, and must use that signature's names for inputs and outputs.
            metadata: The properties of the model.
        """
        graph = onnx.parser.parse_graph(interface)
        self._insert_signatures(graph)
        model = helper.make_model(
            graph,
            producer_name="tfasr",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid("", _OPSET)],
        )
        helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
        is_large = sum(array.nbytes for array in self.constants.values()) > _MOST_INLINE_BYTES
        weights_file = path.with_name(path.name + WEIGHTS_SUFFIX)
        weights_file.unlink(missing_ok=True)  # onnx would append to it.
        while self.constants:
            name, array = self.constants.popitem()
            tensor = numpy_helper.from_array(array, name)
            if is_large and array.nbytes >= _LEAST_EXTERNAL_BYTES:
                external_data_helper.set_external_data(tensor, weights_file.name)
            model.graph.initializer.append(tensor)
        try:
            onnx.save_model(model, path)
        except OSError as error:
            raise InputError(f"Cannot write {path.name}: {error.strerror}.") from None

    def _insert_signatures(self, graph: onnx.GraphProto) -> None:
        nodes: list[onnx.NodeProto] = []
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.HasField("g"):
                    self._insert_signatures(attribute.g)
            is_signature = node.domain == _SIGNATURE_DOMAIN
            nodes += self.signatures[node.op_type] if is_signature else [node]
        del graph.node[:]
        graph.node.extend(nodes)


class OnnxWriter:
    """A `Writer` of ONNX nodes.

    A constant is stored only once an operator has said which layout it needs.
    """

    def __init__(self, file: OnnxFile) -> None:
        self._file = file
        self._nodes: list[onnx.NodeProto] = []
        self._names: dict[int, str] = {}
        self._waiting_constants: dict[int, np.ndarray] = {}

    def add_tensor(self, shape: Shape, dtype: str) -> int:
        return self._file.new_number()

    def add_input(self, name: str, shape: Shape, example: Shape, dtype: str) -> int:
        index = self._file.new_number()
        self._names[index] = name
        return index

    def add_constant(self, values: np.ndarray) -> int:
        index = self._file.new_number()
        self._waiting_constants[index] = values
        return index

    def add_int8_kernel(self, values: np.ndarray) -> int:
        return self.add_constant(values)  # The dense layer that takes it rounds it.

    def add_operator(
        self, name: str, inputs: Sequence[Tensor], outputs: Sequence[Tensor], options: Any
    ) -> None:
        results = translate(self, name, inputs, outputs, options)
        self._names.update(zip((tensor.index for tensor in outputs), results, strict=True))

    def finish(self, name: str, outputs: Mapping[str, int]) -> None:
        for output_name, index in outputs.items():
            self._nodes.append(helper.make_node("Identity", [self._names[index]], [output_name]))
        self._file.signatures[name] = self._nodes

    def values(self, constant: Tensor) -> np.ndarray:
        """Takes the array of a constant, for an operator that stores it in another form."""
        return self._waiting_constants.pop(constant.index)

    def node(self, operator: str, *inputs: Tensor | np.ndarray | str, **attributes: Any) -> str:
        """Adds an ONNX operator, and returns the name of its one output."""
        return self.node_with_outputs(1, operator, *inputs, **attributes)[0]

    def node_with_outputs(
        self, count: int, operator: str, *inputs: Tensor | np.ndarray | str, **attributes: Any
    ) -> list[str]:
        """Adds an ONNX operator, and returns the names of its outputs."""
        input_names = [self._name_of(value) for value in inputs]
        names = [self._new_name() for _ in range(count)]
        self._nodes.append(helper.make_node(operator, input_names, names, **attributes))
        return names

    def _name_of(self, value: Tensor | np.ndarray | str) -> str:
        if isinstance(value, str):
            return value
        if isinstance(value, np.ndarray):
            name = self._new_name()
            self._file.constants[name] = value
            return name
        if value.index in self._waiting_constants:
            self._names[value.index] = self._name_of(self.values(value))
        return self._names[value.index]

    def _new_name(self) -> str:
        return f"t{self._file.new_number()}"
