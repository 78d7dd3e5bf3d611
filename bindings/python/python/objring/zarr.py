"""A store for zarr 3.

    store = objring.zarr.ObjringStore("s3://bucket/weather.zarr")
    temperature = zarr.open_array(store, path="temperature")

zarr reads 10 chunks at once unless told otherwise: raise that with `zarr.config.set({"async.concurrency": 128})`.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import pickle
from collections.abc import AsyncIterator, Iterable
from typing import Any, Self

import numpy
from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store, SuffixByteRequest
from zarr.core.buffer import Buffer, BufferPrototype

from objring import AlreadyExistsError, AsyncClient, Client, InvalidInputError, NotFoundError, NotSupportedError
from objring._adapters import blocking_client

__all__ = ["ObjringStore"]

_DELETE_BATCH = 10_000


class ObjringStore(Store):
    """The objects below a URL, as a zarr store. It pickles with its client's settings, and works after a fork.

    A missing chunk reads as the fill value, but a missing bucket or a refusal raises.

    Attributes:
        url: `s3://bucket` or `s3://bucket/prefix`, with no slash at the end.
    """

    supports_writes = True
    supports_deletes = True
    supports_listing = True

    def __init__(self, url: str, client: Client | AsyncClient | None = None, *, read_only: bool = False) -> None:
        """Makes no request.

        Args:
            url: `s3://bucket/prefix`, or the same with `objring://`.
            client: By default a new one, with the settings of the AWS CLI. Closing the store leaves it open.
            read_only: Refuses writes and deletes.
        """
        super().__init__(read_only=read_only)
        scheme, _, path = url.partition("://")
        if scheme.lower() not in ("s3", "objring") or not path.partition("/")[0]:
            raise InvalidInputError(f"{url!r} does not have the form s3://bucket/prefix")
        self.url = f"s3://{path.rstrip('/')}"
        self._client = blocking_client(client).as_async()

    def with_read_only(self, read_only: bool = False) -> Self:
        """The same objects and client, with or without the right to change them."""
        return type(self)(self.url, self._client, read_only=read_only)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ObjringStore) and self._identity() == other._identity()

    def __str__(self) -> str:
        return self.url

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.url!r})"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_client": pickle.dumps(self._client)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_client": _unpickle_client(state["_client"])}

    async def get(self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None) -> Buffer | None:
        """The value or a range of it, or `None` if there is no such key."""
        try:
            return prototype.buffer.from_bytes(await self._client.get_bytes(self._url(key), *_as_slice(byte_range)))
        except NotFoundError as error:
            if _is_missing_key(error):
                return None
            raise

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> builtins.list[Buffer | None]:
        """Does many `get` at once, and gives their results in order."""
        wanted = [(self._url(key), *_as_slice(byte_range)) for key, byte_range in key_ranges]
        values: builtins.list[Buffer | None] = []
        async with contextlib.aclosing(self._client.get_many(wanted, return_exceptions=True)) as results:
            async for result in results:
                if not isinstance(result, Exception):
                    values.append(prototype.buffer.from_bytes(result))
                elif _is_missing_key(result):
                    values.append(None)
                else:
                    raise result
        return values

    async def exists(self, key: str) -> bool:
        """Whether there is such a key."""
        try:
            await self._client.head(self._url(key))
        except NotFoundError:
            return False
        return True

    async def getsize(self, key: str) -> int:
        """The size of a value, which is not read. A missing key is a `FileNotFoundError`."""
        return (await self._client.head(self._url(key))).size

    async def getsize_prefix(self, prefix: str) -> int:
        """The size of all below a folder, from its listing."""
        return sum([entry.size async for entry in self._client.list(self._folder_url(prefix))])

    async def set(self, key: str, value: Buffer) -> None:
        """Writes a value."""
        self._check_writable()
        await self._client.put(self._url(key), _as_array(value))

    async def set_if_not_exists(self, key: str, value: Buffer) -> None:
        """Writes a value unless the key has one, in one step where the server honours conditions."""
        self._check_writable()
        try:
            await self._client.put(self._url(key), _as_array(value), if_none_match="*")
        except AlreadyExistsError:
            pass
        except NotSupportedError:
            # zarr makes every parent group this way, and asks no more of a store than a check and a write.
            await super().set_if_not_exists(key, value)

    async def delete(self, key: str) -> None:
        """Deletes a key. That there is none is no error."""
        self._check_writable()
        await self._client.delete(self._url(key))

    async def delete_dir(self, prefix: str) -> None:
        """Deletes all below a folder, hundreds of keys with each request."""
        self._check_writable()
        urls = []
        async for entry in self._client.list(self._folder_url(prefix)):
            urls.append(entry.url)
            if len(urls) == _DELETE_BATCH:
                await self._client.delete_many(urls)
                urls = []
        await self._client.delete_many(urls)

    def list(self) -> AsyncIterator[str]:
        """Yields every key."""
        return self.list_prefix("")

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        """Yields the keys that start with `prefix`. The markers that other tools leave for folders are no keys."""
        async for entry in self._client.list(self._url(prefix)):
            if not entry.key.endswith("/"):
                yield entry.url.removeprefix(self._url(""))

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        """Yields the names of the keys and folders directly in a folder."""
        folder = self._folder_url(prefix)
        seen = {""}
        async for entry in self._client.list(folder, delimiter="/"):
            name = entry.url.removeprefix(folder).removesuffix("/")
            if name not in seen:
                seen.add(name)
                yield name

    def _url(self, key: str) -> str:
        return f"{self.url}/{key}"

    def _folder_url(self, prefix: str) -> str:
        return self._url(prefix if prefix.endswith("/") or not prefix else f"{prefix}/")

    def _identity(self) -> tuple[object, ...]:
        return self.url, self.read_only, dict(self._client.settings)


@functools.lru_cache(maxsize=8)
def _unpickle_client(pickled: bytes) -> Any:
    """Dask unpickles a store for each task, and those must not each start threads and connections."""
    return pickle.loads(pickled)


def _as_slice(byte_range: ByteRequest | None) -> tuple[int | None, int | None]:
    match byte_range:
        case None:
            return None, None
        case RangeByteRequest(start=start, end=end):
            return start, end
        case OffsetByteRequest(offset=offset):
            return offset, None
        case SuffixByteRequest(suffix=length):
            return (-length, None) if length else (0, 0)
    # zarr's suite demands these words.
    raise TypeError(f"Unexpected byte_range, got {byte_range!r}")


def _as_array(value: Buffer) -> Any:
    return numpy.ascontiguousarray(value.as_numpy_array())


def _is_missing_key(error: Exception) -> bool:
    return isinstance(error, NotFoundError) and error.code != "NoSuchBucket"
