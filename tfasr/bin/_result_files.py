"""The files of `tfasr_transcribe --output_dir`. A rerun makes those that are not up to date."""

import functools
import hashlib
import json
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from tfasr import _storage as storage
from tfasr.formats.kaldi.streams import files_named, is_opaque
from tfasr.formats.kaldi.tables import Table

_LOG = logging.getLogger(__name__)


class ResultFiles(Mapping[str, Any]):
    """Writes the results. As a mapping, it holds the inputs that are still to be recognised."""

    def __init__(
        self,
        folder: storage.OutputFolder,
        suffix: str,
        inputs: Mapping[str, Any],
        settings: str,
        speakers: Mapping[str, str] | None,
    ) -> None:
        """`settings` identifies the model and all flags. If it is empty, nothing is reused."""
        self._folder, self._inputs = folder, inputs
        self._names = {key: f"{storage.safe_file_name(key)}.{suffix}" for key in inputs}
        self._file_digest = functools.cache(storage.digest)
        # A speaker's mean, and so each of their results, depends on all of their inputs.
        groups: dict[str, list[str]] = defaultdict(list)
        for key in inputs:
            groups[speakers.get(key, key) if speakers else key].append(key)
        self._done: set[str] = set()
        needed: set[str] = set()
        for keys in groups.values():
            parts = [settings, *map(self._signature, keys)]
            source = hashlib.sha256(json.dumps(parts).encode()).hexdigest() if all(parts) else ""
            folder.sources.update({self._names[key]: source for key in keys})
            self._done.update(key for key in keys if folder.is_made_of(self._names[key], source))
            if not self._done.issuperset(keys):
                needed.update(keys)
        to_write = [name for key, name in self._names.items() if key not in self._done]
        folder.check(filter(folder.has_written, to_write))
        # A file that is not listed as tfasr's is accepted only if it comes out the same again.
        # Those come first, so that a refusal does too.
        pending = [key for key in inputs if key in needed]
        pending.sort(key=lambda key: folder.may_replace(self._names[key]))
        self._pending = dict.fromkeys(pending)
        if self._done:
            _LOG.info("%d of %d results are up to date.", len(self._done), len(inputs))

    def __iter__(self) -> Iterator[str]:
        return iter(self._pending)

    def __len__(self) -> int:
        return len(self._pending)

    def __getitem__(self, key: str) -> Any:
        return self._inputs[key]

    def write(self, key: str, content: str) -> None:
        """Stores one input's result."""
        if key not in self._done:
            storage.write(storage.join(self._folder.path, self._names[key]), content)
            self._done.add(key)

    def remove_stale(self) -> None:
        """Removes the results that are out of date, so that a failure or a kill leaves none."""
        for key, name in self._names.items():
            is_readable = bool(self._folder.sources[name])  # The result of a missing file stays.
            if key not in self._done and is_readable and self._folder.has_written(name):
                storage.remove(storage.join(self._folder.path, name))

    def _signature(self, key: str) -> str:
        """Changes when the input does. It is empty if that cannot be known, as for a pipe."""
        if isinstance(self._inputs, Table):
            return "" if self._inputs.is_opaque(key) else self._inputs.signature(key)
        audio = self._inputs[key]
        paths = files_named(audio.location) if audio.extended else [audio.location]
        digests = [self._file_digest(str(path)) for path in paths]
        if not any(digests) or (audio.is_command and is_opaque(audio.location)):
            return ""
        return f"{audio!r} {digests}"
