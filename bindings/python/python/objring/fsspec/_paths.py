"""fsspec's paths, which are `bucket/key` with no slash at either end, and the dicts that describe them."""

import re
from typing import Any, NamedTuple, TypeAlias

from objring import ListEntry, ObjectInfo

Info: TypeAlias = dict[str, Any]

VERSION_MARK = "?versionId="

_SCHEME = re.compile(r"(objring|s3a?)://", re.IGNORECASE)
# The ARN of an access point stands for a bucket, and has a slash of its own.
_BUCKET = re.compile(r"arn:[^/]*:accesspoint/[^/]+|[^/]*")


class Place(NamedTuple):
    """The root, a bucket, a folder or an object."""

    bucket: str
    key: str
    version_id: str | None

    @property
    def path(self) -> str:
        return f"{self.bucket}/{self.key}" if self.key else self.bucket

    @property
    def url(self) -> str:
        return f"s3://{self.path}"

    @property
    def folder_url(self) -> str:
        """The prefix of all that is below it, and the URL of its folder marker."""
        return f"s3://{self.path}/"


def clean(path: str) -> str:
    scheme = _SCHEME.match(path)
    return path[scheme.end() if scheme else 0 :].strip("/")


def split(path: str, version_aware: bool) -> Place:
    """Takes a clean path apart."""
    version_id = None
    if version_aware and VERSION_MARK in path:
        path, _, version_id = path.rpartition(VERSION_MARK)
    bucket = _BUCKET.match(path)
    assert bucket is not None
    return Place(bucket[0], path[bucket.end() + 1 :], version_id or None)


def describe_folder(path: str) -> Info:
    return {"name": path, "size": 0, "type": "directory", "Key": path, "Size": 0, "StorageClass": "DIRECTORY"}


def describe_entry(entry: ListEntry) -> Info:
    """A key that ends with a slash marks a folder."""
    return describe_folder(path_of(entry)[:-1]) if entry.key.endswith("/") else _describe_file(entry)


def describe_object(info: ObjectInfo) -> Info:
    return _describe_file(info) | {"VersionId": info.version_id, "ContentType": info.content_type}


def path_of(item: ListEntry | ObjectInfo) -> str:
    return item.url.removeprefix("s3://")


def _describe_file(item: ListEntry | ObjectInfo) -> Info:
    """pyarrow reads `mtime`. The names with capitals are s3fs's."""
    path = path_of(item)
    return {
        "name": path,
        "size": item.size,
        "type": "file",
        "mtime": item.last_modified,
        "Key": path,
        "Size": item.size,
        "ETag": item.etag,
        "LastModified": item.last_modified,
        "StorageClass": item.storage_class or "STANDARD",
    }
