"""Runs a graph once, without keeping it."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tfasr.litert.file import writing
from tfasr.litert.graph import Graph, Tensor
from tfasr.litert.processor import available_cores
from tfasr.litert.runner import Runner


def run_once(build: Callable[[Tensor], Tensor], values: np.ndarray) -> np.ndarray:
    """The float32 output of what `build` makes of `values`, whose first axis is time."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "graph.tflite")
        with writing(path) as file:
            graph = Graph(file, int8=False)
            output = build(graph.input("values", [-1, *values.shape[1:]], values.shape))
            graph.finish("run", {"output": output})
        return Runner(str(path), available_cores()).run("run", values=values)["output"]
