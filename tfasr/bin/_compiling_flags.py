"""The flags by which commands compile a network for LiteRT."""

from tfasr.bin import _paths as check
from tfasr.bin._flags import Flags


def add_compiling_flags(flags: Flags) -> None:
    """Adds --weights and --check_audio."""
    flags.add(
        "weights",
        "Those of the compiled network: int8, float32, or auto for int8 where it keeps the words.",
        "auto",
    )
    flags.add(
        "check_audio",
        "A recording or a folder, to calibrate and check int8 on. By default, synthetic digits.",
        check=check.existing,
    )
