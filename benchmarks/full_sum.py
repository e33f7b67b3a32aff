"""Forward-backward in each regime, beside one made of PyTorch's scatter operations. One thread."""

import numpy as np

from benchmarks.harness import DATA, header, milliseconds, row, use_threads

use_threads(1)

import tensorflow as tf
import torch

from benchmarks.regimes import Case, recorded, synthetic
from tfasr.automata import Automata, Topology, denominator_automaton, transcript_automata
from tfasr.ops import forward_backward


def in_pytorch(scores: np.ndarray, automata: Automata):
    """Probabilities in float32 with one scale for a frame, as in Kaldi's chain denominator.

    That is the fast way, though it underflows on long transcripts. Columns are the sequences
    that share a graph. All sequences take all frames.
    """
    batch, time, classes = scores.shape
    count = automata.start_end_states.shape[1]
    sources, targets, labels, owners = torch.tensor(automata.edges, dtype=torch.int64)
    starts, ends = torch.tensor(automata.start_end_states, dtype=torch.int64)
    weights, columns = torch.tensor(-automata.weights).exp()[:, None], owners * classes + labels
    frames = torch.tensor(scores).view(count, -1, time, classes).permute(2, 0, 3, 1).flatten(1, 2)
    zeros = torch.zeros(int(ends.max()) + 1, batch // count)
    sources, targets, columns = (
        i[:, None].expand(-1, zeros.shape[1]) for i in (sources, targets, columns)
    )

    def run():
        factors, alphas = frames.exp(), [zeros.index_fill(0, starts, 1)]
        for factor in factors:
            alpha = zeros.scatter_add(
                0, targets, alphas[-1].gather(0, sources) * factor.gather(0, columns) * weights
            )
            alphas.append(alpha / alpha.sum(0))
        beta, occupancies = zeros.index_fill(0, ends, 1), torch.zeros_like(factors)
        for t in reversed(range(time)):
            onward = beta.gather(0, targets) * factors[t].gather(0, columns) * weights
            occupancies[t].scatter_add_(0, columns, alphas[t].gather(0, sources) * onward)
            beta = zeros.scatter_add(0, sources, onward)
            beta /= beta.sum(0)
        occupancies = occupancies.view(time, count, classes, -1)
        return (occupancies / occupancies.sum(2, keepdim=True)).permute(1, 3, 0, 2).flatten(0, 1)

    return run


def compare(name: str, regime: str, logits, lengths: np.ndarray, automata: Automata, check=False):
    scores = tf.nn.log_softmax(logits)
    ours = tf.function(lambda values: forward_backward(values, lengths, automata))
    ours, peer = ours.get_concrete_function(scores), in_pytorch(scores.numpy(), automata)
    if check:
        np.testing.assert_allclose(ours(scores)[1], peer(), atol=1e-4)
    t = milliseconds({"ours": lambda: ours(scores), "torch": peer}, rounds=3)
    edges = np.bincount(automata.edges[3]) * np.ones_like(lengths)
    ours_each, peer_each = t["ours"] / (edges @ lengths), t["torch"] / (edges.sum() * lengths.max())
    row(name, regime, t["ours"], 1e6 * ours_each, 1e6 * peer_each, peer_each / ours_each)


def graphs(case: Case) -> dict[str, Automata]:
    """Each label is a word of one phone."""
    symbols = tuple(map(str, range(1, case.logits.shape[2])))
    lexicon = {symbol: ((symbol,),) for symbol in symbols}
    texts = [" ".join(map(str, s[:n])) for s, n in zip(case.labels, case.counts, strict=True)]
    return {
        "CTC": transcript_automata(texts, lexicon, Topology(symbols)),
        "HMM": transcript_automata(texts, lexicon, Topology(symbols, "hmm")),
        "Denominator": denominator_automaton(texts, lexicon, Topology(symbols)),
    }


torch.set_flush_denormal(True)
header("Automata", "Scores", "tfasr, ms", "tfasr, ns", "PyTorch, ns", "PyTorch / tfasr")
cases = {str(kind): synthetic(kind, 500, 29, 220) for kind in ("flat", 0.999, "converged", "wrong")}
cases["long"] = synthetic(0.99, 2000, 29, 800)
for regime, case in (*cases.items(), *recorded()):
    for name, automata in graphs(case).items():
        is_safe = (name, regime) == ("Denominator", "flat")
        compare(name, regime, case.logits, case.lengths, automata, check=is_safe)
for path in sorted(DATA.glob("rasr/automata-*.npz")):
    stored = np.load(path)
    lengths = stored["num_frames"]
    logits = np.random.default_rng(0).normal(
        size=(len(lengths), lengths.max(), stored["num_classes"])
    )
    automata = Automata(*(stored[key] for key in Automata._fields))
    compare(f"RASR's {path.stem[9:]}", "flat", logits.astype("f"), lengths, automata)
