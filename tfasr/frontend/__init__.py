"""Features, normalisation and augmentation, in TensorFlow's own ops so that they export."""

from tfasr.frontend._augment import change_speed, spec_augment
from tfasr.frontend.context import add_deltas, splice
from tfasr.frontend.features import fbank, log_spectrogram, mfcc
from tfasr.frontend.normalization import normalize

__all__ = [
    "add_deltas",
    "change_speed",
    "fbank",
    "log_spectrogram",
    "mfcc",
    "normalize",
    "spec_augment",
    "splice",
]
