"""Input past each limit is refused in a process that may use only 1 GB more memory."""

import gzip
import os
import resource
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.support.paths import ROOT
from tfasr import InputError, formats, ops
from tfasr.automata import Automata


def sparse_wav(path, rate, size):
    form = struct.pack("<IHHIIHH", 16, 1, 1, rate, 2 * rate, 2, 16)
    sizes = struct.pack("<I", size + 36), struct.pack("<I", size)
    path.write_bytes(b"RIFF%bWAVEfmt %bdata%b" % (sizes[0], form, sizes[1]))
    os.truncate(path, 44 + size)
    return path


def refuse_everything(folder):
    with pytest.raises(InputError, match="longer than 40 s"):
        formats.read_audio(
            sparse_wav(folder / "a", 16000, 1 << 30), sample_rate=16000, max_seconds=40
        )
    with pytest.raises(InputError, match="claims 1 Hz"):
        formats.read_audio(sparse_wav(folder / "a", 1, 1 << 20), sample_rate=16000)
    (folder / "a").write_bytes(gzip.compress(b"a" * (1 << 24)) * 200)
    with pytest.raises(InputError, match="not a text file"):
        formats.read_lexicon(folder / "a")
    (folder / "a").write_bytes(b"u \0BFM " + (b"\4" + struct.pack("<i", 1 << 20)) * 2)
    with pytest.raises(InputError, match="cut short"):
        list(formats.read_table(f"ark:{folder}/a"))
    (folder / "a").write_text("u 1 2\n")
    with pytest.raises(InputError, match="num_labels"):
        formats.count_labels(f"ark:{folder}/a", 1 << 31)
    huge = Automata([[0], [1], [0], [0]], [0.0], [[0], [2**31 - 2]])
    for op in (ops.full_sum_loss, ops.viterbi):
        for frames in (0, 10):
            with pytest.raises(tf.errors.InvalidArgumentError, match="TFASR_MAX_TRELLIS_CELLS"):
                op(tf.zeros([1, frames, 2]), [frames], huge)
    with pytest.raises(tf.errors.InvalidArgumentError, match="TFASR_MAX_TRELLIS_CELLS"):
        ops.ctc_loss(tf.zeros([1, 200_000, 2]), [200_000], np.ones((1, 50_000), int), [50_000])


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.slow
def test_input_past_each_limit_is_refused_under_a_memory_cap(tmp_path):
    command = [sys.executable, "-m", __name__, tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, cwd=ROOT)
    assert result.stdout == "all refused\n", result.stderr


if __name__ == "__main__":
    ops.ctc_loss(tf.zeros([1, 1, 2]), [1], [[1]], [1])  # Starts TensorFlow's threads.
    used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + (1 << 30),) * 2)
    refuse_everything(Path(sys.argv[1]))
    print("all refused")
