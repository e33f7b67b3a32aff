"""Writes one cleaned WAV file for each input, with the same stem, rate and length.

Usage: tfasr_enhance --model=DIR --output_dir=DIR AUDIO...
"""

from contextlib import suppress
from pathlib import Path

import tfasr
from tfasr import _storage as storage
from tfasr._errors import Failures
from tfasr.audio.origins import origins_of
from tfasr.bin import _paths as check
from tfasr.bin._command import execute
from tfasr.bin._flags import Flags, UsageError
from tfasr.bin._model_inputs import add_channel_flag, chosen_audio
from tfasr.formats.corpora.recordings import by_stem


def main() -> None:
    flags = Flags()
    flags.add(
        "model",
        "A model directory from tfasr_recipe --task=enhance.",
        required=True,
        check=check.model_directory,
    )
    flags.add(
        "output_dir", "Receives the cleaned files.", required=True, check=check.output_directory
    )
    add_channel_flag(flags)
    flags.show_first("model", "output_dir")

    def action(paths: list[str]) -> None:
        sources = by_stem(paths)
        if not sources or "-" in paths or any(Path(path).is_fifo() for path in paths):
            raise UsageError("Name one or more audio files; pipes cannot be used.")
        names = {key: f"{Path(source.location).stem}.wav" for key, source in sources.items()}
        outputs = {key: storage.join(flags.output_dir, name) for key, name in names.items()}
        flags.check_paths()
        for output in outputs.values():
            with suppress(OSError):  # A name that is too long fails in its turn.
                check.output_file(output)
        sources = {key: chosen_audio(flags, source) for key, source in sources.items()}
        with storage.output_folder(flags.output_dir, job="enhancement") as folder:
            folder.origins = {names[key]: origin for key, origin in origins_of(sources).items()}
            folder.check(filter(folder.has_written, names.values()))
            enhancer, failures = tfasr.inference.Enhancer(flags.model), Failures()
            # A file that is not listed as tfasr's is accepted only if it comes out the same again.
            unlisted = {key for key in sources if not folder.may_replace(names[key])}
            for key in sorted(unlisted):
                enhancer.enhance_file(sources[key], outputs[key])
            for key, source in sources.items():
                with failures.attempt(key):
                    if key not in unlisted:
                        enhancer.enhance_file(source, outputs[key])
        failures.check()

    execute(__doc__, flags, action, positional=True)
