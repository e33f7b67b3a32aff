"""Imports a Nemotron model of the full size with random weights, for timing.

Usage: python -m benchmarks.random_nemotron OUTPUT

It has the sizes of nvidia/nemotron-3.5-asr-streaming-0.6b, whose prompt and 13,088 classes make it
the slower of the two. On the demo's speech it writes about 11 tokens a second, which is more
than real speech has.
"""

import itertools
import sys
import tempfile

import numpy as np
import tokenizers
import torch
import transformers

import tfasr
from benchmarks.serving import RATE, utterances

SHARE_OF_FRAMES_WITH_A_TOKEN = 0.4  # Before the first token. It is higher after that.
MEL_BINS = 128


def save_source(folder: str) -> None:
    torch.manual_seed(0)
    config = transformers.Nemotron3_5AsrConfig(
        encoder_config={"num_mel_bins": MEL_BINS}, max_symbols_per_step=1
    )
    model = transformers.Nemotron3_5AsrForRNNT(config).eval().requires_grad_(False)
    extractor = transformers.NemotronAsrStreamingFeatureExtractor(feature_size=MEL_BINS)
    speech = np.concatenate(list(itertools.islice(utterances(None), 3)))
    inputs = extractor(speech, sampling_rate=RATE, return_tensors="pt")

    # A random encoder's frames are much alike. The head must look at how they differ.
    frames = model.get_audio_features(**inputs, num_lookahead_tokens=6).pooler_output[0]
    mean, spread = frames.mean(0), frames.std(0).mean()
    model.encoder_projector.weight /= spread
    model.encoder_projector.bias.sub_(mean).div_(spread)
    blank = config.blank_token_id
    logits = model.joint(model.decoder(torch.tensor([[blank]]))[0], (frames - mean) / spread)
    leads = logits[:, :blank].max(1).values - logits[:, blank]
    model.joint.head.bias[blank] += leads.quantile(1 - SHARE_OF_FRAMES_WITH_A_TOKEN)

    model.save_pretrained(folder)
    extractor.save_pretrained(folder)
    words = [(f"\u2581w{number}", -1.0) for number in range(blank)]
    tokenizers.Tokenizer(tokenizers.models.Unigram(words, unk_id=0)).save(
        f"{folder}/tokenizer.json"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as source:
        save_source(source)
        tfasr.pretrained.import_model(source, sys.argv[1], weights="int8")
