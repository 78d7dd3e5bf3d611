"""The calls that copy, move and delete, and that make and remove folders and buckets."""

from __future__ import annotations

import contextlib
import errno
import glob
from collections.abc import Mapping
from typing import Any, TypeAlias

from fsspec.asyn import _run_coros_in_chunks, sync_wrapper

from objring import AlreadyExistsError, InvalidInputError, NotFoundError, PermissionDeniedError

from . import _listing, _options, _paths
from ._base import BaseFileSystem
from ._blocking import interruptible
from ._paths import Place

Move: TypeAlias = tuple[Place, Place]


class Rearranging(BaseFileSystem):
    copy = interruptible("copy")
    mv = interruptible("mv")
    rm = interruptible("rm")

    # Copying and moving

    async def _cp_file(self, path1: Any, path2: Any, plan: list[Move] | None = None, **keywords: Any) -> None:
        """Copies an object, or a folder's marker. With a `plan`, it only adds the two to that."""
        source, target = self.split_path(path1), self._target(path2)
        if plan is None:
            await self._copy_one(source, target, keywords)
        else:
            plan.append((source, target))

    async def _copy_one(self, source: Place, target: Place, keywords: Mapping[str, Any]) -> tuple[str, str] | None:
        """Gives the URLs that it copied from and to, unless the source is a folder with no marker."""
        if not source.key:
            return None
        options = _options.write_options(_options.for_copies(self._parameters) | _options.boto_parameters(keywords))
        with self._changing(target.path):
            try:
                await self._client.copy(source.url, target.url, source_version_id=source.version_id, **options)
            except NotFoundError:
                first = await _listing.first_entry(self._client, source)
                if first is None:
                    raise
                if first.url != source.folder_url or not target.key:
                    return None
                await self._client.copy(source.folder_url, target.folder_url, **options)
                return source.folder_url, target.folder_url
        return source.url, target.url

    async def _mv(
        self,
        path1: Any,
        path2: Any,
        recursive: bool = False,
        maxdepth: int | None = None,
        batch_size: int | None = None,
        **keywords: Any,
    ) -> None:
        """Copies, and then deletes just what was copied. fsspec's own deletes whatever is at the source by then."""
        for path in path1 if isinstance(path1, list) else [path1]:
            self._target(path)
        if self._strip_protocol(path1) != self._strip_protocol(path2):
            plan: list[Move] = []
            await self._copy(path1, path2, recursive, "raise", maxdepth, plan=plan)
            await self._move(plan, batch_size, keywords)

    async def _mv_file(self, path1: Any, path2: Any) -> None:
        await self._move([(self._target(path1), self._target(path2))], None, {})

    async def _move(self, plan: list[Move], batch_size: int | None, keywords: Mapping[str, Any]) -> None:
        await self._refuse_collisions(set(plan))
        copies = [self._copy_one(source, target, keywords) for source, target in set(plan) if source != target]
        outcomes = await _run_coros_in_chunks(
            copies, batch_size=batch_size or self.batch_size, return_exceptions=True, nofiles=True
        )
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        moved = [urls for urls in outcomes if urls]
        await self._delete({source for source, _ in moved} - {target for _, target in moved})

    async def _refuse_collisions(self, plan: set[Move]) -> None:
        """The copies run at once, so a file is lost if another goes to its place, old or new. Folders just merge."""
        claims: dict[Place, set[Place]] = {}
        for source, target in plan:
            claims.setdefault(source, set()).add(source)
            claims.setdefault(target, set()).add(source)
        for place, sources in claims.items():
            if len(sources) > 1:
                files = sorted([source.path for source in sources if await self._isfile(source.path)])
                if len(files) > 1:
                    raise InvalidInputError(f"nothing is moved, since {files[0]} and {files[1]} meet at {place.path}")

    # Deleting

    async def _rm_file(self, path: Any, **hints: Any) -> None:
        place = self._target(path)
        with self._changing(place.path):
            await self._client.delete(place.url)

    async def _rm(self, path: Any, recursive: bool = False, maxdepth: int | None = None, **hints: Any) -> None:
        """Deletes files, and with `recursive` folders. A bucket that is named goes too, but never its old versions."""
        paths = [self._target(each).path for each in (path if isinstance(path, list | tuple | set) else [path])]
        buckets = [each for each in paths if maxdepth is None and not glob.has_magic(each) and _is_bucket(each)]
        searches = [self._urls_to_delete(each, recursive, maxdepth) for each in paths]
        urls: set[str] = set().union(*await _run_coros_in_chunks(searches, nofiles=True))
        if paths and not (urls or buckets):
            raise _listing.not_found(path)
        await self._delete(urls)
        for bucket in buckets:
            await self._rmdir(bucket)

    async def _urls_to_delete(self, path: str, recursive: bool, maxdepth: int | None) -> set[str]:
        place = self.split_path(path)
        if glob.has_magic(path):
            return await self._matching_urls(path, recursive, maxdepth)
        if not recursive:
            return {place.url} if place.key else set()
        return await self._urls_below(place, maxdepth) | ({place.url} if await self._isfile(path) else set())

    async def _matching_urls(self, pattern: str, recursive: bool, maxdepth: int | None) -> set[str]:
        urls = set()
        for path, info in (await self._glob(pattern, maxdepth=maxdepth, detail=True)).items():
            if info["type"] == "file":
                urls.add(f"s3://{path}")
            elif recursive and maxdepth != 1:
                # The match itself is the first level. Its path is not cleaned, which could make it another's.
                urls |= await self._urls_below(_paths.split(path, False), maxdepth and maxdepth - 1)
        return urls

    async def _urls_below(self, folder: Place, maxdepth: int | None) -> set[str]:
        _listing.check_tree(folder, maxdepth)
        entries = await _listing.list_tree(self._client, folder, "", maxdepth)
        return {entry.url for entry in entries if not entry.is_prefix}

    async def _delete(self, urls: set[str]) -> None:
        with self._changing(*urls):
            # A folder's marker goes after its contents, for servers that keep objects as files.
            await self._client.delete_many(sorted(urls, reverse=True))

    # Folders and buckets

    async def _mkdir(self, path: Any, create_parents: bool = True, **hints: Any) -> None:
        """Makes the bucket if it is missing. A folder needs no making."""
        place = self._target(path)
        if not place.bucket:
            raise InvalidInputError("mkdir needs the name of a bucket")
        bucket = Place(place.bucket, "", None)
        try:
            is_there = await _listing.is_folder(self._client, bucket)
        except PermissionDeniedError:
            is_there = True
        if not is_there:
            if place.key and not create_parents:
                raise _listing.not_found(place.bucket)
            with self._changing(place.bucket), contextlib.suppress(AlreadyExistsError):
                await self._client.create_bucket(place.bucket)
        elif not place.key:
            raise AlreadyExistsError(f"the bucket {place.bucket} exists already")

    async def _makedirs(self, path: Any, exist_ok: bool = False) -> None:
        try:
            await self._mkdir(path)
        except AlreadyExistsError:
            if not exist_ok:
                raise

    async def _rmdir(self, path: Any) -> None:
        """Deletes an empty bucket, or the marker of an empty folder."""
        place = self._target(path)
        with self._changing(place.path):
            if not place.key:
                return await self._client.delete_bucket(place.bucket)
            found = await _listing.list_folder(self._client, place)
            if not found:
                raise _listing.not_found(path)
            if _listing.without_marker(place, found):
                raise OSError(errno.ENOTEMPTY, "the folder is not empty", str(path))
            await self._client.delete(place.folder_url)

    rmdir = sync_wrapper(_rmdir)


def _is_bucket(path: str) -> bool:
    return bool(path) and not _paths.split(path, False).key
