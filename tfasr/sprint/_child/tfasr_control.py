"""The module that RASR loads. It needs only the standard library and NumPy.

RASR dictates the names here, and passes arguments by keyword. It takes one of three routes:

- automata: `run_control_loop` serves requests;
- lattice loss: for each tag that `getSegmentList` yields, RASR calls the layer's `forward`,
  `notify_segment_loss`, and the layer's `backpropagate`;
- criterion: for each tag, RASR calls `process_segment`.

An exception that reached RASR would end it, so faults go back to the parent as replies.
"""

from __future__ import annotations

import socket
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tfasr_wire

_FRAME_TOLERANCE = 2  # RASR and Kaldi count the frames at an utterance's end differently.
_EXPORT = "export_allophone_state_fsa_by_segment_name"


class _Control:
    """The link to the parent, the request being served, and the reply so far."""

    def __init__(self, config: str) -> None:
        self.options = dict(item.partition(":")[::2] for item in config.split(","))
        self.link = socket.socket(fileno=int(self.options["tfasr_fd"]))
        self.callback: Callable[..., Any] = _not_initialised
        self.version = 0
        self.request: dict[str, Any] = {}
        self.reply: dict[str, Any] = {}
        self.frames = np.zeros(0, int)

    def requests(self, kind: str) -> Iterator[str]:
        """Yields the tag of each request, and sends `reply` when resumed."""
        while True:
            try:
                self.request = tfasr_wire.decode(self.link.recv)
            except (EOFError, ConnectionError):
                return
            self.reply = {}
            if self.version < int(self.options["minPythonControlVersion"]):
                self.reply["error"] = f"its control version {self.version} is too old"
            elif self.request["kind"] != kind:
                self.reply["error"] = f"it is configured to give {kind}, not {self.request['kind']}"
            else:
                yield self.request["tag"]
            echo = {"id": self.request["id"], "tag": self.request["tag"]}
            self.link.sendall(tfasr_wire.encode({**self.reply, **echo}))

    def run_control_loop(self, callback: Callable[..., Any], **_: Any) -> None:
        for tag in self.requests("automata"):
            try:
                states, _count, edges, weights = callback(_EXPORT, tag)
                self.reply = {"states": states, "edges": edges.reshape(3, -1), "weights": weights}
            except Exception as error:
                self.reply = {"error": f"{type(error).__name__}: {error}"}

    def scores_for(self, count: int, classes: int) -> np.ndarray:
        """The request's `[classes, count]` log posteriors, or zeros if they do not fit."""
        scores, stride = self.request["log_posteriors"], self.request["stride"]
        slack = stride - 1 + _FRAME_TOLERANCE if stride else 0
        stride = stride or 1
        if (
            abs(len(scores) * stride - count) > slack
            or scores.shape[1] != classes
            or not len(scores)
        ):
            self.reply["error"] = (
                f"it has {count} frames and {classes} classes, but the log posteriors have "
                f"{len(scores) * stride} and {scores.shape[1]}"
            )
            return np.zeros((classes, count), np.float32, order="F")
        self.frames = np.minimum((np.arange(count) + stride // 2) // stride, len(scores) - 1)
        return np.asfortranarray(scores[self.frames].T)

    def take_error_signal(self, signal: np.ndarray) -> None:
        if "error" not in self.reply:
            summed = np.zeros_like(self.request["log_posteriors"])
            np.add.at(summed, self.frames, signal.T)
            self.reply["error_signal"] = summed

    def init_segment(self, segment_name: str, **_: Any) -> None:
        if segment_name != self.request["tag"]:
            self.reply["error"] = f"it worked on {segment_name} instead"

    def notify_segment_loss(self, segment_name: str, loss: float, **_: Any) -> None:
        self.init_segment(segment_name)
        self.reply["loss"] = float(loss)

    def init_processing(self, **_: Any) -> None:
        """There is nothing to set up."""

    def process_segment(self, name: str, orthography: bytes | str, **_: Any) -> None:
        self.init_segment(name)
        text = orthography.decode() if isinstance(orthography, bytes) else orthography
        try:
            loss, signal = self.callback(
                "calculate_criterion",
                posteriors=np.asfortranarray(self.request["log_posteriors"].T),
                orthography=" ".join(text.split()) + " ",
                output_error_type="error-signal",
                segment_name=name,
            )
        except Exception as error:
            self.reply["error"] = f"{type(error).__name__}: {error}"
            return
        if loss == 0 and not signal.any():
            self.reply["error"] = "it has no sequence criterion here. Use lattice-processor"
        elif loss is not None:
            self.reply.update(loss=float(loss), error_signal=signal.T)

    def exit(self, **_: Any) -> None:
        """The link closes with the process."""


def _not_initialised(*_: Any, **__: Any) -> None:
    raise RuntimeError("RASR did not call init; enable python-control")


_controls: list[_Control] = []


def _control(config: str) -> _Control:
    if not _controls:
        _controls.append(_Control(config))
    return _controls[0]


def init(callback: Callable[..., Any], version_number: int, config: str, **_: Any) -> _Control:
    control = _control(config)
    control.callback, control.version = callback, version_number
    return control


def getSegmentList(segmentList: list[str], config: str, **_: Any) -> Iterator[str]:
    control, known = _control(config), set(segmentList)
    for tag in control.requests("losses"):
        if tag in known:
            yield tag
        else:
            control.reply["error"] = (
                f"its corpus has no such segment; one is {min(known, default='')}"
            )


class SprintNnPythonLayer:
    """Stands in RASR's network for ours."""

    def __init__(self, config: str, **_: Any) -> None:
        self._control, self._classes, self._input_shape = _control(config), 0, (0, 0)

    def setOutputDimension(self, size: int) -> None:
        self._classes = size

    def isTrainable(self) -> bool:
        return True

    def getNumberOfFreeParameters(self) -> int:
        return 0

    def forward(self, input: list[np.ndarray]) -> np.ndarray:
        self._input_shape = input[0].shape
        return self._control.scores_for(self._input_shape[1], self._classes)

    def backpropagate(self, errorSignalIn: np.ndarray) -> tuple[np.ndarray]:
        self._control.take_error_signal(errorSignalIn)
        return (np.zeros(self._input_shape, np.float32),)

    def _ignore(self, **_: Any) -> None:
        """The layer has no parameters, and does not read its input."""

    setInputDimension = initializeNetworkParameters = finalize = _ignore
    loadNetworkParameters = saveNetworkParameters = _ignore
