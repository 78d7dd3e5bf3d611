"""Objects as binary files, for asyncio."""

from __future__ import annotations

import asyncio
import contextlib
import io
from collections.abc import Coroutine, Generator
from typing import Any, Generic, Self, TypeVar

from . import _native
from ._errors import InvalidInputError, NotFoundError, PermissionDeniedError
from ._file_state import Options, ReadState, WriteState, already_exists, parse_mode, probe_options
from ._reactor import run
from ._results import ObjectInfo, Written
from ._session import Session
from ._types import Memory


class AsyncReader:
    """`RawReader` for asyncio. `seek` and `tell` do no I/O, and are not awaited."""

    def __init__(self, state: ReadState) -> None:
        self._state = state
        self._lock = asyncio.Lock()

    @property
    def info(self) -> ObjectInfo:
        """The version that is open."""
        return self._state.info

    @property
    def closed(self) -> bool:
        """Whether it has been closed."""
        return self._state.opened is None

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        """Moves the position, and gives it."""
        return self._state.seek(offset, whence)

    def tell(self) -> int:
        """The position."""
        return self.seek(0, io.SEEK_CUR)

    async def read(self, size: int | None = -1, /) -> bytes:
        """Reads `size` bytes, or by default the rest. It gives fewer only at the end."""
        async with self._lock:
            opened, position = await self._opened(), self._state.position
            data = await run(opened.read(position, self._state.available(size)))
            self._advance(position, len(data))
            return data

    async def readinto(self, destination: Memory, /) -> int:
        """Fills a buffer or a DLPack tensor, on the host or a GPU, and gives the count of bytes."""
        async with self._lock:
            opened, position = await self._opened(), self._state.position
            count = await run(opened.read_into(position, destination))
            self._advance(position, count)
            return count

    async def close(self) -> None:
        """Ends any read-ahead."""
        self._state.opened = None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _advance(self, start: int, count: int) -> None:
        """A seek that another task made during the read stands."""
        if self._state.position == start:
            self._state.position += count

    async def _opened(self) -> _native.OpenObject:
        if call := self._state.reopening():
            self._state.opened = await run(call)
        return self._state.require_open()


class AsyncWriter:
    """`Writer` for asyncio. The object appears only at a clean `close`, and never after a write was cancelled."""

    def __init__(self, state: WriteState) -> None:
        self._state = state
        self._lock = asyncio.Lock()

    @property
    def closed(self) -> bool:
        """Whether it has been closed or aborted."""
        return self._state.closed

    @property
    def written(self) -> Written | None:
        """The result, once the object is published."""
        return self._state.written

    def tell(self) -> int:
        """The bytes written so far."""
        return self._state.position

    async def write(self, data: Memory, /) -> int:
        """Copies all of a buffer or a DLPack tensor, on the host or a GPU. It waits while the server is behind."""
        upload = self._state.require_open()
        try:
            async with self._lock:
                count = await run(upload.write(data))
        except asyncio.CancelledError:
            upload.abort()
            raise
        self._state.position += count
        return count

    async def close(self) -> None:
        """Sends the rest, and publishes the object. During an exception it aborts, as `Writer.close` does."""
        self._state.refuse_unclean_close()
        async with self._lock:
            if not self.closed:
                upload = self._state.require_open()
                self._state.closed = True
                self._state.written = await run(upload.finish())

    async def abort(self) -> None:
        """Closes the file, and leaves the object as it was."""
        self._state.abort()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        await (self.close() if kind is None else self.abort())

    def __del__(self) -> None:
        self._state.abandon()


File = TypeVar("File", AsyncReader, AsyncWriter)


class Opening(Generic[File]):
    """A file that is yet to be opened, by `await` or by `async with`."""

    def __init__(self, opening: Coroutine[Any, Any, File]) -> None:
        self._opening: Coroutine[Any, Any, File] = opening

    def __await__(self) -> Generator[Any, None, File]:
        return self._opening.__await__()

    async def __aenter__(self) -> File:
        self._file: File = await self._opening
        return self._file

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        await self._file.__aexit__(kind, *details)


async def open_file(session: Session, url: str, mode: str, size: int | None, options: Options) -> Any:
    kind, is_binary = parse_mode(mode, size)
    if not is_binary:
        raise InvalidInputError(f"an AsyncClient opens only binary files: use the mode '{kind}b', or as_sync().open")
    if kind == "r":
        return AsyncReader(ReadState(session, await run(session.engine().open(url, options, None)), options))
    if kind == "x":
        with contextlib.suppress(NotFoundError, PermissionDeniedError):
            await run(session.engine().head(url, probe_options(options)))
            raise already_exists(url)
    return AsyncWriter(WriteState(session, url, kind, size, options))
