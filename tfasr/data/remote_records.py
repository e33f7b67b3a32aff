"""Records at URLs for which TensorFlow has no file system. fsspec fetches them for tf.data."""

import importlib
import importlib.util
import os
import struct
import tempfile
from collections import defaultdict

import numpy as np
import tensorflow as tf

from tfasr import _storage as storage
from tfasr._errors import InputError

FRAMING_BYTES = 16  # What the TFRecord format adds to each record: its length and two checksums.
_LENGTH = struct.Struct("<Q")
_RECORDS_AT_ONCE = 64
_FETCHED_SCHEMES: set[str] = set()


def note_record_file(path: str) -> None:
    """Decides who reads a file's records. Call it before a pipeline that reads them is built."""
    if not storage.is_remote(path):
        return
    scheme = path.partition("://")[0]
    if scheme == "s3" and _suits_tensorflow_io():
        # Under many small reads, the S3 client's transfer manager hangs or returns wrong bytes.
        os.environ.setdefault("S3_DISABLE_MULTI_PART_DOWNLOAD", "1")
        importlib.import_module("tensorflow_io")
    if scheme not in tf.io.gfile.get_registered_schemes():
        _FETCHED_SCHEMES.add(scheme)


def any_are_fetched() -> bool:
    """Whether any record file that was noted needs fsspec. If not, pipelines need no Python."""
    return bool(_FETCHED_SCHEMES)


def is_fetched(path: str) -> bool:
    """Whether this record file needs fsspec."""
    return storage.is_remote(path) and path.partition("://")[0] in _FETCHED_SCHEMES


def are_fetched(paths: tf.Tensor) -> tf.Tensor:
    """As `is_fetched`, inside a pipeline, for any of these paths."""
    schemes = tf.strings.regex_replace(paths, "(?s)://.*", "://")
    fetched = tf.constant([f"{scheme}://" for scheme in sorted(_FETCHED_SCHEMES)])
    return tf.reduce_any(schemes[:, None] == fetched)


def fetched_records(paths: tf.Tensor, offsets: tf.Tensor) -> tf.data.Dataset:
    """A dataset of the records at some offsets, in their order."""

    def fetch(some_paths: tf.Tensor, some_offsets: tf.Tensor) -> tf.Tensor:
        records = tf.numpy_function(_fetch, [some_paths, some_offsets], tf.string)
        return tf.ensure_shape(records, [None])

    places = tf.data.Dataset.from_tensor_slices((paths, offsets))
    return places.batch(_RECORDS_AT_ONCE).map(fetch).unbatch()


def _suits_tensorflow_io() -> bool:
    """It loads only under TensorFlow 2.16, and would miss an endpoint that only s3fs knows of."""
    is_for_s3fs = any(name.startswith(("AWS_ENDPOINT_URL", "FSSPEC_")) for name in os.environ)
    is_installed = importlib.util.find_spec("tensorflow_io") is not None
    return is_installed and tf.__version__.startswith("2.16.") and not is_for_s3fs


def _fetch(paths: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    by_folder = defaultdict(list)  # A list of record files may name several stores.
    for position, path in enumerate(paths):
        by_folder[path.rpartition(b"/")[0]].append(position)
    records = np.empty(len(paths), object)
    for positions in by_folder.values():
        urls = [path.decode() for path in paths[positions]]
        records[positions] = np.array(records_at(urls, offsets[positions].tolist()), object)
    return records


def records_at(urls: list[str], starts: list[int]) -> list[bytes]:
    """The records at some offsets of files in one store. It takes two rounds of requests."""
    heads = storage.read_ranges(urls, starts, [start + _LENGTH.size for start in starts])
    ends = []
    for url, start, head in zip(urls, starts, heads, strict=True):
        if len(head) < _LENGTH.size:
            raise InputError(f"The record file {url} ends before byte {start}.")
        ends.append(start + _LENGTH.unpack(head)[0] + FRAMING_BYTES)
    with tempfile.NamedTemporaryFile() as file:  # TensorFlow's reader verifies the checksums.
        file.writelines(storage.read_ranges(urls, starts, ends))
        file.flush()
        return list(tf.compat.v1.io.tf_record_iterator(file.name))
