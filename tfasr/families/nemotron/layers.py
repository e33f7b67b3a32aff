"""Nemotron's encoder in Keras, on Parakeet's layers. `graph.py` is the same for LiteRT."""

from dataclasses import dataclass
from typing import Any, Self

import tensorflow as tf

from tfasr._errors import InputError
from tfasr.families.nemotron import FAMILY
from tfasr.families.nemotron.architecture import HIDDEN_KEY_COST, Architecture
from tfasr.families.nemotron.chunker import MEMORIES, memory_name
from tfasr.families.parakeet.convolutions import LogMelFeatures, Subsampling
from tfasr.families.parakeet.layers import Block
from tfasr.models.encoder import Encoded, PretrainedEncoder
from tfasr.models.layers import Layer, Projection, as_rows, shaped_like

Tensors = dict[str, tf.Tensor]

_NOT_TRAINED = (
    "tfasr cannot train a Nemotron model, since its trainers know neither chunks of changing size "
    "nor prompts. Give the model your words with --hotwords or --lm, or adapt Parakeet."
)


class Nemotron(PretrainedEncoder):
    """A call takes whole recordings, with the default look-ahead and prompt."""

    family = FAMILY

    def __init__(self, architecture: Architecture) -> None:
        super().__init__(architecture)
        self.features = LogMelFeatures(architecture)
        self.subsampling = Subsampling(architecture)
        self.blocks = [Block(architecture) for _ in range(architecture.num_layers)]
        self.prompt = _Prompt(architecture) if architecture.num_prompts else None

    def entry_layers(self) -> list[Layer]:
        return [self.features, self.subsampling]

    def enter(self, inputs: tf.Tensor, lengths: tf.Tensor, training: bool) -> tuple[Any, Any]:
        return self.subsampling(*self.features(inputs, lengths))

    def above(
        self, first: int, frames: tf.Tensor, lengths: tf.Tensor, training: bool, stop_at: tuple
    ) -> Encoded:
        context = _WholeRecordings(tf.shape(frames)[1], self.architecture)
        for block in self.blocks[first:]:
            frames = block(frames, lengths, training=training, context=context)
        if self.prompt:
            prompts = tf.fill(tf.shape(as_rows(frames))[:1], self.architecture.default_prompt)
            frames = self.prompt(frames, prompts)
        return Encoded(frames, lengths)

    def encode_chunks(self, inputs: Tensors) -> tuple[tf.Tensor, Tensors]:
        def with_margins(planes: tf.Tensor, layer: int) -> tf.Tensor:
            planes *= inputs[f"is_present_{layer}"][:, :, None, None]
            return tf.pad(planes, [(0, 0), (0, 0), self.architecture.subsampling_padding, (0, 0)])

        features = self.features.log_energies(inputs["samples"])
        frames = self.subsampling.convolve(features, with_margins)
        lengths = tf.fill(tf.shape(frames)[:1], tf.shape(frames)[1])
        new_rows: Tensors = {}
        for number, block in enumerate(self.blocks):
            frames = block(frames, lengths, context=_Chunks(inputs, number, new_rows))
        if self.prompt:
            frames = self.prompt(frames, inputs["prompts"])
        return as_rows(frames), new_rows

    @classmethod
    def fine_tuning_defaults(cls, architecture: Architecture, *, has_gpu: bool) -> dict[str, Any]:
        raise InputError(_NOT_TRAINED)

    def for_fine_tuning(self, *, num_layers: int, new_layers: int, mask_share: float) -> Self:
        raise InputError(_NOT_TRAINED)


ENCODER = Nemotron


class _WholeRecordings:
    """The `Context` of a batch of recordings. It hides the keys that a chunk does not see."""

    def __init__(self, time: tf.Tensor, architecture: Architecture) -> None:
        size = architecture.look_aheads[0] + 1
        chunks = tf.range(time) // size
        distances = chunks[:, None] - chunks
        is_seen = (distances >= 0) & (distances <= architecture.left_context // size)
        self.key_costs = tf.where(is_seen, 0.0, HIDDEN_KEY_COST)

    def with_past(self, frames: tf.Tensor, name: str) -> tf.Tensor:
        return frames


@dataclass
class _Chunks:
    """The `Context` of one block for a batch of chunks. It adds its rows to `new_rows`."""

    inputs: Tensors
    block: int
    new_rows: Tensors

    @property
    def key_costs(self) -> tf.Tensor:
        return self.inputs["key_costs"][:, None, None]

    def with_past(self, frames: tf.Tensor, name: str) -> tf.Tensor:
        output = memory_name(self.block, name)
        self.new_rows[output] = as_rows(frames)
        rows = tf.concat([self.inputs[f"past/{output}"], self.new_rows[output]], axis=0)
        return tf.gather(rows, self.inputs[MEMORIES[name]])


class _Prompt(Layer):
    """Two dense layers on each frame, with the one-hot vector of its prompt beside it."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        width, inner_width = architecture.width, architecture.prompt_width
        self.num_prompts = architecture.num_prompts
        self.expand = Projection(width + self.num_prompts, inner_width, "relu", initializer="zeros")
        self.contract = Projection(inner_width, width, initializer="zeros")

    def call(self, frames: tf.Tensor, prompts: tf.Tensor) -> tf.Tensor:
        vectors = tf.one_hot(prompts, self.num_prompts, dtype=frames.dtype)
        rows = tf.concat([as_rows(frames), vectors], axis=1)
        return shaped_like(frames, self.contract(self.expand(rows)))
