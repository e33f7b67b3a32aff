"""Choosing the devices and workers that train."""

import functools
import hashlib
import json
import logging
import os
from pathlib import Path

import numpy as np
import tensorflow as tf

from tfasr._errors import InputError

_LOG = logging.getLogger(__name__)
_NVIDIA_GPUS = Path("/proc/driver/nvidia/gpus")


def strategy_for(distribute: str) -> tf.distribute.Strategy:
    """The strategy that `RunConfig.distribute` names. Call it before any other TensorFlow op."""
    if distribute == "auto":
        if os.environ.get("TF_CONFIG"):
            distribute = "multi_worker"
        elif len(tf.config.get_visible_devices("GPU")) > 1:
            distribute = "mirrored"
    if distribute == "multi_worker":
        return _multi_worker()
    if distribute == "mirrored":
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        return tf.distribute.MirroredStrategy([device.name for device in devices])
    return tf.distribute.get_strategy()


@functools.cache
def _multi_worker() -> tf.distribute.Strategy:
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        config["cluster"][config["task"]["type"]][config["task"]["index"]]
    except (KeyError, IndexError, TypeError, ValueError):
        raise InputError(
            'TF_CONFIG must be JSON such as {"cluster": {"worker": ["host1:2222", "host2:2222"]}, '
            '"task": {"type": "worker", "index": 0}}.'
        ) from None
    if config["task"]["type"] not in ("chief", "worker") or "ps" in config["cluster"]:
        raise InputError(
            "tfasr runs only tasks of the types chief and worker, which also validate. "
            "Remove the evaluator and any parameter servers from TF_CONFIG."
        )
    return tf.distribute.MultiWorkerMirroredStrategy()


def log_devices(strategy: tf.distribute.Strategy) -> None:
    """Says what trains, and names any NVIDIA GPU that TensorFlow cannot use."""
    gpus = tf.config.get_visible_devices("GPU")
    names = [tf.config.experimental.get_device_details(gpu).get("device_name", "") for gpu in gpus]
    replicas = strategy.num_replicas_in_sync
    _LOG.info("Devices: %s; %d in all.", ", ".join(names[:replicas]) or "CPU", replicas)
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    if not (tf.config.list_physical_devices("GPU") or is_hidden):
        for path in sorted(_NVIDIA_GPUS.glob("*/information")):
            model = path.read_text().partition("\n")[0].removeprefix("Model:").strip()
            _LOG.warning(
                "TensorFlow cannot use this machine's %s, probably for want of CUDA's libraries. "
                'In tfasr\'s folder, run: pip install ".[gpu]"',
                model,
            )


def workers_agree(strategy: tf.distribute.Strategy, content: object) -> bool:
    """Whether all workers pass the same JSON content. Each of them must call this."""
    if getattr(strategy, "cluster_resolver", None) is None:
        return True
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()
    local = tf.constant(list(digest), tf.int64)
    total = strategy.reduce("sum", strategy.run(tf.identity, (local,)), axis=None)
    return bool(tf.reduce_all(total == local * strategy.num_replicas_in_sync))


def sum_over_workers(strategy: tf.distribute.Strategy, values: np.ndarray) -> np.ndarray:
    """Each worker must call this, with values of one shape."""
    if getattr(strategy, "cluster_resolver", None) is None or not values.size:
        return values
    share = tf.constant(values / len(strategy.extended.worker_devices), tf.float64)
    return np.asarray(strategy.reduce("sum", strategy.run(tf.identity, (share,)), axis=None))


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this process is the one that writes."""
    return (
        getattr(strategy, "cluster_resolver", None) is None or strategy.extended.should_checkpoint
    )
