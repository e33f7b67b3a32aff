"""Writes a pretrained Parakeet, Nemotron, wav2vec 2.0, XLS-R or HuBERT model as a model directory.

Usage: tfasr_import SOURCE --output=DIR

SOURCE is a folder from transformers, or a name such as nvidia/parakeet-tdt-0.6b-v3.
NAME@REVISION names a branch, a tag, a commit or refs/pr/N.
"""

from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._compiling_flags import add_compiling_flags
from tfasr.bin._flags import Flags, UsageError
from tfasr.pretrained import import_model


def main() -> None:
    flags = Flags()
    flags.add(
        "output", "The model directory to write.", required=True, check=check.output_directory
    )
    add_compiling_flags(flags)
    flags.show_first("output")
    flags.group("Precision", "weights", "check_audio")

    def action(sources: list[str]) -> None:
        if len(sources) != 1:
            raise UsageError("Name one SOURCE.")
        flags.check_paths()
        import_model(sources[0], flags.output, weights=flags.weights, check_audio=flags.check_audio)

    execute(__doc__, flags, action, positional=True)
