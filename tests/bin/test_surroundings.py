import json
import logging
import os
import subprocess
import sys

import pytest
import tensorflow as tf

from tfasr import InputError
from tfasr._frameworks import import_tensorflow
from tfasr.training import _distribution


def test_the_devices_are_logged_and_a_gpu_that_cannot_be_used_is_named(
    tmp_path, monkeypatch, caplog
):
    (tmp_path / "0000:01:00.0").mkdir()
    (tmp_path / "0000:01:00.0/information").write_text("Model: \t\t NVIDIA T4\nIRQ: 1\n")
    monkeypatch.setattr(_distribution, "_NVIDIA_GPUS", tmp_path)
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda _: [])
    monkeypatch.setattr(tf.config, "get_visible_devices", lambda _: [])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    caplog.set_level(logging.INFO, "tfasr")
    _distribution.log_devices(tf.distribute.get_strategy())
    assert "Devices: CPU" in caplog.text and "NVIDIA T4" in caplog.text and ".[gpu]" in caplog.text


def test_jobs_share_a_gpu_and_some_keep_off_it(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    import_tensorflow(gpu=False)
    assert os.environ["TF_FORCE_GPU_ALLOW_GROWTH"] == "true"
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "-1"


def test_an_evaluator_is_refused(monkeypatch):
    cluster = {"worker": ["127.0.0.1:1"], "evaluator": ["127.0.0.1:2"]}
    config = {"cluster": cluster, "task": {"type": "evaluator", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(config))
    with pytest.raises(InputError, match="Remove the evaluator"):
        _distribution.strategy_for("auto")


@pytest.mark.slow
def test_another_keras_backend_gets_the_remedy():
    command = [sys.executable, "-c", "import tfasr; tfasr.training"]
    result = subprocess.run(
        command, env={**os.environ, "KERAS_BACKEND": "torch"}, capture_output=True
    )
    assert b"Set KERAS_BACKEND=tensorflow" in result.stderr.splitlines()[-1]
