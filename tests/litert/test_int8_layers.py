"""The dense layers that keep their accuracy in int8, beside float64."""

import numpy as np

from tfasr.litert.file import writing
from tfasr.litert.graph import Graph
from tfasr.litert.runner import Runner
from tfasr.litert.weights import Weights, balanced_projection, projection, rotated_projection

RANDOM = np.random.default_rng(0)
KERNEL = RANDOM.normal(size=(256, 64)).astype("f")
BIAS = RANDOM.normal(size=64).astype("f")
WEIGHTS = Weights({"kernel": KERNEL, "bias": BIAS})


def error_of(layer, rows, path, statistics=None):
    """As a share of how much the exact outputs vary."""
    with writing(path) as file:
        graph = Graph(file, int8=True, statistics=statistics)
        graph.finish("run", {"outputs": layer(graph.input("rows", [-1, 256], [1, 256]))})
    found = Runner(str(path), 1).run("run", rows=rows.astype("f"))["outputs"]
    wanted = rows @ KERNEL.astype(np.float64) + BIAS
    return np.std(found - wanted) / np.std(wanted - wanted.mean(axis=0))


def test_large_constant_channels_cost_a_balanced_layer_nothing(tmp_path):
    mean = np.where(np.arange(256) % 64, 0, 60.0)
    rows, statistics = RANDOM.normal(mean, 1, (50, 256)), {"": np.array([mean, np.ones(256)])}
    plain = error_of(lambda x: projection(x, WEIGHTS), rows, tmp_path / "a")
    balanced = error_of(lambda x: balanced_projection(x, WEIGHTS), rows, tmp_path / "b", statistics)
    assert plain > 0.05 and balanced < 0.012


def test_a_rotation_spreads_the_peaks_of_an_activation(tmp_path):
    rows = RANDOM.normal(0, 0.2, (50, 256))
    rows[np.arange(50), RANDOM.integers(256, size=50)] = 30
    plain = error_of(lambda x: projection(x, WEIGHTS), rows, tmp_path / "a")
    rotated = error_of(lambda x: rotated_projection(x, KERNEL, BIAS), rows, tmp_path / "b")
    assert rotated < 0.7 * plain
