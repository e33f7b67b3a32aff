"""Recognises with an export in sherpa-onnx, onnx-asr and transformers, as their users do.

Usage: python other_runtimes.py WAVEFORMS.npz RESULTS.json FOLDER...

That runs transformers, which must not share a process with TensorFlow.
"""

import json
import sys
from pathlib import Path

import numpy as np


def sherpa_onnx_texts(folder, waveforms, rate=16000, **options):
    """The waveforms are one batch."""
    import sherpa_onnx

    new, tokens = sherpa_onnx.OfflineRecognizer, str(folder / "tokens.txt")
    if not (model := folder / "model.onnx").exists():
        parts = {}
        for part in ("encoder", "decoder", "joiner"):
            [path] = folder.glob(f"{part}*.onnx")
            parts[part] = str(path)
        recognizer = new.from_transducer(**parts, tokens=tokens, **{"model_type": "", **options})
    elif (folder / "tokens.txt").read_text().startswith("<blk>"):
        recognizer = new.from_omnilingual_asr_ctc(str(model), tokens, **options)
    else:
        recognizer = new.from_nemo_ctc(str(model), tokens, **options)
    streams = [recognizer.create_stream() for _ in waveforms]
    for stream, waveform in zip(streams, waveforms, strict=True):
        stream.accept_waveform(rate, waveform)
    recognizer.decode_streams(streams)
    return [" ".join(stream.result.text.split()) for stream in streams]


def onnx_asr_model(folder):
    import onnx_asr

    kind = json.loads((folder / "config.json").read_text())["model_type"]
    return onnx_asr.load_model(kind, folder, providers=["CPUExecutionProvider"])


def transformers_results(folder, waveforms):
    """The texts of the waveforms one by one and as a batch, and the frames of the first."""
    import torch
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(folder)
    kind = json.loads((folder / "config.json").read_text())["architectures"][0]
    model, loading = getattr(transformers, kind).from_pretrained(folder, output_loading_info=True)
    assert not any(loading.values()), loading
    rate = processor.feature_extractor.sampling_rate
    torch.set_grad_enabled(False)

    def inputs_of(batch):
        return processor(batch, sampling_rate=rate, return_tensors="pt", padding="longest")

    def texts_of(batch):
        if kind.endswith("CTC") and not kind.startswith("Parakeet"):
            texts = processor.batch_decode(model(**inputs_of(batch)).logits.argmax(-1))
        else:
            tokens = model.generate(**inputs_of(batch))
            texts = processor.batch_decode(getattr(tokens, "sequences", tokens))
        return [" ".join(text.split()) for text in texts]

    if kind.endswith("CTC"):
        frames = model(**inputs_of(waveforms[:1])).logits.log_softmax(-1)
    else:
        frames = model.get_audio_features(**inputs_of(waveforms[:1])).pooler_output
    pipeline = transformers.pipeline("automatic-speech-recognition", str(folder), device="cpu")
    return {
        "texts": [texts_of([waveform])[0] for waveform in waveforms],
        "batch_texts": texts_of(waveforms),
        "pipeline_text": pipeline(waveforms[0])["text"],
        "frames": frames[0].tolist(),
    }


if __name__ == "__main__":
    waveforms = list(np.load(sys.argv[1]).values())
    results = {
        Path(name).name: transformers_results(Path(name), waveforms) for name in sys.argv[3:]
    }
    Path(sys.argv[2]).write_text(json.dumps(results))
