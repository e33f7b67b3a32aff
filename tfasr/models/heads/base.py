"""The contract between a head and the model, the trainers and the engines."""

from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from tfasr.automata import Topology
from tfasr.data.targets import TargetSource
from tfasr.decoding.transducer import Transducer
from tfasr.model_store.info import HeadInfo
from tfasr.models.heads.criteria import Criterion
from tfasr.units import Units


class BaseHead(keras.layers.Layer):
    """Maps the encoder's `[batch, time, width]` frames to the float32 inputs of a loss or a search.

    Args:
        units: What the classes stand for.
        tap: The encoder's inner layer to sit on; by default its top.
        isolate: Keep the losses of higher heads from training the layers under the tap.
        weight: Multiplies the loss.

    Attributes:
        criterion: Computes the loss of a head that scores frames, and has its source of targets.
    """

    def __init__(
        self, units: Units, *, tap: str | None = None, isolate: bool = False, weight: float = 1.0
    ) -> None:
        super().__init__(dtype="float32")
        self.units = units
        self.tap = tap
        self.isolate = isolate
        self.weight = weight
        self.criterion: Criterion | None = None

    def loss(
        self, outputs: tf.Tensor, lengths: tf.Tensor, targets: Any, /, *, training: bool
    ) -> tf.Tensor:
        """The `[batch]` losses for what `call` returned. An `inf` leaves its utterance out."""
        raise NotImplementedError

    def guided_targets(
        self, targets: Any, outputs: Mapping[str, tf.Tensor], lengths: tf.Tensor
    ) -> Any:
        """The targets for `loss`, which may draw on what the other heads returned, by name."""
        return targets

    def why_no_training(self) -> str:
        """Empty if the head can be trained. Otherwise it completes "The text head ..."."""
        raise NotImplementedError

    def for_search(self, outputs: tf.Tensor) -> tf.Tensor:
        """Turns what `call` returns into what the head's search takes."""
        raise NotImplementedError

    def info(self) -> HeadInfo:
        """What recognition needs to know about this head, and so which search it gets."""
        raise NotImplementedError

    def transducer(self) -> Transducer:
        """The prediction network and the joiner, if `info` says that this is a transducer."""
        raise NotImplementedError

    @property
    def target_source(self) -> TargetSource | None:
        """Makes the targets of `loss` in the input pipeline."""
        return self.criterion.source if self.criterion else None

    @property
    def topology(self) -> Topology | None:
        """The CTC or HMM topology of this head's units."""
        return self.units.topology

    @property
    def num_classes(self) -> int:
        """The number of classes, including the blank or silence."""
        return self.units.num_classes

    def get_config(self) -> dict[str, Any]:
        """The arguments after `units`."""
        return {"tap": self.tap, "isolate": self.isolate, "weight": self.weight}
