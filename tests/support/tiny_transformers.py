"""Saves tiny random models by transformers, each with its outputs.

Usage: python tiny_transformers.py FOLDER
"""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from filelock import FileLock

LAYER_NORMED = {"feat_extract_norm": "layer", "do_stable_layer_norm": True, "conv_bias": True}
VARIANTS = {
    "base": ("Wav2Vec2ForCTC", {}),
    "xls_r": ("Wav2Vec2ForCTC", {**LAYER_NORMED, "pad_token_id": 5}),
    "mixed": ("Wav2Vec2ForCTC", {"do_stable_layer_norm": True, "num_conv_pos_embeddings": 7}),
    "hubert": ("HubertForCTC", {"feat_proj_layer_norm": False}),
    "hubert_large": ("HubertForCTC", LAYER_NORMED),
    "pretraining": ("Wav2Vec2ForPreTraining", LAYER_NORMED),
    "bare_hubert": ("HubertModel", {}),
}
SIZES = {
    **{"conv_dim": [16, 16, 24], "conv_kernel": [10, 6, 8], "conv_stride": [5, 4, 8]},
    **{"hidden_size": 32, "intermediate_size": 48, "num_attention_heads": 2},
    **{"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2},
    **{"num_hidden_layers": 2, "vocab_size": 6},
}
WAVEFORM = np.random.default_rng(0).normal(0.02, 0.1, 20011).astype(np.float32)

PARAKEETS = {
    "parakeet_ctc": ("ParakeetForCTC", {}),
    "parakeet_tdt": (
        "ParakeetForTDT",
        {"attention_bias": False, "convolution_bias": False, "scale_input": False},
    ),
    "parakeet_rnnt": ("ParakeetForRNNT", {"convolution_bias": False, "subsampling_factor": 4}),
}
PARAKEET_SIZES = {
    **{"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2},
    **{"num_hidden_layers": 2, "conv_kernel_size": 5},
    **{"num_mel_bins": 16, "subsampling_conv_channels": 8},
}
# Each Parakeet is also saved as NAME_16k, with the front end that other programs compute.
USUAL_BANDS = 80
# At 8 kHz: the shortest input with a frame, an odd and an even number of frames, and 2.5 s.
PARAKEET_LENGTHS = (160, 759, 3200, 20011)
PARAKEET_TOKENS = ["<unk>", "\u2581", "\u2581a", "\u2581B", *"abcd", "."]
TOKEN_HISTORY = [3, 5, 1, 8]

NEMOTRONS = {
    "nemotron": ("NemotronAsrStreaming", {"attention_bias": False, "scale_input": False}),
    "nemotron_prompted": ("Nemotron3_5Asr", {"convolution_bias": False}),
}
# Samples, frames of look-ahead and language. The lengths end at each place within a frame.
NEMOTRON_CASES = [
    *((len(WAVEFORM), frames, None) for frames in (13, 6, 1, 0)),
    *((len(WAVEFORM), 6, language) for language in ("de", "zh")),
    *((length, 6, None) for length in (80, 759, *range(4321, 5000, 80))),
]


def saved(tmp_path_factory):
    """A copy of all the models. PyTorch makes them once for all workers, in another process."""
    if not all(map(importlib.util.find_spec, ("transformers", "torch"))):
        pytest.skip("transformers or PyTorch is not installed")
    base = tmp_path_factory.getbasetemp()
    originals = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "transformers"
    with FileLock(f"{originals}.lock"):
        if not originals.exists():
            subprocess.run([sys.executable, __file__, originals], check=True)
    return shutil.copytree(originals, tmp_path_factory.mktemp("sources"), dirs_exist_ok=True)


def save(folder, kind, changes):
    import torch
    import transformers

    torch.manual_seed(0)
    kind = getattr(transformers, kind)
    model = kind(kind.config_class(**{**SIZES, **changes})).eval().requires_grad_(False)
    for weight in model.parameters():  # Or else all biases would be 0, and all scales 1.
        weight += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    extractor = transformers.Wav2Vec2FeatureExtractor(
        do_normalize=bool(changes), sampling_rate=8000
    )
    extractor.save_pretrained(folder)
    tokens = list("|ABCE")
    tokens.insert(blank := model.config.pad_token_id, "<pad>")
    (folder / "vocab.json").write_text(json.dumps({token: k for k, token in enumerate(tokens)}))

    inputs = extractor(WAVEFORM, sampling_rate=8000, return_tensors="pt").input_values
    if hasattr(model, "lm_head"):
        order = [blank, *(k for k in range(len(tokens)) if k != blank)]
        outputs = model(inputs).logits.log_softmax(-1)[..., order]
    else:
        outputs = model.base_model(inputs).last_hidden_state
    np.save(folder / "outputs.npy", outputs[0].numpy())


def save_parakeet(folder, kind, changes):
    """`outputs.npz` has the classes in tfasr's order, where the blank is first and not last."""
    import torch
    import transformers

    model = random_parakeet(getattr(transformers, kind), changes)
    extractor = transformers.ParakeetFeatureExtractor(
        feature_size=16, sampling_rate=8000, hop_length=80, n_fft=256, win_length=200
    )
    vary_outputs(model, extractor(WAVEFORM, sampling_rate=8000, return_tensors="pt"))
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    tokenizer = tokenizer_of(PARAKEET_TOKENS)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "README.md").write_text("---\nlicense: cc-by-4.0\n---\n")

    blank = len(PARAKEET_TOKENS)
    order, outputs = [blank, *range(blank)], {}
    for length in PARAKEET_LENGTHS:
        inputs = extractor(WAVEFORM[:length], sampling_rate=8000, return_tensors="pt")
        encoded = model.encoder(**inputs, output_attention_mask=True)
        count = encoded.attention_mask.sum()
        if kind == "ParakeetForCTC":
            frames = model(**inputs).logits[0, :count].log_softmax(-1)[:, order]
            tokens = model.generate(**inputs)[0].unique_consecutive()
        else:
            frames = model.encoder_projector(encoded.last_hidden_state)[0, :count]
            tokens = model.generate(**inputs, max_new_tokens=1000).sequences[0]
        written = [token for token in tokens.tolist() if token != blank]
        text = tokenizer.decode(written, skip_special_tokens=False).replace("<unk>", "\u2047")
        outputs |= {f"frames_{length}": frames.numpy(), f"text_{length}": " ".join(text.split())}
    if kind != "ParakeetForCTC":
        history = torch.tensor([[blank, *TOKEN_HISTORY]])
        logits = model(**inputs, decoder_input_ids=history).logits[0, :count]
        outputs["logits"] = logits[..., [*order, *range(len(order), logits.shape[-1])]].numpy()
    np.savez(folder / "outputs.npz", **outputs)


def save_usual_parakeet(folder, kind, changes):
    import transformers

    model = random_parakeet(getattr(transformers, kind), {**changes, "num_mel_bins": USUAL_BANDS})
    extractor = transformers.ParakeetFeatureExtractor(feature_size=USUAL_BANDS)
    vary_outputs(model, extractor(WAVEFORM, sampling_rate=16000, return_tensors="pt"))
    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    tokenizer_of(PARAKEET_TOKENS).save(str(folder / "tokenizer.json"))
    (folder / "README.md").write_text("---\nlicense: cc-by-4.0\n---\n")


def tokenizer_of(tokens):
    import tokenizers

    pieces = tokenizers.models.Unigram([(token, -1.0) for token in tokens], unk_id=0)
    tokenizer = tokenizers.Tokenizer(pieces)
    tokenizer.add_special_tokens(["<unk>"])
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    tokenizer.decoder = tokenizers.decoders.Metaspace()
    return tokenizer


def save_nemotron(folder, kind, changes):
    """`outputs.npz` has the frames and the text of each case, under its number."""
    import transformers

    is_prompted = kind == "Nemotron3_5Asr"
    changes = {**changes, "sliding_window": 16}
    prompt_sizes = {"prompt_intermediate_size": 40} if is_prompted else {}
    model = random_parakeet(getattr(transformers, f"{kind}ForRNNT"), changes, **prompt_sizes)
    extractor = transformers.NemotronAsrStreamingFeatureExtractor(
        **{"feature_size": 16, "sampling_rate": 8000, "hop_length": 80, "n_fft": 256},
        win_length=200,
        mel_filters_dtype="bfloat16" if is_prompted else "float32",
    )
    tokenizer = tokenizer_of(PARAKEET_TOKENS)
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, unk_token="<unk>")
    processor = getattr(transformers, f"{kind}Processor")(extractor, wrapped)

    def inputs_of(length, look_ahead, language):
        inputs = extractor(WAVEFORM[:length], sampling_rate=8000, return_tensors="pt")
        if is_prompted:
            name = {None: "auto", "zh": "zh-CN"}.get(language, language)
            inputs["prompt_ids"] = processor._resolve_prompt_ids(name, 1)
        return {**inputs, "num_lookahead_tokens": look_ahead}

    # A random encoder's frames are much alike. The head must look at how they differ.
    frames = model.get_audio_features(**inputs_of(*NEMOTRON_CASES[0])).pooler_output[0]
    model.encoder_projector.weight /= frames.std(0).mean()
    model.encoder_projector.bias.sub_(frames.mean(0)).div_(frames.std(0).mean())
    blank = len(PARAKEET_TOKENS)
    model.joint.head.bias[blank] += 1
    model.save_pretrained(folder)
    processor.save_pretrained(folder)

    outputs = {}
    for number, case in enumerate(NEMOTRON_CASES):
        inputs = inputs_of(*case)
        encoded = model.get_audio_features(**inputs)
        outputs[f"frames_{number}"] = encoded.pooler_output[0, : encoded.attention_mask.sum()]
        tokens = model.generate(**inputs, max_new_tokens=1000).sequences[0].tolist()
        written = [token for token in tokens if token != blank]
        text = tokenizer.decode(written, skip_special_tokens=False).replace("<unk>", "\u2047")
        outputs[f"text_{number}"] = " ".join(text.split())
    np.savez(folder / "outputs.npz", **outputs)


