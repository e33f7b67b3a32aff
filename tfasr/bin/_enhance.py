"""Writes one cleaned WAV file for each input, with the same stem, rate and length.

Usage: tfasr_enhance --model=DIR --output_dir=DIR AUDIO...
"""

from pathlib import Path

import tfasr
from tfasr.bin._command import execute, import_tensorflow
from tfasr.bin._flags import Flags, UsageError
from tfasr.formats._recordings import by_stem


def main() -> None:
    flags = Flags()
    flags.add("model", "A model directory from tfasr_recipe --task=enhance.", required=True)
    flags.add("output_dir", "Receives the cleaned files.", required=True)

    def action(paths: list[str]) -> None:
        sources = [Path(audio.location) for audio in by_stem(paths).values()]
        if not sources or not all(map(Path.is_file, sources)):
            raise UsageError("Name one or more audio files; pipes cannot be used.")
        import_tensorflow()
        enhancer = tfasr.inference.Enhancer(flags.model)
        for source in sources:
            enhancer.enhance_file(source, Path(flags.output_dir, f"{source.stem}.wav"))

    execute(__doc__, flags, action, positional=True)
