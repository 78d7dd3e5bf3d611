"""The file system. fsspec makes a blocking `name` of each coroutine `_name`."""

from __future__ import annotations

import asyncio
import codecs
import contextlib
import errno
import glob
import io
import mimetypes
import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from typing import Any, Literal

from fsspec.asyn import AsyncFileSystem, _run_coros_in_chunks, get_loop, sync_wrapper
from fsspec.callbacks import DEFAULT_CALLBACK, Callback
from fsspec.core import get_compression
from fsspec.utils import isfilelike, stringify_path

from objring import (
    AlreadyExistsError,
    Client,
    InvalidInputError,
    Memory,
    NotFoundError,
    PermissionDeniedError,
    TextWriter,
    WriteOptions,
    Writer,
)

from . import _listing, _options, _paths
from ._async_file import ObjringAsyncFile
from ._files import CompressingFile, ObjringReadFile, ObjringWriteFile
from ._paths import Info, Place
from ._ranges import read_ranges

_CHUNK_BYTES = 1 << 20


class ObjringFileSystem(AsyncFileSystem):
    """S3 as an fsspec file system, blocking and async. It pickles as its options, and works in a forked child.

    A path is `bucket/key`, with or without `objring://` or `s3://`. A key that ends with a slash counts as a folder.

    Attributes:
        client: The `Client` that does the work.
    """

    protocol: str | tuple[str, ...] = "objring"

    def __init__(
        self,
        *,
        s3_additional_kwargs: Mapping[str, Any] | None = None,
        version_aware: bool = False,
        default_block_size: int | None = None,
        default_cache_type: str | None = None,
        use_listings_cache: bool | None = None,
        listings_expiry_time: float | None = None,
        max_paths: int | None = None,
        asynchronous: bool = False,
        loop: asyncio.AbstractEventLoop | None = None,
        batch_size: int | None = None,
        **options: Any,
    ) -> None:
        """Starts a client, and makes no request.

        Args:
            s3_additional_kwargs: boto's parameters for every write, such as `ACL` or `ServerSideEncryption`.
            version_aware: Lets a path end with `?versionId=ID`.
            default_cache_type: One of fsspec's caches for open files, with blocks of `default_block_size`. By default
                the client reads ahead for as long as reads follow one another.
            use_listings_cache: Keeps what `ls` gives, for `ls` and `info`. `listings_expiry_time` turns it on too.
            options: s3fs's, such as `endpoint_url`, `anon`, `key`, `secret`, `token`, `profile`, `requester_pays`,
                `client_kwargs` and `config_kwargs`, or any keyword of `Client`.
        """
        super().__init__(
            asynchronous=asynchronous,
            loop=loop,
            batch_size=batch_size,
            use_listings_cache=listings_expiry_time is not None if use_listings_cache is None else use_listings_cache,
            listings_expiry_time=listings_expiry_time,
            max_paths=max_paths,
        )
        self.version_aware = version_aware
        self.default_block_size = default_block_size
        self.default_cache_type = default_cache_type
        self._parameters = _options.boto_parameters(s3_additional_kwargs or {})
        if self._parameters.pop("RequestPayer", None):
            options["requester_pays"] = True
        _options.write_options(self._parameters)
        self.client = Client(**_options.client_settings(options))
        self._client = self.client.as_async()

    @property
    def loop(self) -> Any:
        """The loop that runs blocking calls. A forked child gets one of its own."""
        return self._loop if self._loop is not None and self._pid == os.getpid() else get_loop()

    # Paths

    @classmethod
    def _strip_protocol(cls, path: Any) -> Any:
        if isinstance(path, list):
            return [cls._strip_protocol(each) for each in path]
        return _paths.clean(stringify_path(path))

    @staticmethod
    def _get_kwargs_from_urls(path: str) -> dict[str, Any]:
        return {"version_aware": True} if _paths.VERSION_MARK in path else {}

    def split_path(self, path: Any) -> Place:
        """Gives the bucket, the key and the version id or `None`."""
        return _paths.split(self._strip_protocol(path), self.version_aware)

    def _source(self, path: Any, version_id: str | None = None) -> Place:
        place = self.split_path(path)
        if version_id and place.version_id not in (None, version_id):
            raise InvalidInputError(f"{path} names another version than {version_id}")
        return place._replace(version_id=version_id) if version_id else place

    def _target(self, path: Any) -> Place:
        place = self.split_path(path)
        if place.version_id:
            raise InvalidInputError(f"{path} names a version, which can only be read")
        return place

    # fsspec's own five take a `pathlib.Path` for a list of paths, and so fail or make a folder of the destination.

    async def _expand_path(self, path: Any, *args: Any, **keywords: Any) -> Any:
        return await super()._expand_path(stringify_path(path), *args, **keywords)

    async def _glob(self, path: Any, *args: Any, **keywords: Any) -> Any:
        return await super()._glob(stringify_path(path), *args, **keywords)

    async def _get(self, rpath: Any, lpath: Any, *args: Any, **keywords: Any) -> Any:
        return await super()._get(stringify_path(rpath), stringify_path(lpath), *args, **keywords)

    async def _put(self, lpath: Any, rpath: Any, *args: Any, **keywords: Any) -> Any:
        return await super()._put(stringify_path(lpath), stringify_path(rpath), *args, **keywords)

    async def _copy(self, path1: Any, path2: Any, *args: Any, **keywords: Any) -> Any:
        return await super()._copy(stringify_path(path1), stringify_path(path2), *args, **keywords)

    # Listing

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
            raise _not_found(path)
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
        listing = self.dircache[place.path] = _without_marker(place, found)
        return listing

    async def _list_versions(self, place: Place) -> list[Info]:
        if not self.version_aware:
            raise InvalidInputError("listing versions needs a file system with version_aware=True")
        found = await _listing.list_versions(self._client, place.folder_url)
        if found or not place.key:
            return _without_marker(place, found)
        if found := [
            info for info in await _listing.list_versions(self._client, place.url) if info["Key"] == place.path
        ]:
            return found
        raise _not_found(place.path)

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
        _check_tree(place, maxdepth)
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

    def invalidate_cache(self, path: Any = None) -> None:
        """Forgets the listings of a path and the folders above it, or by default all."""
        if path is None:
            self.dircache.clear()
        elif self.dircache:
            path = self._strip_protocol(path)
            self.dircache.pop(path, None)
            while path:
                path = path.rpartition("/")[0]
                self.dircache.pop(path, None)

    @contextlib.contextmanager
    def _changing(self, *paths: str) -> Iterator[None]:
        """A call that fails may have changed something too."""
        try:
            yield
        finally:
            for path in paths:
                self.invalidate_cache(path)

    # Reading

    async def _cat_file(
        self, path: Any, start: int | None = None, end: int | None = None, version_id: str | None = None, **hints: Any
    ) -> bytes:
        place = self._source(path, version_id)
        return await self._client.get_bytes(place.url, start, end, version_id=place.version_id)

    def cat_file(
        self, path: Any, start: int | None = None, end: int | None = None, version_id: str | None = None, **hints: Any
    ) -> bytes:
        """The object's bytes, or their slice `[start:end]`. It blocks on the client, with no hop to fsspec's loop."""
        place = self._source(path, version_id)
        return self.client.get_bytes(place.url, start, end, version_id=place.version_id)

    async def _cat_ranges(
        self,
        paths: list[Any],
        starts: Iterable[int | None] | int | None,
        ends: Iterable[int | None] | int | None,
        max_gap: int | None = None,
        batch_size: int | None = None,
        on_error: str = "return",
        **hints: Any,
    ) -> list[bytes | Exception]:
        if isinstance(paths, str):
            raise TypeError("cat_ranges takes a list of paths, one for each range")
        starts, ends = (list(each) if isinstance(each, Iterable) else [each] * len(paths) for each in (starts, ends))
        if not len(paths) == len(starts) == len(ends):
            raise InvalidInputError(f"cat_ranges has {len(paths)} paths, {len(starts)} starts and {len(ends)} ends")
        wanted = list(zip(map(self.split_path, paths), starts, ends, strict=True))
        results = await read_ranges(self._client, wanted, max_gap, batch_size or self.batch_size)
        for result in results:
            if isinstance(result, Exception) and on_error != "return":
                raise result
        return results

    async def _get_file(
        self,
        rpath: Any,
        lpath: Any = None,
        callback: Callback = DEFAULT_CALLBACK,
        outfile: Any = None,
        version_id: str | None = None,
        **hints: Any,
    ) -> None:
        place = self._source(rpath, version_id)
        if outfile is not None or isfilelike(lpath):
            await self._get_into_file(place, lpath if outfile is None else outfile, callback)
        elif ".." in place.key.split("/") and ".." in os.fspath(lpath).split("/"):
            # `get` makes the local path from the key, and only recent releases of fsspec check it.
            raise InvalidInputError(f"{place.path} would be saved outside the destination")
        elif not (os.path.isdir(lpath) and await self._isdir(rpath)):
            os.makedirs(os.path.dirname(os.path.abspath(lpath)), exist_ok=True)
            try:
                await self._client.download(place.url, lpath, progress=_progress(callback), version_id=place.version_id)
            except NotFoundError:
                if not await self._isdir(rpath):
                    raise
                os.makedirs(lpath, exist_ok=True)

    async def _get_into_file(self, place: Place, file: Any, callback: Callback) -> None:
        async with self._client.open(place.url, "rb", version_id=place.version_id) as reader:
            callback.set_size(reader.info.size)
            while chunk := await reader.read(_CHUNK_BYTES):
                file.write(chunk)
                callback.relative_update(len(chunk))

    def sign(self, path: Any, expiration: float = 100, method: str = "GET") -> str:
        """A URL that allows one kind of request for `expiration` seconds."""
        place = self.split_path(path)
        return self.client.presign(place.url, method=method, expires_in=expiration, version_id=place.version_id)

    def url(self, path: Any, expires: float = 3600) -> str:
        """`sign`, as s3fs has it."""
        return self.sign(path, expires)

    # Writing

    def _write_options(self, keywords: Mapping[str, Any], mode: str = "overwrite", **defaults: Any) -> WriteOptions:
        if mode not in ("overwrite", "create"):
            raise InvalidInputError(f"the mode is 'overwrite' or 'create', not {mode!r}")
        condition = {"IfNoneMatch": "*"} if mode == "create" else {}
        return _options.write_options(defaults | self._parameters | _options.boto_parameters(keywords) | condition)

    async def _pipe_file(self, path: Any, value: Memory, mode: str = "overwrite", **keywords: Any) -> None:
        place = self._target(path)
        with self._changing(place.path):
            await self._client.put(place.url, value, **self._write_options(keywords, mode))

    def pipe_file(self, path: Any, value: Memory, mode: str = "overwrite", **keywords: Any) -> None:
        """Writes an object from a buffer or tensor. With the mode `create`, one that exists is a `FileExistsError`."""
        place = self._target(path)
        with self._changing(place.path):
            self.client.put(place.url, value, **self._write_options(keywords, mode))

    async def _put_file(
        self, lpath: Any, rpath: Any, callback: Callback = DEFAULT_CALLBACK, mode: str = "overwrite", **keywords: Any
    ) -> None:
        if os.path.isdir(lpath):
            return
        place = self._target(rpath)
        options = self._write_options(keywords, mode, ContentType=mimetypes.guess_type(lpath)[0])
        with self._changing(place.path):
            await self._client.upload(lpath, place.url, progress=_progress(callback), **options)

    async def _touch(self, path: Any, truncate: bool = True, **keywords: Any) -> None:
        """Writes an empty object, or for a path that ends with a slash a folder's marker."""
        place = self._target(path)
        if not truncate and await self._exists(path):
            raise InvalidInputError(f"{path} exists, and S3 cannot change the time of an object")
        url = place.folder_url if stringify_path(path).endswith("/") else place.url
        with self._changing(place.path):
            await self._client.put(url, b"", **self._write_options(keywords))

    touch = sync_wrapper(_touch)

    # Copying and moving

    async def _cp_file(
        self, path1: Any, path2: Any, moved: list[tuple[str, str]] | None = None, **keywords: Any
    ) -> None:
        """Copies an object, or a folder's marker. For a move, it adds the two URLs to `moved`."""
        source, target = self.split_path(path1), self._target(path2)
        if not source.key or (moved is not None and source == target):
            return
        options = _options.write_options(_options.for_copies(self._parameters) | _options.boto_parameters(keywords))
        urls = source.url, target.url
        with self._changing(target.path):
            try:
                await self._client.copy(*urls, source_version_id=source.version_id, **options)
            except NotFoundError:
                first = await _listing.first_entry(self._client, source)
                if first is None:
                    raise
                if first.url != source.folder_url or not target.key:
                    return
                urls = source.folder_url, target.folder_url
                await self._client.copy(*urls, **options)
        if moved is not None:
            moved.append(urls)

    async def _mv(
        self, path1: Any, path2: Any, recursive: bool = False, maxdepth: int | None = None, **keywords: Any
    ) -> None:
        """Copies, and then deletes just what was copied. fsspec's own deletes whatever is at the source by then."""
        for path in path1 if isinstance(path1, list) else [path1]:
            self._target(path)
        if self._strip_protocol(path1) != self._strip_protocol(path2):
            moved: list[tuple[str, str]] = []
            await self._copy(path1, path2, recursive, "raise", maxdepth, moved=moved, **keywords)
            await self._delete({source for source, _ in moved} - {target for _, target in moved})

    mv = sync_wrapper(_mv)

    async def _mv_file(self, path1: Any, path2: Any) -> None:
        moved: list[tuple[str, str]] = []
        await self._cp_file(self._target(path1).path, path2, moved)
        await self._delete({source for source, _ in moved})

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
            raise _not_found(path)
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
        _check_tree(folder, maxdepth)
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
                raise _not_found(place.bucket)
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
                raise _not_found(path)
            if _without_marker(place, found):
                raise OSError(errno.ENOTEMPTY, "the folder is not empty", str(path))
            await self._client.delete(place.folder_url)

    rmdir = sync_wrapper(_rmdir)

    # Files

    def open(
        self,
        path: Any,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: dict[str, Any] | None = None,
        compression: str | None = None,
        **keywords: Any,
    ) -> Any:
        """Opens an object in the mode `r`, `w`, `x` or `a`, with `b` for bytes. Text is UTF-8 by default.

        A reader keeps to one version, and a writer publishes only at a clean `close`. Appending writes the whole
        object again, and fails if another has changed it meanwhile.
        """
        if "b" not in mode:
            encoding = keywords.pop("encoding", None) or "utf-8"
            codecs.lookup(encoding)
            text = encoding, keywords.pop("errors", None), keywords.pop("newline", None)
            file = self.open(path, mode.replace("t", "") + "b", block_size, cache_options, compression, **keywords)
            return io.TextIOWrapper(file, *text) if "r" in mode else TextWriter(file, *text, write_through=True)
        if "r" in mode:
            return super().open(path, mode, block_size, cache_options, compression, **keywords)
        compression = get_compression(self._strip_protocol(path), compression)
        file = super().open(path, mode, block_size, cache_options, **keywords)
        return file if compression is None else CompressingFile(file, compression)

    def _open(
        self,
        path: Any,
        mode: str = "rb",
        block_size: int | None = None,
        autocommit: bool = True,
        cache_options: dict[str, Any] | None = None,
        cache_type: str | None = None,
        version_id: str | None = None,
        **keywords: Any,
    ) -> ObjringReadFile | ObjringWriteFile:
        if mode == "rb":
            place = self._source(path, version_id)
            reader = self.client.open(place.url, "rb", version_id=place.version_id)
            block_size, cache_type = block_size or self.default_block_size, cache_type or self.default_cache_type
            return ObjringReadFile(self, reader.info, block_size, cache_type, cache_options, reader)
        place = self._target(path)
        if mode == "ab":
            writer = self._open_to_append(place, keywords)
        elif mode in ("wb", "xb"):
            writer = self.client.open(place.url, mode, **self._write_options(keywords))
        else:
            raise InvalidInputError(f"the mode is r, w, x or a, with b or t, and not {mode!r}")
        return ObjringWriteFile(self, place.path, mode, writer, autocommit)

    def _open_to_append(self, place: Place, keywords: Mapping[str, Any]) -> Writer:
        try:
            old = self.client.open(place.url, "rb")
        except NotFoundError:
            return self.client.open(place.url, "wb", **self._write_options(keywords, "create"))
        with old:
            options = self._write_options(
                keywords,
                IfMatch=old.info.etag,
                ContentType=old.info.content_type,
                Metadata=old.info.metadata,
                StorageClass=old.info.storage_class,
                **({"ContentEncoding": old.info.content_encoding} if old.info.content_encoding else {}),
            )
            with contextlib.ExitStack() as on_failure:
                writer = on_failure.enter_context(self.client.open(place.url, "wb", **options))
                shutil.copyfileobj(old, writer, _CHUNK_BYTES)
                on_failure.pop_all()
        return writer

    async def open_async(
        self, path: Any, mode: Literal["rb", "wb", "xb"] = "rb", version_id: str | None = None, **keywords: Any
    ) -> ObjringAsyncFile:
        """Opens an object as a binary file for asyncio."""
        if keywords.get("compression"):
            raise InvalidInputError("open_async takes no compression")
        if mode == "rb":
            place = self._source(path, version_id)
            return ObjringAsyncFile(self, place.path, await self._client.open(place.url, version_id=place.version_id))
        place = self._target(path)
        return ObjringAsyncFile(
            self, place.path, await self._client.open(place.url, mode, **self._write_options(keywords))
        )


def _not_found(path: object) -> NotFoundError:
    return NotFoundError(f"there is no file or folder {path}")


def _is_bucket(path: str) -> bool:
    return bool(path) and not _paths.split(path, False).key


def _check_tree(folder: Place, maxdepth: int | None) -> None:
    if not folder.bucket:
        raise InvalidInputError("this would go through every bucket: name one")
    if maxdepth is not None and maxdepth < 1:
        raise InvalidInputError("maxdepth must be at least 1")


def _without_marker(folder: Place, listing: list[Info]) -> list[Info]:
    return sorted((info for info in listing if info["name"] != folder.path), key=lambda info: info["Key"])


def _progress(callback: Callback) -> Callable[[int, int | None], None] | None:
    """Reports in steps, since many callbacks implement no more than `relative_update`."""
    if callback is DEFAULT_CALLBACK:
        return None
    reported, size = 0, None

    def report(done: int, total: int | None) -> None:
        nonlocal reported, size
        if total != size:
            callback.set_size(size := total)
        callback.relative_update(done - reported)
        reported = done

    return report
