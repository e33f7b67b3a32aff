"""The files of `tfasr_transcribe --output_dir`. A rerun makes those that are not up to date."""

import hashlib
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tfasr
from tfasr import _storage as storage
from tfasr._errors import InputError
from tfasr.audio.origins import digest_of

_LOG = logging.getLogger(__name__)


class ResultFiles(Mapping[str, Any]):
    """Writes the results. As a mapping, it holds the inputs that are still to be recognised.

    Args:
        folder: Receives the files.
        suffix: That of each file's name.
        inputs: The recordings or features, by id.
        origins: Where each input lies and what it holds, by id.
        settings: Identifies the model and all flags. If it is empty, nothing is reused.
        speakers: The speaker of each id, for a model that normalises by speaker.
    """

    def __init__(
        self,
        folder: storage.OutputFolder,
        suffix: str,
        inputs: Mapping[str, Any],
        origins: Mapping[str, storage.Origin],
        settings: str,
        speakers: Mapping[str, str] | None,
    ) -> None:
        self._folder, self._inputs = folder, inputs
        self._names = {key: f"{storage.safe_file_name(key)}.{suffix}" for key in inputs}
        # A speaker's mean, and so each of their results, depends on all of their inputs.
        groups: dict[str, list[str]] = defaultdict(list)
        for key in inputs:
            groups[speakers.get(key, key) if speakers else key].append(key)
        self._done: set[str] = set()
        needed: set[str] = set()
        for keys in groups.values():
            parts = [settings, *(origins[key].content for key in keys)]
            made_with = f"{digest_of(*parts)} {tfasr.__version__}" if all(parts) else ""
            for key in keys:
                folder.origins[self._names[key]] = origins[key]._replace(settings=made_with)
            self._done.update(key for key in keys if self._is_up_to_date(self._names[key]))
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
            is_readable = bool(self._folder.origins[name].content)  # A missing file's result stays.
            if key not in self._done and is_readable and self._folder.origin_of(name).content:
                storage.remove(storage.join(self._folder.path, name))

    def _is_up_to_date(self, name: str) -> bool:
        """A new release makes a result again, unless the user has corrected it."""
        old, new = self._folder.origin_of(name).settings, self._folder.origins[name].settings
        if not (old and new):
            return False
        differs_only_in_release = old.split()[0] == new.split()[0]
        return old == new or (differs_only_in_release and self._folder.is_edited(name))


def feature_origins(rspecifier: str, table: Any) -> dict[str, storage.Origin]:
    """The origin of each matrix in a `Table`, by id. A command is not run to find its content."""
    place = digest_of(Path(rspecifier.partition(":")[2]).absolute())
    origins = dict.fromkeys(table, storage.Origin(place=place))
    for key in table:
        with suppress(InputError):  # It is reported when the matrix's turn comes.
            if not table.is_opaque(key):
                content = hashlib.sha256(table[key].tobytes()).hexdigest()
                origins[key] = storage.Origin(place=place, content=content)
    return origins
