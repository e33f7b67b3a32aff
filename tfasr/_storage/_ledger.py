"""The hidden file in an output folder that lists what tfasr wrote there, and for what."""

import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tfasr._storage import _files as files
from tfasr._storage._paths import PathLike, is_remote

LEDGER_NAME = ".tfasr_written"


class Origin(NamedTuple):
    """The input that a file is written for. Each field is a digest, or empty if it is unknown.

    Attributes:
        settings: All else that shapes the file, such as the model and the flags.
        place: Where the input lies.
        content: What the input holds.
    """

    settings: str = ""
    place: str = ""
    content: str = ""

    def has_content_of(self, other: "Origin") -> bool:
        """Whether both inputs are known to hold the same, wherever they lie."""
        return bool(self.content) and self.content == other.content


class Entry(NamedTuple):
    """One version of a file. `job` is empty if the release that wrote it recorded none."""

    job: str
    origin: Origin


class Ledger:
    """Lines of JSON, each with a file's name, its SHA-256, its `Origin`, and the job that wrote it.

    A line is added before its file is put in place. So after a kill, the file is one of the
    versions that are listed for it.

    Attributes:
        versions: For each name, the entry of each digest, with the newest last.
    """

    def __init__(self, folder: PathLike) -> None:
        self._path = files.join(folder, LEDGER_NAME)
        self.versions: dict[str, dict[str, Entry]] = defaultdict(dict)
        self._unsaved: list[str] = []
        self._read()

    def note(self, name: str, digest: str, entry: Entry) -> None:
        """Lists a version of a file. The next `save` stores it."""
        self._list(name, digest, entry)
        self._unsaved.append(_line(name, digest, entry))

    def save(self) -> None:
        """Appends to the file. The first line break ends any line that a full disk cut short."""
        text = "".join(f"\n{line}" for line in self._unsaved)
        if is_remote(self._path):  # Objects cannot be appended to.
            before = files.read(self._path) if files.exists(self._path) else b""
            files.write(self._path, before + text.encode())
        else:
            with Path(self._path).open("a") as file:
                file.write(text)
        self._unsaved.clear()

    def shorten(self, present: dict[str, str]) -> None:
        """Sorts the lines. For the names in `present`, it keeps only the digest that is given."""
        self.versions.clear()
        self._read()  # The job may have opened the folder again, for other names.
        lines = [
            _line(name, digest, entry)
            for name, versions in sorted(self.versions.items())
            for digest, entry in versions.items()
            if present.get(name, digest) == digest
        ]
        files.write(self._path, "".join(f"{line}\n" for line in lines))

    def _read(self) -> None:
        if not files.exists(self._path):
            return
        for line in files.read(self._path).splitlines():
            with suppress(ValueError, TypeError):
                # The lines of earlier releases end after the settings.
                name, digest, settings, *rest = json.loads(line)
                place, content, job = rest or ("", "", "")
                self._list(name, digest, Entry(job, Origin(settings, place, content)))

    def _list(self, name: str, digest: str, entry: Entry) -> None:
        self.versions[name].pop(digest, None)
        self.versions[name][digest] = entry


def _line(name: str, digest: str, entry: Entry) -> str:
    return json.dumps([name, digest, *entry.origin, entry.job])
