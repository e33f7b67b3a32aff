"""What `dataset.json` and the shards' indexes hold. Nothing here imports TensorFlow."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tfasr import _storage as storage
from tfasr._storage import PathLike
from tfasr.config import FrontendConfig


class Row(NamedTuple):
    """What is known of an utterance without reading it. `length` counts samples, or else frames."""

    id: str
    speaker: str
    text: str
    phones: list[str] | None
    offset: int
    length: int
    path: str


class Note(NamedTuple):
    """A line of `summary.txt`. `action` is `skipped` or `kept`."""

    id: str
    action: str
    reason: str


class Stream(NamedTuple):
    """One feature list of frame-level data: class labels, or vectors of `width`."""

    width: int
    is_labels: bool

    @classmethod
    def stored_as(cls, width: int) -> "Stream":
        """Files give class labels the width 0."""
        return cls(width, not width)


@dataclass(frozen=True)
class Description:
    """A data directory as a whole.

    Attributes:
        splits: For each set, its number of `shards` and their `digest`.
        files: The names of further files, such as the lexicon.
        frontend: For audio, the features that its statistics are of.
        streams: For Kaldi tables, the feature lists.
        uppercase: Whether the transcripts are in upper case.
        punctuation: `keep` or `drop`.
        unspaced: Whether the transcripts have no spaces between their words.
        has_audio: If not, records hold the features of a Kaldi corpus as `inputs`.
        test_sets: The names and sizes of the consecutive parts of the test set.
        drawn_dev: If the corpus had no dev set, how one was drawn, and from what.
    """

    splits: dict[str, dict[str, Any]]
    files: list[str]
    frontend: FrontendConfig | None = None
    streams: dict[str, Stream] = field(default_factory=dict)
    uppercase: bool = False
    punctuation: str = "keep"
    unspaced: bool = False
    has_audio: bool = True
    test_sets: dict[str, int] = field(default_factory=dict)
    drawn_dev: dict[str, str] = field(default_factory=dict)

    @classmethod
    def read(cls, directory: PathLike) -> "Description":
        """Reads `dataset.json`."""
        stored = storage.read_document("dataset", storage.find_data(directory))
        plain = (
            "splits",
            "files",
            "uppercase",
            "punctuation",
            "unspaced",
            "has_audio",
            "test_sets",
            "drawn_dev",
        )
        return cls(
            frontend=FrontendConfig(**stored["frontend"]) if stored["frontend"] else None,
            streams={k: Stream.stored_as(v) for k, v in stored.get("streams", {}).items()},
            **{name: stored[name] for name in plain if name in stored},
        )
