"""Writes a model with its front end for other programs, and checks that it gives the same outputs.

Usage: tfasr_export --model=DIR --output=DIR
       tfasr_export --model=DIR --format=litert [--weights=int8] --output=FILE.tflite
"""

import tfasr
from tfasr._logging import quiet_standard_error
from tfasr.bin import _paths as check
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags, UsageError


def main() -> None:
    flags = Flags()
    flags.add("model", "A model directory.", required=True, check=check.model_directory)
    flags.add("output", "The SavedModel's directory, or LiteRT's file.", required=True)
    flags.add("format", "saved_model for TensorFlow, or litert.", "saved_model")
    flags.add(
        "weights", "For litert: float32, or int8 for a file under a third as large.", "float32"
    )

    def action(_: list[str]) -> None:
        if flags.format not in ("saved_model", "litert"):
            raise UsageError(f"--format must be saved_model or litert; got {flags.format!r}.")
        if flags.weights not in ("float32", "int8" if flags.format == "litert" else "float32"):
            raise UsageError("--weights must be float32 or, with --format=litert, int8.")
        flags.check_paths()
        (check.output_file if flags.format == "litert" else check.output_directory)(flags.output)
        import_tensorflow(gpu=False)
        if flags.format == "saved_model":
            tfasr.export.export_saved_model(flags.model, flags.output)
            return
        with quiet_standard_error():
            tfasr.export.export_litert(flags.model, flags.output, weights=flags.weights)

    execute(__doc__, flags, action)
