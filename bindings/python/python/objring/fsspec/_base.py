"""What all of the file system's calls rest on: its client, its paths and its cache of listings."""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from fsspec.asyn import AsyncFileSystem, get_loop
from fsspec.utils import stringify_path

from objring import Client, InvalidInputError, WriteOptions

from . import _options, _paths
from ._paths import Place

CHUNK_BYTES = 1 << 20


class BaseFileSystem(AsyncFileSystem):
    """fsspec makes a blocking `name` of each coroutine `_name`, here and in the subclasses."""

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

    # Changes

    def _write_options(self, keywords: Mapping[str, Any], mode: str = "overwrite", **defaults: Any) -> WriteOptions:
        if mode not in ("overwrite", "create"):
            raise InvalidInputError(f"the mode is 'overwrite' or 'create', not {mode!r}")
        condition = {"IfNoneMatch": "*"} if mode == "create" else {}
        return _options.write_options(defaults | self._parameters | _options.boto_parameters(keywords) | condition)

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
