"""Writes a SavedModel that loads in plain TensorFlow.

Usage: tfasr_export --model=DIR --output=DIR
"""

import tfasr
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags


def main() -> None:
    flags = Flags()
    flags.add("model", "A model directory.", required=True)
    flags.add("output", "The SavedModel directory to write.", required=True)

    def action(_: list[str]) -> None:
        import_tensorflow()
        tfasr.export.export_saved_model(flags.model, flags.output)

    execute(__doc__, flags, action)
