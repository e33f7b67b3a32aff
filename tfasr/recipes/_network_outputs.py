"""Runs a model's network on prepared utterances.

An imported network is slow, so its outputs are kept in the work directory. It then runs once for
each utterance, however many searches are tried and however often the recipe is started.
"""

import gc
import hashlib
import io
import json
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

import tfasr
from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.data.dataset import Split, read_waveform
from tfasr.data.description import Row
from tfasr.data.progress import with_progress
from tfasr.families import family_of_encoder
from tfasr.formats.transcripts.results import joined
from tfasr.inference.endpointing import results_of
from tfasr.inference.engine import Outputs
from tfasr.inference.loading import load_network
from tfasr.inference.network import Network
from tfasr.inference.searcher import TEXT_ONLY, Searcher
from tfasr.model_store.compiled import read_compiled
from tfasr.model_store.files import StoredModel

# An utterance's outputs. A transducer's search starts afresh with each piece; others have one.
Pieces = list[Outputs]
Encoded = Sequence[tuple[Row, Pieces]]

_FOLDER = "network_outputs"
_FORMAT_VERSION = 1  # It is a part of each name, so files of another version are never read.
_STORED_NAME = re.compile(r"v\d+-[0-9a-f]{16}-[0-9a-f]{16}\.npz")


class NetworkOutputs:
    """The outputs of one network. Those of a `prefix` are stored in files that begin with it."""

    def __init__(self, network: Network, prefix: Path | None = None) -> None:
        self.network = network
        self._prefix = prefix

    @classmethod
    def open(cls, directory: PathLike, workdir: Path) -> "NetworkOutputs":
        """Loads a model directory as recognition does."""
        stored, prefix = StoredModel(directory), None
        gc.collect()  # The last network may take gigabytes, and waits in a reference cycle.
        network = load_network(directory)
        if family_of_encoder(stored.description["encoder"]):
            prefix = workdir / _FOLDER / _network_key(stored)
        return cls(network, prefix)

    def each(
        self, split: Split, rows: Sequence[Row], activity: str
    ) -> Iterator[tuple[Row, Pieces]]:
        """The rows with their outputs. `activity` names the pass in the log."""
        for row in with_progress(rows, activity):
            yield row, self.of(split, row)

    def of(self, split: Split, row: Row) -> Pieces:
        """One utterance's outputs."""
        if self._prefix is None:
            return self._run(split, row)
        path = f"{self._prefix}-{_key(split.digest, row.id)}.npz"
        heads = list(self.network.model.heads)
        with suppress(OSError, EOFError, ValueError, KeyError, zipfile.BadZipFile):
            return _read_pieces(path, heads)  # A missing or damaged file is made again.
        pieces = self._run(split, row)
        np.savez(buffer := io.BytesIO(), *(piece[head] for piece in pieces for head in heads))
        storage.write(path, buffer.getvalue())
        return pieces

    def _run(self, split: Split, row: Row) -> Pieces:
        network, model = self.network, self.network.model
        width = model.inputs.feature_width
        signal = read_waveform(row, (width,) if width else ())
        mean = split.speaker_means.get(row.speaker, ())
        if model.heads[model.main_head].transducer:
            return list(network.outputs(network.blocks(signal), mean))
        return [network.run(signal, mean)]


def text_of_pieces(searcher: Searcher, pieces: Pieces) -> str:
    """What a search makes of one utterance."""
    return joined(results_of(searcher, pieces, TEXT_ONLY), searcher.space, 1).text


def remove_other_outputs(workdir: Path, models: Collection[PathLike]) -> None:
    """Removes the stored outputs of all networks but those of some model directories."""
    wanted = tuple(_network_key(StoredModel(directory)) for directory in models)
    folder = storage.join(workdir, _FOLDER)
    for name in storage.names(folder):
        if _STORED_NAME.fullmatch(name) and not name.startswith(wanted):
            storage.remove(storage.join(folder, name))


def _network_key(stored: StoredModel) -> str:
    compiled = read_compiled(stored)
    networks = sorted(Path(path).name for path in compiled.files.values()) if compiled else []
    return f"v{_FORMAT_VERSION}-{_key(tfasr.__version__, stored.digest, *networks)}"


def _key(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def _read_pieces(path: str, heads: list[str]) -> Pieces:
    with Path(path).open("rb") as file, np.load(file, allow_pickle=False) as archive:
        arrays = [archive[f"arr_{number}"] for number in range(len(archive))]
    starts = range(0, len(arrays), len(heads))
    return [dict(zip(heads, arrays[k : k + len(heads)], strict=True)) for k in starts]
