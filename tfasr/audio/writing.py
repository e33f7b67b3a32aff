"""Encodes samples as an audio file."""

import io

import numpy as np
import soundfile


def wav_bytes(samples: np.ndarray, sample_rate: int) -> bytes:
    """Encodes 16-bit WAV, or float WAV if the samples would clip."""
    buffer = io.BytesIO()
    subtype = "FLOAT" if np.abs(samples).max(initial=0) > 1 else "PCM_16"
    soundfile.write(buffer, samples, sample_rate, subtype, format="WAV")
    return buffer.getvalue()
