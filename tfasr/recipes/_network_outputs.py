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
from typing import Any

import numpy as np

import tfasr
from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.data.dataset import Split, read_waveform
from tfasr.data.description import Row
from tfasr.data.progress import with_progress
from tfasr.decoding.pieces import Outputs, Piece
from tfasr.families import family_of_encoder
from tfasr.inference.engine import Engine, WrappedEngine
from tfasr.inference.loading import load_network
from tfasr.inference.network import Network
from tfasr.model_store.compiled import read_compiled
from tfasr.model_store.files import StoredModel

Encoded = Sequence[tuple[Row, list[Piece]]]

_FOLDER = "network_outputs"
_FORMAT_VERSION = 2  # It is a part of each name, so files of another version are never read.
_STORED_NAME = re.compile(r"v\d+-[0-9a-f]{16}-[0-9a-f]{16}\.npz")


class NetworkOutputs:
    """The outputs of one network. Those of a `prefix` are stored in files that begin with it."""

    def __init__(self, network: Network, prefix: Path | None = None) -> None:
        self.network = network
        if prefix:
            self.network = network.with_engine(_StoringEngine(network.engine, prefix))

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
    ) -> Iterator[tuple[Row, list[Piece]]]:
        """The rows with their outputs. `activity` names the pass in the log."""
        for row in with_progress(rows, activity):
            yield row, self.of(split, row)

    def of(self, split: Split, row: Row) -> list[Piece]:
        """Returns one utterance's pieces."""
        width = self.network.model.inputs.feature_width
        blocks = self.network.blocks(read_waveform(row, (width,) if width else ()))
        return list(self.network.pieces(blocks, split.speaker_means.get(row.speaker, ())))


class _StoringEngine(WrappedEngine):
    """Keeps the outputs for each signal in a file, whose name begins with `prefix`."""

    def __init__(self, engine: Engine, prefix: Path) -> None:
        super().__init__(engine)
        self._prefix = prefix

    def encode(self, signals: Sequence[np.ndarray], mean: np.ndarray) -> list[Outputs]:
        return [self._stored(signal, mean) for signal in signals]

    def _stored(self, signal: np.ndarray, mean: np.ndarray) -> Outputs:
        digest = hashlib.sha256(signal.tobytes() + mean.tobytes()).hexdigest()[:16]
        path = Path(f"{self._prefix}-{digest}.npz")
        # A missing or damaged file is made again.
        with (
            suppress(OSError, EOFError, ValueError, zipfile.BadZipFile),
            path.open("rb") as file,
            np.load(file, allow_pickle=False) as archive,
        ):
            return {name.removeprefix("head_"): archive[name] for name in archive}
        (outputs,) = super().encode([signal], mean)
        arrays: dict[str, Any] = {f"head_{name}": frames for name, frames in outputs.items()}
        np.savez(buffer := io.BytesIO(), **arrays)
        storage.write(str(path), buffer.getvalue())
        return outputs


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
