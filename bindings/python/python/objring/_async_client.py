"""The client for asyncio."""

from __future__ import annotations

import builtins
from collections.abc import AsyncGenerator, Iterable, Mapping
from typing import Any, Literal, Self, Unpack, overload

from . import _native
from ._async_files import AsyncReader, AsyncWriter, Opening, open_file
from ._base_client import BaseClient, refuse_folder
from ._client import Client
from ._native import Data
from ._reactor import run, run_with_progress
from ._results import BucketEntry, ListEntry, ObjectInfo, SyncSummary, VersionEntry, Written
from ._session import CLEAN_UP_SECONDS
from ._types import (
    CallOptions,
    Comparison,
    Memory,
    OpenOptions,
    Path,
    Progress,
    Range,
    ReadOptions,
    Wanted,
    WantedInto,
    WriteOptions,
)


class AsyncClient(BaseClient):
    """`Client` for asyncio, with the same methods. Any number of event loops can use one, at once or in turn.

    A cancelled call raises `CancelledError` once nothing can touch its memory any more. What `Client` yields comes by
    `async for`, and `stats` is not awaited.

    >>> async def main(client):
    ...     return await client.get_bytes("s3://test/greeting")
    >>> asyncio.run(main(client.as_async()))
    b'hello, world'
    """

    async def get(
        self, url: str, start: int | None = None, end: int | None = None, **options: Unpack[ReadOptions]
    ) -> Data:
        """Reads an object into new memory, as `Client.get`."""
        return await run(self._session.engine().get(url, start, end, options))

    async def get_bytes(
        self, url: str, start: int | None = None, end: int | None = None, **options: Unpack[ReadOptions]
    ) -> bytes:
        """Reads an object into a real `bytes`, as `Client.get_bytes`."""
        return await run(self._session.engine().get_bytes(url, start, end, options))

    async def get_into(
        self,
        url: str,
        destination: Memory,
        start: int | None = None,
        end: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> int:
        """Fills the front of a buffer or tensor, as `Client.get_into`."""
        return await run(self._session.engine().get_into(url, destination, start, end, options))

    async def get_ranges(
        self, url: str, ranges: Iterable[Range], *, merge_gap: int | None = None, **options: Unpack[ReadOptions]
    ) -> builtins.list[Data]:
        """Reads many ranges of one version, as `Client.get_ranges`."""
        return await run(self._session.engine().get_ranges(url, ranges, merge_gap, options))

    async def get_ranges_into(
        self,
        url: str,
        destinations: Iterable[tuple[int, Memory]],
        *,
        merge_gap: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> ObjectInfo:
        """Fills many destinations from one version, as `Client.get_ranges_into`."""
        return await run(self._session.engine().get_ranges_into(url, destinations, merge_gap, options))

    @overload
    def get_many(
        self,
        items: Iterable[Wanted],
        *,
        return_exceptions: Literal[False] = False,
        window: int = ...,
        **options: Unpack[ReadOptions],
    ) -> AsyncGenerator[Data, None]: ...
    @overload
    def get_many(
        self, items: Iterable[Wanted], *, return_exceptions: bool, window: int = ..., **options: Unpack[ReadOptions]
    ) -> AsyncGenerator[Data | Exception, None]: ...
    def get_many(
        self,
        items: Iterable[Wanted],
        *,
        return_exceptions: bool = False,
        window: int = 1024,
        **options: Unpack[ReadOptions],
    ) -> AsyncGenerator[Data | Exception, None]:
        """Yields many objects in the order given, as `Client.get_many`.

        >>> async def sizes(client, urls):
        ...     return [len(data) async for data in client.get_many(urls)]
        >>> asyncio.run(sizes(client.as_async(), ["s3://test/greeting"]))
        [12]
        """
        return _drain(self._session.engine().get_many(items, window, options), return_exceptions)

    @overload
    async def get_many_into(
        self, items: Iterable[WantedInto], *, return_exceptions: Literal[False] = False, **options: Unpack[ReadOptions]
    ) -> builtins.list[int]: ...
    @overload
    async def get_many_into(
        self, items: Iterable[WantedInto], *, return_exceptions: bool, **options: Unpack[ReadOptions]
    ) -> builtins.list[int | Exception]: ...
    async def get_many_into(
        self, items: Iterable[WantedInto], *, return_exceptions: bool = False, **options: Unpack[ReadOptions]
    ) -> builtins.list[Any]:
        """Fills a destination from each of many objects, as `Client.get_many_into`."""
        return await run(self._session.engine().get_many_into(items, return_exceptions, options))

    async def put(self, url: str, data: Memory, **options: Unpack[WriteOptions]) -> Written:
        """Writes an object from memory, as `Client.put`."""
        return await run(self._session.engine().put(url, data, options))

    async def put_many(
        self, items: Iterable[tuple[str, Memory]] | Mapping[str, Memory], **options: Unpack[WriteOptions]
    ) -> builtins.list[Written]:
        """Writes many objects at once, as `Client.put_many`."""
        uploads = self._session.engine().put_many(items, options)
        results: builtins.list[Written] = []
        while call := uploads.next_round():
            results += await run(call)
        return results

    async def download(
        self, url: str, path: Path, *, progress: Progress | None = None, **options: Unpack[ReadOptions]
    ) -> ObjectInfo:
        """Saves an object as a file, as `Client.download`."""
        return await run_with_progress(self._session.engine().download(url, path, options), progress)

    async def upload(
        self, path: Path, url: str, *, progress: Progress | None = None, **options: Unpack[WriteOptions]
    ) -> Written:
        """Writes an object from a file, as `Client.upload`."""
        refuse_folder(url, path)
        return await run_with_progress(self._session.engine().upload(path, url, options), progress)

    async def sync(
        self,
        source: Path,
        destination: Path,
        *,
        delete: bool = False,
        compare: Comparison = "time",
        exclude: str | Iterable[str] = (),
        include: str | Iterable[str] = (),
        dry_run: bool = False,
    ) -> SyncSummary:
        """Copies what is missing or differs, as `Client.sync`."""
        return await run(self._session.engine().sync(source, destination, delete, compare, exclude, include, dry_run))

    @overload
    def open(self, url: str, mode: Literal["rb"] = "rb", **options: Unpack[OpenOptions]) -> Opening[AsyncReader]: ...
    @overload
    def open(
        self, url: str, mode: Literal["wb", "xb"], *, size: int | None = None, **options: Unpack[OpenOptions]
    ) -> Opening[AsyncWriter]: ...
    def open(
        self, url: str, mode: str = "rb", *, size: int | None = None, **options: Unpack[OpenOptions]
    ) -> Opening[Any]:
        """Opens an object as a binary file, as `Client.open`. Await the result, or use it in `async with`.

        >>> async def first_word(client):
        ...     async with client.open("s3://test/greeting") as file:
        ...         return await file.read(5)
        >>> asyncio.run(first_word(client.as_async()))
        b'hello'
        """
        return Opening(open_file(self._session, url, mode, size, options))

    async def head(self, url: str, **options: Unpack[ReadOptions]) -> ObjectInfo:
        """Describes an object, as `Client.head`."""
        return await run(self._session.engine().head(url, options))

    def list(
        self,
        prefix: str,
        *,
        delimiter: str | None = None,
        start_after: str | None = None,
        page_size: int | None = None,
        **options: Unpack[CallOptions],
    ) -> AsyncGenerator[ListEntry, None]:
        """Yields the objects below a prefix, as `Client.list`."""
        return _drain(self._session.engine().list(prefix, delimiter, start_after, page_size, options))

    def list_versions(
        self, prefix: str, *, delimiter: str | None = None, **options: Unpack[CallOptions]
    ) -> AsyncGenerator[VersionEntry, None]:
        """Yields every version below a prefix, as `Client.list_versions`."""
        return _drain(self._session.engine().list_versions(prefix, delimiter, options))

    async def copy(
        self, source: str, destination: str, *, source_version_id: str | None = None, **options: Unpack[WriteOptions]
    ) -> Written:
        """Copies an object within the server, as `Client.copy`."""
        refuse_folder(destination, source)
        return await run(self._session.engine().copy(source, destination, source_version_id, options))

    async def delete(self, url: str, *, version_id: str | None = None, **options: Unpack[CallOptions]) -> None:
        """Deletes an object, as `Client.delete`."""
        await run(self._session.engine().delete(url, version_id, options))

    async def delete_many(self, urls: Iterable[str]) -> None:
        """Deletes many objects, as `Client.delete_many`."""
        deletions = self._session.engine().delete_many(urls)
        while call := deletions.next_round():
            await run(call)

    async def presign(
        self,
        url: str,
        *,
        method: str = "GET",
        expires_in: float = 3600,
        version_id: str | None = None,
        query: Mapping[str, str] | None = None,
        **options: Unpack[CallOptions],
    ) -> str:
        """Gives a presigned URL, as `Client.presign`."""
        return await run(self._session.engine().presign(url, method, expires_in, version_id, query, options))

    def list_buckets(self, **options: Unpack[CallOptions]) -> AsyncGenerator[BucketEntry, None]:
        """Yields the buckets, as `Client.list_buckets`."""
        return _drain(self._session.engine().list_buckets(options))

    async def create_bucket(self, bucket: str, **options: Unpack[CallOptions]) -> None:
        """Makes a bucket, as `Client.create_bucket`."""
        await run(self._session.engine().create_bucket(bucket, options))

    async def delete_bucket(self, bucket: str, **options: Unpack[CallOptions]) -> None:
        """Deletes an empty bucket, as `Client.delete_bucket`."""
        await run(self._session.engine().delete_bucket(bucket, options))

    def as_sync(self) -> Client:
        """The same client with blocking calls. The two share their threads and connections, and close together."""
        return Client._sharing(self._session)

    async def close(self) -> None:
        """Cancels every call and file, as `Client.close`."""
        if engine := self._session.close():
            await run(engine.close(CLEAN_UP_SECONDS))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()


async def _drain(stream: _native.Stream, return_exceptions: bool = False) -> AsyncGenerator[Any, None]:
    try:
        while results := await run(stream.take(return_exceptions)):
            results.reverse()
            while results:
                yield results.pop()
    finally:
        stream.close()
