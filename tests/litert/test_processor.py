"""A container's CPU quota limits the threads of recognition, NumPy and TensorFlow."""

import builtins
import io
import os
import runpy
from unittest import mock

import pytest

from tests.support.serving import BUNDLE
from tfasr.inference import Recognizer
from tfasr.litert.processor import available_cores
from tfasr.ops.library import threads

V1_PERIOD = {"cpu/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("cgroup_files", "cores"),
    [
        ({"cpu.max": "300000 100000\n"}, 3),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu.max": "max 100000\n"}, 16),
        ({"cpu/cpu.cfs_quota_us": "250000\n", **V1_PERIOD}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", **V1_PERIOD}, 16),
    ],
)
def test_the_quota_of_a_container_on_a_large_host_counts(monkeypatch, request, cgroup_files, cores):
    files = {f"/sys/fs/cgroup/{name}": text for name, text in cgroup_files.items()}
    real_open, really_exists = builtins.open, os.path.exists

    def fake_open(path, *arguments, **options):
        return io.StringIO(files[path]) if path in files else real_open(path, *arguments, **options)

    def fake_exists(path):
        return path in files if str(path).startswith("/sys/fs/cgroup") else really_exists(path)

    monkeypatch.setattr(builtins, "open", fake_open)
    monkeypatch.setattr(os.path, "exists", fake_exists)
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    available_cores.cache_clear()
    request.addfinalizer(available_cores.cache_clear)

    assert Recognizer(BUNDLE).runs_at_once == cores
    with mock.patch.dict(os.environ, clear=True):
        assert threads() == cores
        runpy.run_module("tfasr.bin.__init__")
        assert os.environ["OMP_NUM_THREADS"] == os.environ["TF_NUM_INTRAOP_THREADS"] == str(cores)