def random_parakeet(kind, changes, **head_sizes):
    import torch

    torch.manual_seed(0)
    blank = len(PARAKEET_TOKENS)
    is_ctc = kind.__name__ == "ParakeetForCTC"
    head = {"blank_token_id": blank, "decoder_hidden_size": 24, "max_symbols_per_step": 3}
    config = kind.config_class(
        encoder_config={**PARAKEET_SIZES, **changes},
        vocab_size=blank + 1,
        **head_sizes,
        **({"pad_token_id": blank} if is_ctc else head),
    )
    model = kind(config).eval().requires_grad_(False)
    for weight in model.parameters():  # Each layer must change its input enough to be noticed.
        spread = 0.1 if weight.ndim == 1 else weight[0].numel() ** -0.5
        weight += spread * torch.randn_like(weight)
    for name, statistics in model.named_buffers():
        if name.endswith("running_mean"):
            statistics.normal_(0, 0.3)
        elif name.endswith("running_var"):
            statistics.uniform_(0.5, 2)
    if not is_ctc:
        model.generation_config.decoder_start_token_id = blank
        durations = range(blank + 1, model.joint.head.out_features)
        model.generation_config.suppress_tokens = list(durations) or None
        if durations:  # transformers would let a random TDT stay on one frame for ever.
            model.joint.head.bias[durations[0]] -= 3
    return model


def vary_outputs(model, inputs):
    """A random encoder's frames are much alike. The head must look at how they differ."""
    frames = model.encoder(**inputs).last_hidden_state[0]
    layer = model.ctc_head if hasattr(model, "ctc_head") else model.encoder_projector
    layer.weight /= frames.std(0).mean()
    layer.bias -= layer.weight.flatten(1) @ frames.mean(0)


if __name__ == "__main__":
    for name, variant in VARIANTS.items():
        save(Path(sys.argv[1], name), *variant)
    for name, variant in PARAKEETS.items():
        save_parakeet(Path(sys.argv[1], name), *variant)
        save_usual_parakeet(Path(sys.argv[1], f"{name}_16k"), *variant)
    for name, variant in NEMOTRONS.items():
        save_nemotron(Path(sys.argv[1], name), *variant)
