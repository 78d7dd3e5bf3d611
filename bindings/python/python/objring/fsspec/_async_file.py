"""What `open_async` gives."""

from __future__ import annotations

import io
from typing import TYPE_CHECKING, Self

from objring import AsyncReader, AsyncWriter, Memory

if TYPE_CHECKING:
    from ._file_system import ObjringFileSystem


class ObjringAsyncFile:
    """A binary file for asyncio, that keeps to one version or publishes only at a clean `close`.

    Attributes:
        size: That of the object being read, or `None` when writing.
    """

    def __init__(self, fs: ObjringFileSystem, path: str, file: AsyncReader | AsyncWriter) -> None:
        self.fs = fs
        self.path = path
        self.size = file.info.size if isinstance(file, AsyncReader) else None
        self._file = file

    @property
    def closed(self) -> bool:
        """Whether it has been closed."""
        return self._file.closed

    def tell(self) -> int:
        """The position."""
        return self._file.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        """Moves a reader's position, and gives it."""
        return self._reader().seek(offset, whence)

    async def read(self, length: int | None = -1) -> bytes:
        """Reads `length` bytes, or by default the rest."""
        return await self._reader().read(length)

    async def write(self, data: Memory) -> int:
        """Copies all of a buffer or tensor."""
        if isinstance(self._file, AsyncReader):
            raise io.UnsupportedOperation(f"{self.path} is open for reading")
        return await self._file.write(data)

    async def close(self) -> None:
        """Ends a read, or publishes what was written."""
        await self.__aexit__(None)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            await self._file.__aexit__(kind, *details)
        finally:
            if isinstance(self._file, AsyncWriter):
                self.fs.invalidate_cache(self.path)

    def _reader(self) -> AsyncReader:
        if isinstance(self._file, AsyncWriter):
            raise io.UnsupportedOperation(f"{self.path} is open for writing")
        return self._file
