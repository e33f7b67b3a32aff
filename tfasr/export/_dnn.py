"""The signatures of an exported DNN."""

from typing import Any

import tensorflow as tf

from tfasr.frontend.batching import WAVEFORM_BATCH, map_valid
from tfasr.models.dnn import Dnn, MaskingDnn
from tfasr.ops.layers import without_padding


def enhancer_signatures(model: MaskingDnn) -> dict[str, Any]:
    """`serving_default` maps waveforms to waveforms, and `metadata` gives their rate."""

    @tf.function(input_signature=WAVEFORM_BATCH, autograph=False)
    def enhance(waveform: tf.Tensor, lengths: tf.Tensor) -> dict[str, tf.Tensor]:
        cleaned, _ = map_valid(model.enhance, waveform, lengths)
        missing = tf.shape(waveform)[1] - tf.shape(cleaned)[1]
        return {"waveform": tf.pad(cleaned, [[0, 0], [0, missing]]), "lengths": lengths}

    rate = {"sample_rate": model.sample_rate}
    metadata = tf.function(lambda: tf.nest.map_structure(tf.constant, rate), input_signature=[])
    return {"serving_default": enhance, "metadata": metadata}


def enhancer_litert_signatures(model: MaskingDnn) -> dict[str, Any]:
    """`serving_default`, for a batch of one waveform."""

    @tf.function(input_signature=[tf.TensorSpec([1, None], name="waveform")], autograph=False)
    def whole(waveform: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"waveform": model.enhance(waveform[0])[None]}

    return {"serving_default": whole}


def dnn_signatures(model: Dnn) -> dict[str, Any]:
    """`serving_default` maps frames to each head's outputs."""

    def joined(frames: tf.Tensor) -> tf.Tensor:
        outputs = model.on_frames(frames)
        return tf.concat([outputs[head.name] for head in model.heads], axis=1)

    signature = [tf.TensorSpec([None, None, len(model.mean)], name="features"), WAVEFORM_BATCH[1]]

    @tf.function(input_signature=signature, autograph=False)
    def serve(features: tf.Tensor, lengths: tf.Tensor) -> dict[str, tf.Tensor]:
        padded, _ = map_valid(joined, features, lengths)
        parts = tf.split(padded, [head.width for head in model.heads], axis=2)
        outputs = {"lengths": lengths}
        for head, part in zip(model.heads, parts, strict=True):
            outputs[head.name] = part
            if head.counts:
                scaled = without_padding(part - head.log_prior(), lengths)
                outputs[f"{head.name}_log_likelihoods"] = scaled
        return outputs

    return {"serving_default": serve}
