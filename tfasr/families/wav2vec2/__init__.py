"""wav2vec 2.0 (Baevski et al., 2020), and XLS-R and HuBERT, which share its encoder."""

from tfasr.families.family import Family
from tfasr.families.wav2vec2 import checkpoint, converter, graph
from tfasr.families.wav2vec2.architecture import Architecture

FAMILY = Family(
    name="wav2vec2",
    model_types=("wav2vec2", "hubert"),
    architecture=Architecture,
    check=converter.check,
    convert=converter.convert,
    restore=checkpoint.restore,
    graph=graph.encode,
    window_seconds=24,
)
