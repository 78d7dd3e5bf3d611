"""What calls give, apart from bytes. All of it pickles."""

from dataclasses import dataclass
from datetime import datetime


@dataclass(frozen=True, slots=True)
class ObjectInfo:
    """An object's description. `size` is that of the whole object, even after a ranged read."""

    url: str
    key: str
    size: int
    etag: str | None
    last_modified: datetime | None
    version_id: str | None
    content_type: str | None
    content_encoding: str | None
    storage_class: str | None
    metadata: dict[str, str]


@dataclass(frozen=True, slots=True)
class Written:
    """An object that has been written."""

    url: str
    etag: str | None
    version_id: str | None


@dataclass(frozen=True, slots=True)
class ListEntry:
    """An object, or under a delimiter a prefix, whose `key` then ends with that delimiter."""

    url: str
    key: str
    is_prefix: bool
    size: int
    etag: str | None
    last_modified: datetime | None
    storage_class: str | None


@dataclass(frozen=True, slots=True)
class VersionEntry(ListEntry):
    """A version of an object, a delete marker or a prefix."""

    version_id: str | None
    is_latest: bool
    is_delete_marker: bool


@dataclass(frozen=True, slots=True)
class BucketEntry:
    """A bucket."""

    name: str
    created: datetime | None


@dataclass(frozen=True, slots=True)
class SyncSummary:
    """How many objects and files `sync` has transferred, left alone and deleted, and the bytes that it moved."""

    transferred: int
    unchanged: int
    deleted: int
    bytes: int
