"""Saving: a header, and then each tensor straight from its own memory."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from objring import Client, InvalidInputError, InvalidTypeError, LimitExceededError, WriteOptions, Written
from objring._adapters import blocking_client
from objring.safetensors import _frameworks
from objring.safetensors._dtypes import HEADER_NAMES, PAIRED

_METADATA_KEY = "__metadata__"
_HEADER_MAX_BYTES = 100_000_000
_ALIGNMENT_BYTES = 8
_DTYPE_ORDER = {dtype: at for at, dtype in enumerate(HEADER_NAMES.values())}


@dataclass(frozen=True)
class _Entry:
    name: str
    dtype: str
    shape: list[int]
    size: int
    memory: Any


def save_file(
    tensors: Mapping[str, Any],
    url: str,
    metadata: Mapping[str, str] | None = None,
    *,
    client: Client | None = None,
    options: WriteOptions | None = None,
) -> Written:
    """Writes torch tensors, on the host or GPUs, and numpy arrays as one object, which appears whole or not at all.

    Only a tensor that is not contiguous is copied, so none may change until the call returns. Tensors that share memory
    are each written in full.

    Args:
        url: The object, or with a slash at the end the folder for a `model.safetensors`.
        metadata: Text for the header's `__metadata__`.
        client: By default, a new one with the settings of the AWS CLI.
        options: The keywords of `Client.put`, such as `{"if_none_match": "*"}`.
    """
    if not isinstance(tensors, Mapping):
        raise InvalidTypeError(f"the first argument maps names to tensors, and is no {type(tensors).__name__}")
    entries = [_entry(name, tensor) for name, tensor in tensors.items()]
    entries.sort(key=lambda entry: (_DTYPE_ORDER[entry.dtype], entry.name))
    pieces = [_header(entries, metadata), *(entry.memory for entry in entries if entry.size)]
    if isinstance(url, str) and url.endswith("/"):
        url += "model.safetensors"
    return blocking_client(client).put(url, pieces, **options or {})


def _entry(name: str, tensor: Any) -> _Entry:
    if not isinstance(name, str) or name == _METADATA_KEY:
        raise InvalidInputError(f"a tensor's name is any text but {_METADATA_KEY}, not {name!r}")
    framework = _frameworks.of_tensor(name, tensor)
    dtype, shape = HEADER_NAMES.get(framework.dtype_of(tensor)), list(tensor.shape)
    if dtype is None:
        raise InvalidTypeError(f"{name!r} has the dtype {tensor.dtype}, which safetensors cannot hold")
    size = math.prod(shape) * tensor.dtype.itemsize
    if dtype == PAIRED:
        shape = [*shape[:-1], 2 * math.prod(shape[-1:])]
    return _Entry(name, dtype, shape, size, framework.memory(tensor) if size else None)


def _header(entries: list[_Entry], metadata: Mapping[str, str] | None) -> bytes:
    fields: dict[str, Any] = {}
    if metadata is not None:
        for key, value in metadata.items():
            if not (isinstance(key, str) and isinstance(value, str)):
                raise InvalidTypeError(f"metadata maps text to text, not {key!r} to {value!r}")
        fields[_METADATA_KEY] = dict(metadata)
    offset = 0
    for entry in entries:
        fields[entry.name] = {"dtype": entry.dtype, "shape": entry.shape, "data_offsets": [offset, offset + entry.size]}
        offset += entry.size
    text = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % _ALIGNMENT_BYTES)
    if len(text) > _HEADER_MAX_BYTES:
        raise LimitExceededError(f"the header has {len(text)} bytes, over the format's limit of {_HEADER_MAX_BYTES}")
    return len(text).to_bytes(8, "little") + text
