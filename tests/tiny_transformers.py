"""Saves tiny random models by transformers, each with its outputs for one waveform.

Usage: python tiny_transformers.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np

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


if __name__ == "__main__":
    for name, variant in VARIANTS.items():
        save(Path(sys.argv[1], name), *variant)
