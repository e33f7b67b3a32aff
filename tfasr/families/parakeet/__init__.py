"""NVIDIA's Parakeet: a FastConformer encoder under a CTC, RNN-T or TDT head."""

from tfasr.families.family import Family
from tfasr.families.parakeet import converter, graph
from tfasr.families.parakeet.architecture import Architecture

FAMILY = Family(
    name="parakeet",
    model_types=("parakeet_tdt", "parakeet_rnnt", "parakeet_ctc"),
    architecture=Architecture,
    check=converter.check,
    convert=converter.convert,
    graph=graph.encode,
    window_seconds=24,
    is_adapted=True,
)
