"""Compares written ONNX files with the model's own network."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from tfasr.compiling.onnx._layout import Exported
from tfasr.decoding.pieces import Outputs
from tfasr.decoding.transducer import Transducer
from tfasr.inference.engine import WrappedEngine
from tfasr.inference.network import Network

_NO_MEAN = np.zeros(0, np.float32)
_CHECKED_CLIPS = 3
_CHECKED_TOKENS = 4


def network_of(exported: Exported, reference: Network) -> Network:
    """Returns a network that recognises as `reference` does, but with the exported files."""
    name = reference.model.main_head
    model = dataclasses.replace(reference.model, heads={name: reference.model.heads[name]})
    network = Network(model, _OnnxEngine(exported, reference))
    network.rules = reference.rules
    return network


def output_error(network: Network, reference: Network, speech: Sequence[np.ndarray]) -> float:
    """Returns the RMS of the outputs' differences, as a share of the spread of the reference's.

    A transducer's joiner is compared too, and the larger of the two errors counts.
    """
    name, clips = reference.model.main_head, speech[:_CHECKED_CLIPS]
    found, wanted = (
        np.concatenate([outputs[name] for outputs in each.engine.encode(clips, _NO_MEAN)])
        for each in (network, reference)
    )
    errors = [_relative_error(found, wanted)]
    if (head := reference.model.heads[name]).transducer:
        tokens = np.linspace(0, head.units.num_classes - 1, _CHECKED_TOKENS).astype(np.int32)
        found_logits, wanted_logits = (
            _logits(each.engine.transducer(name), wanted, tokens) for each in (network, reference)
        )
        errors.append(_relative_error(found_logits, wanted_logits))
    return float(np.max(errors))


def _logits(transducer: Transducer, frames: np.ndarray, tokens: np.ndarray) -> np.ndarray:
    """Returns the joiner's outputs for every frame, after each of the tokens in turn."""
    state, logits = np.zeros((1, transducer.state_width), np.float32), []
    for token in tokens:
        prediction, state = transducer.predict(np.array([token]), state)
        logits.append(transducer.join(frames + prediction))
    return np.stack(logits)


def _relative_error(found: np.ndarray, wanted: np.ndarray) -> float:
    if found.shape != wanted.shape:
        return np.inf
    return float(np.sqrt(np.mean(np.square(found - wanted))) / max(wanted.std(), 1e-3))


class _OnnxEngine(WrappedEngine):
    """An `Engine` whose main head comes from the exported files."""

    def __init__(self, exported: Exported, reference: Network) -> None:
        super().__init__(reference.engine)
        self._exported, self._model = exported, reference.model

    def encode(self, signals: Sequence[np.ndarray], mean: np.ndarray) -> list[Outputs]:
        return [{self._model.main_head: self._frames(signal)} for signal in signals]

    def transducer(self, head: str) -> Transducer:
        transducer = self._exported.transducer()
        assert transducer
        return transducer

    def _frames(self, signal: np.ndarray) -> np.ndarray:
        if len(signal) < self._model.inputs.span:
            return np.zeros((0, self._model.heads[self._model.main_head].output_width), np.float32)
        return self._exported.frames(signal)
