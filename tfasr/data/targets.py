"""The contract by which a loss has the input pipeline make its targets."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol


class Utterance(Protocol):
    """What the input pipeline knows of an utterance without reading its audio."""

    @property
    def id(self) -> str: ...

    @property
    def speaker(self) -> str: ...

    @property
    def text(self) -> str: ...

    @property
    def phones(self) -> Sequence[str] | None:
        """The phones that the corpus gives for the utterance, if it does."""


class TargetSource(Protocol):
    """Makes the targets that a loss needs. It runs in the input pipeline, ahead of the step."""

    spec: Any

    def covers(self, row: Utterance) -> bool:
        """Whether there are targets for this utterance."""

    def targets(self, rows: Sequence[Utterance]) -> Any:
        """Batch-major arrays that match `spec`. Padding them with zeros must change nothing."""


class HeadTargets(NamedTuple):
    """`covered` is `[batch]` booleans: whether an utterance counts for this head."""

    covered: Any
    values: Any
