"""Paths, atomic files, versioned documents and locks. TensorFlow loads only for a URL."""

from tfasr._storage._atomic import (
    open_output,
    remove_abandoned,
    replacing,
    staging_folder,
    write_file,
)
from tfasr._storage._documents import (
    FORMAT_VERSIONS,
    decode_document,
    encode_document,
    find_data,
    find_model,
    is_document,
    read_document,
)
from tfasr._storage._files import exists, join, names, read, remove, size, write
from tfasr._storage._locks import locked
from tfasr._storage._overwriting import check_output, claim, note_input, protecting_inputs
from tfasr._storage._paths import PathLike, is_remote, safe_file_name

__all__ = [
    "FORMAT_VERSIONS",
    "PathLike",
    "check_output",
    "claim",
    "decode_document",
    "encode_document",
    "exists",
    "find_data",
    "find_model",
    "is_document",
    "is_remote",
    "join",
    "locked",
    "names",
    "note_input",
    "open_output",
    "protecting_inputs",
    "read",
    "read_document",
    "remove",
    "remove_abandoned",
    "replacing",
    "safe_file_name",
    "size",
    "staging_folder",
    "write",
    "write_file",
]
