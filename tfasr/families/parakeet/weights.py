"""How transformers names and lays out a Parakeet model's weights, and how tfasr does."""

from typing import Any

import numpy as np

from tfasr.families.parakeet.architecture import SUBSAMPLING_KERNEL_SIZE, Architecture
from tfasr.families.renaming import Renaming


def add_encoder(renaming: Renaming, architecture: Architecture, config: dict[str, Any]) -> None:
    """Adds the weights under `encoder/`. `config` is transformers' `encoder_config`."""
    width, has_bias = architecture.width, config["attention_bias"]
    _add_subsampling(renaming, architecture)
    if config["scale_input"]:
        renaming.fold_scale("encoder/subsampling/projection", width**0.5)
    for number in range(architecture.num_layers):
        ours, theirs = f"encoder/blocks/{number}", f"encoder.layers.{number}"
        for half, name in (("first_half", "feed_forward1"), ("second_half", "feed_forward2")):
            shape = width, architecture.inner_width
            expand, contract = f"{theirs}.{name}.linear1", f"{theirs}.{name}.linear2"
            renaming.norm(f"{ours}/{half}/norm", f"{theirs}.norm_{name}", width)
            renaming.dense(f"{ours}/{half}/expand", expand, shape=shape, has_bias=has_bias)
            renaming.dense(
                f"{ours}/{half}/contract", contract, shape=shape[::-1], has_bias=has_bias
            )
        renaming.norm(f"{ours}/attention/norm", f"{theirs}.norm_self_att", width)
        _add_attention(renaming, f"{ours}/attention", f"{theirs}.self_attn", architecture, has_bias)
        renaming.norm(f"{ours}/convolution/norm", f"{theirs}.norm_conv", width)
        _add_convolution(
            renaming,
            f"{ours}/convolution",
            f"{theirs}.conv",
            architecture,
            config["convolution_bias"],
        )
        renaming.norm(f"{ours}/norm", f"{theirs}.norm_out", width)


def add_ctc_head(renaming: Renaming, ours: str, width: int, order: list[int]) -> None:
    """Adds a CTC head, with its classes in this order."""
    kernel = renaming.take("ctc_head.weight", len(order), width, 1)[order, :, 0].T
    bias = renaming.take_bias("ctc_head", len(order))[order]
    renaming.add(f"{ours}/projection", kernel=kernel, bias=bias)
    renaming.add_uniform_prior(ours, len(order))


def add_transducer_head(
    renaming: Renaming, ours: str, encoder_width: int, order: list[int], layer: dict[str, Any]
) -> None:
    """Adds a transducer head with the settings `layer`, and with its classes in this order."""
    width = layer["width"]
    renaming.dense(f"{ours}/projection", "encoder_projector", shape=(encoder_width, width))
    embedding = renaming.take("decoder.embedding.weight", len(order), width)
    renaming.add(ours, embedding=embedding[order])
    for number in range(layer["num_layers"]):
        parts = f"ih_l{number}", f"hh_l{number}"  # For the input, and for the layer's last output.
        kernels = [renaming.take(f"decoder.lstm.weight_{part}", 4 * width, width) for part in parts]
        bias = renaming.take_sum([f"decoder.lstm.bias_{part}" for part in parts], 4 * width)
        renaming.add(f"{ours}/lstms/{number}", kernel=np.hstack(kernels).T, bias=bias)
    renaming.dense(f"{ours}/prediction", "decoder.decoder_projector", shape=(width, width))

    outputs = [*order, *range(len(order), len(order) + len(layer["durations"]))]
    kernel = renaming.take("joint.head.weight", len(outputs), width)[outputs].T
    bias = renaming.take_bias("joint.head", len(outputs))[outputs]
    renaming.add(f"{ours}/joiner", kernel=kernel, bias=bias)


def _add_subsampling(renaming: Renaming, architecture: Architecture) -> None:
    ours, theirs = "encoder/subsampling", "encoder.subsampling"
    channels, size = architecture.subsampling_channels, SUBSAMPLING_KERNEL_SIZE

    def planar(name: str) -> tuple[np.ndarray, np.ndarray]:
        layer = f"{theirs}.{name}"
        kernel = renaming.take(f"{layer}.weight", channels, 1, size, size)
        return kernel.transpose(2, 3, 1, 0), renaming.take_bias(layer, channels)

    kernel, bias = planar("conv_in" if architecture.is_causal else "layers.0")
    renaming.add(ours, kernel=kernel, bias=bias)
    for number in range(architecture.subsampling_layers - 1):
        if architecture.is_causal:
            names = f"layers.{number}.depthwise_conv", f"layers.{number}.pointwise_conv"
        else:  # transformers counts the activations too.
            names = f"layers.{2 + 3 * number}", f"layers.{3 + 3 * number}"
        kernel, bias = planar(names[0])
        renaming.add(f"{ours}/separable/{number}", taps=kernel[:, :, 0], bias=bias)
        pointwise = f"{theirs}.{names[1]}"
        kernel = renaming.take(f"{pointwise}.weight", channels, channels, 1, 1)[:, :, 0, 0].T
        bias = renaming.take_bias(pointwise, channels)
        renaming.add(f"{ours}/separable/{number}/projection", kernel=kernel, bias=bias)

    width, bands = architecture.width, architecture.subsampled_bands
    kernel = renaming.take(f"{theirs}.linear.weight", width, channels * bands)
    kernel = kernel.reshape(width, channels, bands).T.reshape(bands * channels, width)
    bias = renaming.take_bias(f"{theirs}.linear", width)
    renaming.add(f"{ours}/projection", kernel=kernel, bias=bias)


def _add_attention(
    renaming: Renaming, ours: str, theirs: str, architecture: Architecture, has_bias: bool
) -> None:
    width, heads = architecture.width, architecture.num_heads
    inputs = (f"{theirs}.{part}_proj" for part in "qkv")
    renaming.dense(f"{ours}/inputs", *inputs, shape=(width, width), has_bias=has_bias)
    renaming.dense(
        f"{ours}/output_projection", f"{theirs}.o_proj", shape=(width, width), has_bias=has_bias
    )
    renaming.add(
        ours,
        position_kernel=renaming.take(f"{theirs}.relative_k_proj.weight", width, width).T,
        content_bias=renaming.take(f"{theirs}.bias_u", heads, width // heads),
        position_bias=renaming.take(f"{theirs}.bias_v", heads, width // heads),
    )


def _add_convolution(
    renaming: Renaming, ours: str, theirs: str, architecture: Architecture, has_bias: bool
) -> None:
    """A batch norm is folded into the depthwise convolution before it."""
    width = architecture.width
    for name, layer, outputs in (
        ("gated", f"{theirs}.pointwise_conv1", 2 * width),
        ("projection", f"{theirs}.pointwise_conv2", width),
    ):
        kernel = renaming.take(f"{layer}.weight", outputs, width, 1)[:, :, 0].T
        bias = renaming.take_bias(layer, outputs, has_bias)
        renaming.add(f"{ours}/{name}", kernel=kernel, bias=bias)

    depthwise = f"{theirs}.depthwise_conv"
    taps = renaming.take(f"{depthwise}.weight", width, 1, architecture.kernel_size)[:, 0].T
    bias = renaming.take_bias(depthwise, width, has_bias)
    renaming.add(ours, taps=taps, bias=bias)
    if architecture.is_causal:
        renaming.norm(f"{ours}/inner_norm", f"{theirs}.norm", width)
    else:
        renaming.fold_batch_norm(ours, f"{theirs}.norm", width)
