"""What a model needs of the windows in which it sees a recording."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tfasr.audio.planning import Plan, Window
from tfasr.decoding.pieces import Outputs, Piece
from tfasr.model_store.info import ModelInfo

_LONGEST_WINDOW_SECONDS = 24
_PAUSE_SECONDS = 0.6
# How far below the level of its input a model still recognises speech well.
_FEATURE_TOLERANCE_DB = 1.0
_WAVEFORM_TOLERANCE_DB = 12.0


class WindowNetwork(Protocol):
    """The network, as a family's own way to run a window sees it."""

    @property
    def model(self) -> ModelInfo:
        """What recognition knows about the model."""

    @property
    def language(self) -> str | None:
        """The language that the user has named, if any."""

    def encode(self, signal: np.ndarray) -> Outputs:
        """Runs the network once."""

    def piece(self, outputs: Outputs, positions: np.ndarray, history: tuple[int, ...]) -> Piece:
        """Makes a piece of a run's frames, which come after the tokens of `history`."""


@dataclass(frozen=True)
class WindowRules:
    """How a model sees a recording.

    Attributes:
        plan: How a long recording is divided.
        level_tolerance_db: A window is run in parts where speech lies further below its level.
            None for a model that does not normalise its input by the whole window.
        live_context_seconds: How much of the committed audio stays in a live window.
        languages: The ISO 639-1 codes of those that the model knows. Empty if they are not stated.
        run_window: A family's own way to run a window, with its repairs. The positions of its
            pieces count the window's frames.
    """

    plan: Plan
    level_tolerance_db: float | None = None
    live_context_seconds: float = 5.0
    languages: tuple[str, ...] = ()
    run_window: Callable[[WindowNetwork, Window], list[Piece]] | None = None


def usual_rules(model: ModelInfo) -> WindowRules:
    """Returns the rules for a model that was trained on single utterances of one speaker."""
    inputs = model.inputs
    if not model.takes_audio:
        return WindowRules(Plan(inputs.window_seconds))
    plan = Plan(min(inputs.window_seconds, _LONGEST_WINDOW_SECONDS), _PAUSE_SECONDS, _PAUSE_SECONDS)
    if inputs.normalization in ("global", "none"):
        return WindowRules(plan)
    is_waveform = inputs.normalization == "waveform"
    return WindowRules(plan, _WAVEFORM_TOLERANCE_DB if is_waveform else _FEATURE_TOLERANCE_DB)
