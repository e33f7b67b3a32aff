"""Choosing the devices and workers that train."""

import functools
import hashlib
import json
import os

import tensorflow as tf

from tfasr._errors import InputError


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
    return tf.distribute.MultiWorkerMirroredStrategy()


def workers_agree(strategy: tf.distribute.Strategy, content: object) -> bool:
    """Whether all workers pass the same JSON content. Each of them must call this."""
    if getattr(strategy, "cluster_resolver", None) is None:
        return True
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).digest()
    own = tf.constant(list(digest), tf.int64)
    total = strategy.reduce("sum", strategy.run(tf.identity, (own,)), axis=None)
    return bool(tf.reduce_all(total == own * strategy.num_replicas_in_sync))


def is_chief(strategy: tf.distribute.Strategy) -> bool:
    """Whether this process is the one that writes."""
    return (
        getattr(strategy, "cluster_resolver", None) is None or strategy.extended.should_checkpoint
    )
