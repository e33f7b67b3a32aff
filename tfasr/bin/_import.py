"""Writes a pretrained wav2vec 2.0, XLS-R or HuBERT model as a model directory.

Usage: tfasr_import SOURCE --output=DIR

SOURCE is a folder from transformers, or a name such as facebook/wav2vec2-base-960h.
NAME@REVISION names a branch, a tag, a commit or refs/pr/N.
"""

from tfasr.bin import _paths as check
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags, UsageError
from tfasr.pretrained._importing import checked_source, write_model


def main() -> None:
    flags = Flags()
    flags.add(
        "output", "The model directory to write.", required=True, check=check.output_directory
    )

    def action(sources: list[str]) -> None:
        if len(sources) != 1:
            raise UsageError("Name one SOURCE.")
        flags.check_paths()
        source = checked_source(sources[0], flags.output)
        import_tensorflow(gpu=False)
        write_model(source, flags.output)

    execute(__doc__, flags, action, positional=True)
