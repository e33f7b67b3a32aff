"""The sizes of a Nemotron model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tfasr.families.parakeet import architecture as parakeet

HIDDEN_KEY_COST = -1e4  # The softmax then gives a key no weight, and float16 can still hold it.


@dataclass(frozen=True, kw_only=True)
class Architecture(parakeet.Architecture):
    """A cache-aware FastConformer (Noroozi et al., 2023). Its features are not normalised.

    The frames form chunks. Each frame sees its whole chunk, and as many whole chunks before it
    as fit into the left context.

    Attributes:
        left_context: In frames.
        look_aheads: Those that it was trained with, and first its default. Each is the number of
            frames in a chunk, less one.
        has_rounded_filters: Whether the window and the mel filters are rounded to bfloat16.
        num_prompts: The size of the input for the language. It is 0 if there is none.
        prompt_width: That of the hidden layer that joins the prompt with each frame.
        default_prompt: The one under which the model tells the language from the speech.
        prompts: The others, by ISO 639-1 code.
    """

    is_causal: ClassVar[bool] = True

    left_context: int
    look_aheads: Sequence[int]
    has_rounded_filters: bool
    num_prompts: int
    prompt_width: int
    default_prompt: int
    prompts: Mapping[str, int]

    @property
    def span(self) -> int:
        """The fewest samples that give an output frame."""
        return self.frame_shift

    def distances(self) -> np.ndarray:
        """Returns how far a key may lie before its query at any look-ahead, the farthest first."""
        most = max(self.look_aheads)
        return np.arange(self.left_context + most, -most - 1, -1)

    def window(self) -> np.ndarray:
        return self._rounded(super().window())

    def mel_filters(self) -> np.ndarray:
        return self._rounded(super().mel_filters())

    def _rounded(self, values: np.ndarray) -> np.ndarray:
        import ml_dtypes

        if not self.has_rounded_filters:
            return values
        return values.astype(np.float32).astype(ml_dtypes.bfloat16).astype(np.float64)
