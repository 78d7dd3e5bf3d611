"""The calls that read or write an object's bytes in one go."""

from __future__ import annotations

import mimetypes
import os
from collections.abc import Callable, Iterable
from typing import Any

from fsspec.asyn import sync_wrapper
from fsspec.callbacks import DEFAULT_CALLBACK, Callback
from fsspec.utils import isfilelike, stringify_path

from objring import InvalidInputError, Memory, NotFoundError

from ._base import CHUNK_BYTES, BaseFileSystem
from ._blocking import interruptible
from ._paths import Place
from ._ranges import read_ranges


class Transfers(BaseFileSystem):
    get = interruptible("get")
    get_file = interruptible("get_file")
    pipe = interruptible("pipe")
    put = interruptible("put")
    put_file = interruptible("put_file")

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
            while chunk := await reader.read(CHUNK_BYTES):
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
