"""An S3 client that moves objects straight into and out of arrays and tensors, on the host or a GPU.

>>> import objring, objring.testing
>>> with objring.testing.Server() as server, server.client() as client:
...     written = client.put("s3://test/greeting", b"hello, world")
...     bytes(client.get("s3://test/greeting", end=5))
b'hello'

The adapters are in `objring.fsspec`, `objring.safetensors`, `objring.torch` and `objring.zarr`.
"""

from ._async_client import AsyncClient
from ._async_files import AsyncReader, AsyncWriter
from ._client import Client
from ._errors import (
    AlreadyExistsError,
    BufferTooSmallError,
    ChecksumMismatchError,
    ClosedError,
    ConflictError,
    CredentialsError,
    Error,
    ForkedError,
    GpuError,
    InvalidInputError,
    InvalidModelError,
    InvalidRangeError,
    InvalidTypeError,
    LimitExceededError,
    LocalError,
    LocalNotFoundError,
    LocalPermissionError,
    MemoryFullError,
    NetworkError,
    NotFoundError,
    NotModifiedError,
    NotSupportedError,
    ObjectChangedError,
    OutcomeUnknownError,
    PermissionDeniedError,
    PreconditionError,
    ServiceError,
    ThrottledError,
    TimedOutError,
)
from ._files import RawReader, Reader, TextWriter, Writer
from ._native import VERSION, Data
from ._results import BucketEntry, ListEntry, ObjectInfo, SyncSummary, VersionEntry, Written
from ._types import CallOptions, Memory, ReadOptions, WriteOptions

__version__ = VERSION

__all__ = [
    "AlreadyExistsError",
    "AsyncClient",
    "AsyncReader",
    "AsyncWriter",
    "BucketEntry",
    "BufferTooSmallError",
    "CallOptions",
    "ChecksumMismatchError",
    "Client",
    "ClosedError",
    "ConflictError",
    "CredentialsError",
    "Data",
    "Error",
    "ForkedError",
    "GpuError",
    "InvalidInputError",
    "InvalidModelError",
    "InvalidRangeError",
    "InvalidTypeError",
    "LimitExceededError",
    "ListEntry",
    "LocalError",
    "LocalNotFoundError",
    "LocalPermissionError",
    "Memory",
    "MemoryFullError",
    "NetworkError",
    "NotFoundError",
    "NotModifiedError",
    "NotSupportedError",
    "ObjectChangedError",
    "ObjectInfo",
    "OutcomeUnknownError",
    "PermissionDeniedError",
    "PreconditionError",
    "RawReader",
    "ReadOptions",
    "Reader",
    "ServiceError",
    "SyncSummary",
    "TextWriter",
    "ThrottledError",
    "TimedOutError",
    "VersionEntry",
    "WriteOptions",
    "Writer",
    "Written",
]

# Tracebacks and pickles then name `objring.NotFoundError`, and not the private module that defines it.
for _name in __all__:
    if _name.endswith("Error"):
        globals()[_name].__module__ = __name__
