"""NVIDIA's Nemotron streaming models: a causal Parakeet whose attention works in chunks."""

from tfasr.families.family import Family
from tfasr.families.nemotron import converter, graph
from tfasr.families.nemotron.architecture import Architecture
from tfasr.families.nemotron.chunker import NemotronChunker

FAMILY = Family(
    name="nemotron",
    model_types=("nemotron_asr_streaming", "nemotron3_5_asr"),
    architecture=Architecture,
    check=converter.check,
    convert=converter.convert,
    graph=graph.encode,
    window_seconds=24,
    chunker=NemotronChunker,
)
