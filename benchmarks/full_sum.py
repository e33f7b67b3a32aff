"""Forward-backward beside RETURNN's CPU `fast_baum_welch`, on one thread."""

import contextlib
import io
import resource

import numpy as np

from benchmarks.harness import DATA, header, milliseconds, row, use_threads

use_threads(1)

import tensorflow as tf
import torch
from returnn.torch.util.native_op import fast_baum_welch

from tfasr.automata import Automata, concatenate
from tfasr.automata._automata import single
from tfasr.ops import forward_backward

RANDOM = np.random.default_rng(0)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def compare(name: str, automata: Automata, lengths: np.ndarray, classes: int) -> None:
    scores = tf.nn.log_softmax(
        RANDOM.normal(size=(len(lengths), lengths.max(), classes)).astype("f")
    )
    function = tf.function(lambda values: forward_backward(values, lengths, automata))
    function = function.get_concrete_function(scores)
    before = peak_megabytes()
    loss = function(scores)[0]
    growth = peak_megabytes() - before
    copies = concatenate([automata] * (len(lengths) // automata.start_end_states.shape[1]))
    arguments = {
        "am_scores": -torch.tensor(scores.numpy()).transpose(0, 1).contiguous(),
        "seq_mask": torch.tensor(np.arange(lengths.max())[:, None] < lengths),
        **{key: torch.tensor(array) for key, array in copies._asdict().items()},
    }
    with contextlib.redirect_stdout(io.StringIO()):  # It compiles on first use.
        np.testing.assert_allclose(loss, fast_baum_welch(**arguments)[1][0], rtol=1e-4)
    calls = {"ours": lambda: function(scores), "peer": lambda: fast_baum_welch(**arguments)}
    t = milliseconds(calls, rounds=3)
    row(name, t["ours"], t["peer"], t["peer"] / t["ours"], f"{growth:.0f}")


header("Automata", "tfasr, ms", "RETURNN, ms", "RETURNN / tfasr", "Rise in peak memory, MB")
edges = [
    np.repeat(np.arange(2000), 10),
    RANDOM.integers(2000, size=20000),
    RANDOM.integers(100, size=20000),
]
edges[1][-1] = 1999
denominator = single(2000, edges, RANDOM.exponential(2, 20000))
compare(
    "Denominator of 2,000 states and 20,000 edges, 8 x 150 frames",
    denominator,
    np.full(8, 150),
    100,
)
for kind in ("hmm", "hmm-skip", "ctc"):
    if not (path := DATA / f"rasr/automata-{kind}.npz").exists():
        print(f"Skipped RASR's {kind} automata: set TFASR_TEST_DATA.")
        continue
    stored = np.load(path)
    automata = Automata(*(stored[key] for key in Automata._fields))
    compare(f"RASR's {kind}, 20 utterances", automata, stored["num_frames"], stored["num_classes"])
