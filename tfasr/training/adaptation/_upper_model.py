"""The part of a pretrained model that learns: its upper blocks and its head."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfasr.families import family_of_encoder
from tfasr.model_store.files import Description
from tfasr.models.encoder import encoder_class
from tfasr.models.heads import BUILT_IN_HEADS, TransducerHead
from tfasr.models.heads.targets import BandedLabels, Labels
from tfasr.models.heads.transducer_greedy import greedy_tokens
from tfasr.models.weight_names import named_variables, named_weights
from tfasr.training.adaptation._examples import Batch
from tfasr.training.adaptation._initial_model import HEAD, HEAD_NAME, NEW_LAYERS, head_units
from tfasr.training.adaptation._low_rank import LowRankUpdate, add_low_rank_updates
from tfasr.training.adaptation._variation import masked, stretched


class UpperModel:
    """Takes the cached frames under the block `first`. The frozen blocks are never loaded.

    A pretrained head stays as it is, and so keeps what it knows of each language.

    Args:
        described: The content of the adapted model's `model.json`.
        first: The number of frozen blocks.
        arrays: The pretrained weights of the whole model, by name.
        rank: That of the dense layers' updates. With 0, all weights of the blocks learn.
        is_head_new: Whether the head and the new layers under it learn, from random weights.

    Attributes:
        trainable: The variables that learn, by name.
        pretrained: The names of those among them that are the initial model's own weights.
        states: The other variables that training changes, by name.
    """

    def __init__(
        self,
        described: Description,
        first: int,
        arrays: Mapping[str, np.ndarray],
        *,
        rank: int,
        is_head_new: bool,
    ) -> None:
        family = family_of_encoder(described["encoder"])
        assert family
        sizes: Any = family.architecture(**described["encoder"][family.name])
        upper = dataclasses.replace(sizes, num_layers=sizes.num_layers - first)
        self.width = sizes.width
        self.frame_seconds = sizes.block_hop / described["frontend"]["waveform_rate"]
        self._encoder: Any = encoder_class(family)(upper)
        self._upsampling = sizes.upsampling
        settings = dict(described["heads"][HEAD_NAME]["layer"])
        self.head = BUILT_IN_HEADS[settings.pop("class")](head_units(described), **settings)
        self._new_layers = self._encoder.new_layers
        self.head.build((None, None, (self._new_layers or sizes).width))
        self._seeds, self._is_head_new = keras.random.SeedGenerator(), is_head_new

        blocks = {f"encoder/blocks/{n}": b for n, b in enumerate(self._encoder.blocks, first)}
        block_weights = _by_name(blocks, named_weights)
        top = {HEAD: self.head, **({NEW_LAYERS: self._new_layers} if self._new_layers else {})}
        top_weights = _by_name(top, named_weights)
        for name, weight in (block_weights if is_head_new else block_weights | top_weights).items():
            weight.assign(arrays[name])
        self.pretrained = frozenset(() if rank else block_weights)
        self._whole = {name: block_weights[name] for name in sorted(self.pretrained)}
        if is_head_new:
            self._whole |= top_weights
        self.trainable = {k: v.value for k, v in self._whole.items() if v.trainable}
        states = _by_name(blocks | top, named_variables) | {"masks": self._seeds.state}
        self.states = {k: v.value for k, v in states.items() if not v.trainable}

        self._updates: dict[str, LowRankUpdate] = {}
        names = {id(weight): name for name, weight in block_weights.items()}
        for block in blocks.values() if rank else ():
            for projection in add_low_rank_updates(block, rank):
                self._updates[names[id(projection.kernel)]] = projection.update
        for name, update in self._updates.items():
            self.trainable |= {f"{name}/down": update.down.value, f"{name}/up": update.up.value}

    def standardize_for(self, utterances: Sequence[np.ndarray]) -> None:
        """Fits the new layers' input to the cached `[time, width]` frames of some utterances."""
        outputs = []
        for rows in utterances:
            frames, lengths = tf.constant(rows[None]), tf.constant([len(rows)])
            for block in self._encoder.blocks:
                frames = block(frames, lengths)
            outputs.append(frames[0].numpy())
        self._new_layers.standardize_for(np.concatenate(outputs))

    def varied(self, batch: Batch) -> Batch:
        """The batch to train on. Under a pretrained head, the frames keep their times."""
        batch = masked(batch, self._seeds)
        return stretched(batch, self._seeds) if self._is_head_new else batch

    def outputs(self, batch: Batch, training: bool) -> tf.Tensor:
        """What the head makes of a batch."""
        return self.head(self._encoder.above(0, batch.frames, batch.lengths, training, ()).frames)

    def losses(self, outputs: tf.Tensor, batch: Batch) -> tf.Tensor:
        """`[batch]` training losses, which are `inf` where the labels do not fit the frames."""
        targets: Labels | BandedLabels = Labels(batch.labels, batch.label_lengths)
        if isinstance(self.head, TransducerHead):
            targets = BandedLabels(batch.labels, batch.label_lengths, batch.cells)
        return self.head.loss(outputs, self._upsampling * batch.lengths, targets, training=True)

    def greedy(self, outputs: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """`[batch, steps]` classes that spell the best text. Blanks lie between and after them."""
        if isinstance(self.head, TransducerHead):
            return greedy_tokens(self.head, outputs, lengths)[0].classes
        best = tf.argmax(outputs, axis=2, output_type=tf.int32)
        is_new = best != tf.pad(best, [[0, 0], [1, 0]])[:, :-1]
        is_valid = tf.sequence_mask(self._upsampling * lengths, tf.shape(best)[1])
        return tf.where(is_new & is_valid, best, 0)

    def changed_weights(
        self, arrays: Mapping[str, np.ndarray], share: float
    ) -> dict[str, np.ndarray]:
        """The ordinary weights that lie `share` of the way from `arrays` to what was learned."""
        changed = {k: arrays[k] + share * update.change() for k, update in self._updates.items()}
        for name, weight in self._whole.items():
            changed[name] = weight.numpy()
        for name in self.pretrained:
            changed[name] = (1 - share) * arrays[name] + share * changed[name]
        return changed


def _by_name(
    parts: Mapping[str, keras.layers.Layer],
    variables_of: Callable[[keras.layers.Layer], dict[str, keras.Variable]],
) -> dict[str, keras.Variable]:
    return {
        f"{prefix}/{name}": variable
        for prefix, layer in parts.items()
        for name, variable in variables_of(layer).items()
    }
