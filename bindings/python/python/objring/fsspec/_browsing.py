"""The calls that describe and list."""

from __future__ import annotations

import contextlib
import errno
from datetime import datetime
from typing import Any

from objring import InvalidInputError, NotFoundError, PermissionDeniedError

from . import _listing, _paths
from ._base import BaseFileSystem
from ._paths import Info, Place


class Browsing(BaseFileSystem):
    async def _info(self, path: Any, refresh: bool = False, version_id: str | None = None, **hints: Any) -> Info:
        place = self._source(path, version_id)
        if place.key:
            if not (refresh or place.version_id):
                for info in self.dircache.get(self._parent(place.path), ()):
                    if info["name"] == place.path:
                        return dict(info)
            with contextlib.suppress(NotFoundError):
                return _paths.describe_object(await self._client.head(place.url, version_id=place.version_id))
        if place.version_id or not await _listing.is_folder(self._client, place):
            raise _listing.not_found(path)
        return _paths.describe_folder(place.path)

    # fsspec's own two take any failure for "no", so that an outage would look like missing data.
    async def _isfile(self, path: Any) -> bool:
        place = self.split_path(path)
        try:
            return bool(place.key and await self._client.head(place.url, version_id=place.version_id))
        except NotFoundError:
            return False

    async def _isdir(self, path: Any) -> bool:
        try:
            return await _listing.is_folder(self._client, self.split_path(path))
        except PermissionDeniedError:
            # `put` and `copy` ask this of their destination, where one may well write but not list.
            return False

    async def _ls(
        self, path: Any, detail: bool = False, refresh: bool = False, versions: bool = False, **hints: Any
    ) -> list[Any]:
        place = self.split_path(path)
        listing = None if refresh or versions else self.dircache.get(place.path)
        if listing is None:
            listing = await (self._list_versions(place) if versions else self._list(place))
        return [dict(info) if detail else info["name"] for info in listing]

    async def _list(self, place: Place) -> list[Info]:
        if not place.bucket:
            found = [_paths.describe_folder(bucket.name) async for bucket in self._client.list_buckets()]
        else:
            found = await _listing.list_folder(self._client, place)
        if place.key and not found:
            self.dircache.pop(place.path, None)
            return [_paths.describe_object(await self._client.head(place.url, version_id=place.version_id))]
        listing = self.dircache[place.path] = _listing.without_marker(place, found)
        return listing

    async def _list_versions(self, place: Place) -> list[Info]:
        if not self.version_aware:
            raise InvalidInputError("listing versions needs a file system with version_aware=True")
        found = await _listing.list_versions(self._client, place.folder_url)
        if found or not place.key:
            return _listing.without_marker(place, found)
        if found := [
            info for info in await _listing.list_versions(self._client, place.url) if info["Key"] == place.path
        ]:
            return found
        raise _listing.not_found(place.path)

    async def _find(
        self,
        path: Any,
        maxdepth: int | None = None,
        withdirs: bool = False,
        detail: bool = False,
        prefix: str = "",
        **hints: Any,
    ) -> Any:
        place = self.split_path(path)
        _listing.check_tree(place, maxdepth)
        entries = await _listing.list_tree(self._client, place, prefix, maxdepth)
        found = _listing.describe_tree(place, entries, withdirs)
        if place.key and not (entries or prefix):
            with contextlib.suppress(NotFoundError):
                found[place.path] = _paths.describe_object(await self._client.head(place.url))
        return {name: found[name] for name in sorted(found)} if detail else sorted(found)

    async def _du(self, path: Any, total: bool = True, maxdepth: int | None = None, **options: Any) -> Any:
        found = await self._find(path, maxdepth, detail=True, **options)
        sizes = {name: info["size"] for name, info in found.items()}
        return sum(sizes.values()) if total else sizes

    def modified(self, path: Any, **options: Any) -> datetime:
        """When the object was written."""
        info = self.info(path, **options)
        if info["type"] == "directory":
            raise IsADirectoryError(errno.EISDIR, "a folder has no time", str(path))
        modified: datetime = info["mtime"]
        return modified

    def metadata(self, path: Any) -> dict[str, str]:
        """The object's user metadata."""
        place = self.split_path(path)
        return self.client.head(place.url, version_id=place.version_id).metadata
