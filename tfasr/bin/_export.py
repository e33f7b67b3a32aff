"""Writes a SavedModel that loads in plain TensorFlow.

Usage: tfasr_export --model=DIR --output=DIR
"""

import tfasr
from tfasr.bin import _paths as check
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags


def main() -> None:
    flags = Flags()
    flags.add("model", "A model directory.", required=True, check=check.model_directory)
    flags.add(
        "output", "The SavedModel directory to write.", required=True, check=check.output_directory
    )

    def action(_: list[str]) -> None:
        flags.check_paths()
        import_tensorflow(gpu=False)
        tfasr.export.export_saved_model(flags.model, flags.output)

    execute(__doc__, flags, action)
