"""Writes a model for shipping, and checks that it gives the same outputs.

Usage: tfasr_export --model=MODEL --format=bundle --output=DIR
       tfasr_export --model=MODEL --output=DIR
       tfasr_export --model=MODEL --format=litert [--weights=int8] --output=FILE.tflite
       tfasr_export --model=MODEL --format=onnx --output=DIR
       tfasr_export --model=MODEL --format=transformers --output=DIR

A bundle holds the network, the search and the words, and tfasr runs it without TensorFlow. A
SavedModel holds them too, and needs only TensorFlow. A LiteRT file holds the network alone.
Parakeet and wav2vec 2.0 can also be written for sherpa-onnx and onnx-asr, and for transformers.
"""

import tfasr
from tfasr._frameworks import configure_tensorflow, import_tensorflow
from tfasr._logging import quiet_standard_error
from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._compiling_flags import add_compiling_flags
from tfasr.bin._flags import Flags, UsageError
from tfasr.compiling.bundle import export_bundle
from tfasr.compiling.onnx.exporting import export_onnx
from tfasr.model_store.locating import locate_model
from tfasr.pretrained.exporting import export_transformers

_FORMATS = ("saved_model", "litert", "bundle", "onnx", "transformers")


def main() -> None:
    flags = Flags()
    flags.add(
        "model",
        "A model directory, or a name on the Hugging Face Hub.",
        required=True,
        check=check.model_directory,
    )
    flags.add("output", "The directory to write, or LiteRT's file.", required=True)
    flags.add(
        "format",
        "saved_model, bundle, onnx, transformers, or litert, for which auto is float32.",
        "saved_model",
    )
    add_compiling_flags(flags)
    flags.show_first("model", "output", "format")
    flags.group("Precision", "weights", "check_audio")

    def action(_: list[str]) -> None:
        _check_together(flags)
        flags.check_paths()
        (check.output_file if flags.format == "litert" else check.output_directory)(flags.output)
        _export(flags)

    execute(__doc__, flags, action)


def _export(flags: Flags) -> None:
    precision = {"weights": flags.weights, "check_audio": flags.check_audio}
    match flags.format:
        case "bundle":
            configure_tensorflow(gpu=False)
            export_bundle(flags.model, flags.output, **precision)
        case "onnx":
            export_onnx(flags.model, flags.output, **precision)
        case "transformers":
            export_transformers(flags.model, flags.output)
        case "saved_model":
            import_tensorflow(gpu=False)
            tfasr.export.export_saved_model(flags.model, flags.output)
        case "litert":
            import_tensorflow(gpu=False)
            weights = "float32" if flags.weights == "auto" else flags.weights
            model = locate_model(flags.model, trainable=True)  # An import shows its progress.
            with quiet_standard_error():
                tfasr.export.export_litert(model, flags.output, weights=weights)


def _check_together(flags: Flags) -> None:
    if flags.format not in _FORMATS:
        raise UsageError(f"--format must be one of {', '.join(_FORMATS)}; got {flags.format!r}.")
    may_be_int8 = flags.format in ("bundle", "litert", "onnx") and flags.weights == "int8"
    if flags.weights not in ("auto", "float32") and not may_be_int8:
        raise UsageError(
            "--weights must be float32 or, with --format=bundle, litert or onnx, int8."
        )
    if flags.check_audio and flags.format not in ("bundle", "onnx"):
        raise UsageError("--check_audio goes with --format=bundle or onnx.")
