"""The types of arguments."""

import os
from collections.abc import Callable, Mapping
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

Memory: TypeAlias = Any
"""A C-contiguous buffer or DLPack tensor, on the host or a GPU.

NumPy's stubs declare no buffer before Python 3.12, so a narrower type would refuse sound programs.
"""

Path: TypeAlias = str | os.PathLike[str]
Setting: TypeAlias = str | int | float | bool | timedelta | os.PathLike[str] | None
Range: TypeAlias = tuple[int | None, int | None]
Wanted: TypeAlias = str | tuple[str, int | None, int | None]
WantedInto: TypeAlias = tuple[str, Memory] | tuple[str, Memory, int | None, int | None]
Progress: TypeAlias = Callable[[int, int | None], object]
Comparison: TypeAlias = Literal["time", "size", "checksum"]


class CallOptions(TypedDict, total=False):
    """The keywords of nearly every call. `None` is the same as leaving one out.

    Attributes:
        headers: Headers that have no keyword. They are signed.
        timeout: Seconds for the whole call, with its retries. In a batch, for each item.
    """

    headers: Mapping[str, str] | None
    timeout: float | None


class ReadOptions(CallOptions, total=False):
    """The keywords of a read.

    Attributes:
        version_id: Reads this version, not the latest.
        if_match: Raises `PreconditionError` unless the object has this ETag.
        if_none_match: Raises `NotModifiedError` if the object has this ETag.
    """

    version_id: str | None
    if_match: str | None
    if_none_match: str | None


class WriteOptions(CallOptions, total=False):
    """The keywords of a write.

    Attributes:
        if_match: Raises `PreconditionError` unless the object to replace has this ETag.
        if_none_match: With `"*"`, raises `AlreadyExistsError` if there is an object.
        content_type: The Content-Type.
        metadata: User metadata, in printable ASCII.
        storage_class: Such as `STANDARD_IA`.
    """

    if_match: str | None
    if_none_match: str | None
    content_type: str | None
    metadata: Mapping[str, str] | None
    storage_class: str | None


class OpenOptions(ReadOptions, WriteOptions, total=False):
    """Those of a read or of a write, as the mode has it."""
