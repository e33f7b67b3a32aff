"""Writes a pretrained wav2vec 2.0, XLS-R or HuBERT model as a model directory.

Usage: tfasr_import SOURCE --output=DIR

SOURCE is a folder from transformers, or a name such as facebook/wav2vec2-base-960h.
"""

import tfasr
from tfasr.bin import _paths as check
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags, UsageError
from tfasr.formats._hugging_face import Source


def main() -> None:
    flags = Flags()
    flags.add(
        "output", "The model directory to write.", required=True, check=check.output_directory
    )

    def action(sources: list[str]) -> None:
        if len(sources) != 1:
            raise UsageError("Name one SOURCE.")
        flags.check_paths()
        Source(sources[0])  # A wrong name shows before TensorFlow loads.
        import_tensorflow(gpu=False)
        tfasr.pretrained.import_model(sources[0], flags.output)

    execute(__doc__, flags, action, positional=True)
