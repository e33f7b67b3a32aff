"""The search in a SavedModel beside the native one, under the trigram of novels, on one thread.

Usage: python -m benchmarks.saved_search WORK --speech DIR... [--whole MODEL] [--scores MODEL]

Each DIR is a Kaldi directory. Each SavedModel runs in a process that has no tfasr, and is compared
with the native search of the same network's scores. WORK keeps the graphs and the scores.

--whole exports a model of tfasr's own, such as a recipe's. --scores is for a network that is slow:
it runs once, and the SavedModel holds only the search. --untrained adds the network that the recipe
has for ten hours, with all phones of the dictionary. Its scores are flat, which is the worst case.
"""

import argparse
import dataclasses
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.harness import DATA, header, row, use_threads

use_threads(1, with_torch=False)

import tensorflow as tf

import tfasr
from tfasr.config import DecodeConfig, EncoderConfig, FrontendConfig
from tfasr.export._text import GraphTranscriber
from tfasr.formats.arpa import ArpaFile
from tfasr.formats.corpora import read_corpus
from tfasr.frontend.frontend import Frontend
from tfasr.inference import stored_decode_config
from tfasr.inference.frame_searcher import FrameSearcher
from tfasr.inference.hotwords import extended
from tfasr.inference.loading import keras_network, load_network
from tfasr.model_store.graphs import Decoder, GraphStore, write_decoder
from tfasr.model_store.info import ModelInfo
from tfasr.models import Head, SpeechModel, load_model, save_model
from tfasr.units import Characters, Phones

RUNNER = Path(__file__).with_name("run_export.py")
RATE = 16000
UNTRAINED_UTTERANCES = 5
LEXICON = tfasr.formats.read_lexicon(DATA / "librispeech/cmudict.txt.gz")
LM = ArpaFile.load(DATA / "librispeech/novels.arpa.gz")
Arrays = dict[str, np.ndarray]


def waveforms_of(directory: Path) -> Arrays:
    """The audio of a Kaldi directory, by id."""
    splits = read_corpus(directory).splits.values()
    return {u.id: tfasr.formats.read_audio(u.audio, sample_rate=RATE) for s in splits for u in s}


def novels_searcher(model: ModelInfo, config: DecodeConfig) -> tuple[str, FrameSearcher]:
    """The graph's key, and the search of a head of phones if there is one, or else of the text."""
    head = model.head_for_words(uses_lexicon=True)
    units = model.heads[head].units
    lexicon = None if units.writes_words else LEXICON
    key, graph = GraphStore(arguments.work).graph(head, units, lexicon, LM)
    config = dataclasses.replace(config, search="graph", head=head)
    return key, FrameSearcher(model, config, extended(graph, units, config))


def compare(name: str, export: Path, inputs: Arrays, scores: Arrays, by: FrameSearcher) -> None:
    """Prints a row. `inputs` are what the export takes, and `scores` what the search does."""
    native, start = {}, time.process_time()
    for key, log_probs in scores.items():
        search = by.begin(with_words=False, nbest=1)
        search.advance(log_probs)
        native[key] = " ".join(search.words())
    native_seconds = time.process_time() - start
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        np.savez(file.name, **inputs)
        command = sys.executable, "-P", RUNNER, export, file.name
        printed = subprocess.run(command, capture_output=True, check=True).stdout
    seconds, texts = json.loads(printed)
    speech_seconds = sum(map(len, scores.values())) * by.model.frame_seconds
    megabytes = sum(path.stat().st_size for path in export.rglob("*") if path.is_file()) / 1e6
    words = sum(len(text.split()) for text in native.values())
    agreement = 100 - tfasr.decoding.score(native, texts).wer if words else ""
    factors = seconds / speech_seconds, native_seconds / speech_seconds
    row(name, megabytes, round(speech_seconds), words, agreement, *factors)


def measure_whole(name: str, model: SpeechModel, sets: dict[str, Arrays]) -> None:
    """Exports a network with the search, under its default weights."""
    network = keras_network(model)
    key, searcher = novels_searcher(network.model, DecodeConfig())
    with tempfile.TemporaryDirectory() as scratch:
        save_model(model, directory := Path(scratch, "model"))
        GraphStore(arguments.work).copy(key, GraphStore(directory))
        write_decoder(directory, Decoder(searcher.config, {searcher.head: key}))
        tfasr.export.export_saved_model(directory, export := Path(scratch, "export"))
        no_mean = np.zeros(0, np.float32)
        for title, waveforms in sets.items():
            outputs = {k: network.engine.encode([v], no_mean)[0] for k, v in waveforms.items()}
            scores = {key: by_head[searcher.head] for key, by_head in outputs.items()}
            compare(f"{name}, {title}", export, waveforms, scores, searcher)


def measure_search(directory: Path, sets: dict[str, Arrays]) -> None:
    """Exports the search alone, under the model's stored weights."""
    network = load_network(directory, threads=1)
    _, searcher = novels_searcher(network.model, stored_decode_config(directory))
    transcriber = GraphTranscriber(searcher)
    features = tf.TensorSpec([None, None, searcher.units.num_classes], name="features")

    @tf.function(input_signature=[features, tf.TensorSpec([None], tf.int32)], autograph=False)
    def serve(features: tf.Tensor, lengths: tf.Tensor) -> dict[str, tf.Tensor]:
        return {"text": transcriber({searcher.head: features}, lengths)}

    with tempfile.TemporaryDirectory() as export:
        tf.saved_model.save(tf.Module(), export, serve)
        for title, waveforms in sets.items():
            kept = arguments.work / f"{directory.name}-{title}.npz"
            if not kept.exists():
                np.savez(kept, **{k: network.run(v)[searcher.head] for k, v in waveforms.items()})
            scores = dict(np.load(kept))
            name = f"Scores of {directory.name}, {title}"
            compare(name, Path(export), scores, scores, searcher)


def untrained_model() -> SpeechModel:
    """The network of the preset for ten hours, with random weights."""
    tf.keras.utils.set_random_seed(0)
    phones = sorted({phone for ways in LEXICON.values() for way in ways for phone in way})
    heads = {
        "text": Head(Characters(" 'abcdefghijklmnopqrstuvwxyz")),
        "phones": Head(Phones(phones)),
    }
    config = FrontendConfig(sample_rate=RATE)
    frontend = Frontend(config, (0.0,) * config.num_mel_bins, (1.0,) * config.num_mel_bins)
    encoder = EncoderConfig(num_layers=8, num_units=192, input_channels=16, kernel_size=7)
    return SpeechModel(frontend, encoder, heads)


parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("work", type=Path)
parser.add_argument("--speech", type=Path, nargs="+", required=True)
parser.add_argument("--whole", type=Path)
parser.add_argument("--scores", type=Path)
parser.add_argument("--untrained", action="store_true")
arguments = parser.parse_args()
arguments.work.mkdir(parents=True, exist_ok=True)
speech = {directory.name: waveforms_of(directory) for directory in arguments.speech}
header(
    "SavedModel",
    "MB",
    "Speech, s",
    "Words",
    "As the native search, %",
    "Real-time factor",
    "That of the native search alone",
)
if arguments.whole:
    measure_whole(arguments.whole.name, load_model(arguments.whole), speech)
if arguments.scores:
    measure_search(arguments.scores, speech)
if arguments.untrained:
    title, waveforms = next(iter(speech.items()))
    few = dict(list(waveforms.items())[:UNTRAINED_UTTERANCES])
    measure_whole("Untrained", untrained_model(), {title: few})
