"""The client's files, with what fsspec's callers expect of a file."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from fsspec.compression import compr
from fsspec.spec import AbstractBufferedFile

from objring import (
    Client,
    ClosedError,
    InvalidInputError,
    Memory,
    ObjectChangedError,
    ObjectInfo,
    PreconditionError,
    Reader,
    Writer,
)
from objring._files import AbortOnException

from ._paths import describe_object, path_of

if TYPE_CHECKING:
    from ._file_system import ObjringFileSystem

T = TypeVar("T")


class ObjringReadFile(AbstractBufferedFile):
    """One version of an object. It pickles with its position, and goes on in a forked child.

    If the object is replaced, reads go on where the bucket keeps versions, and otherwise raise `ObjectChangedError`.
    """

    fs: ObjringFileSystem
    loc: int

    def __init__(
        self,
        fs: ObjringFileSystem,
        info: ObjectInfo,
        block_size: int | None,
        cache_type: str | None,
        cache_options: dict[str, Any] | None,
        reader: Reader | None = None,
    ) -> None:
        self._info = info
        self._pinned = _Pinned(fs.client, info)
        # The cache holds this. A method would make a cycle, and a dropped file would keep its read-ahead for a while.
        self._fetch_range = self._pinned.fetch
        self._reader = reader
        self._caching = block_size, cache_type, cache_options
        self.details = describe_object(info)
        super().__init__(
            fs, path_of(info), "rb", block_size, cache_type=cache_type or "none", cache_options=cache_options
        )
        # The client's reader reads ahead by itself. It serves until one of fsspec's caches takes this one's place.
        self._no_cache = self.cache if cache_type is None else None

    def read(self, length: int | None = -1) -> bytes:
        """Reads `length` bytes, or by default the rest. It gives fewer only at the end."""
        left = max(self.size - self.loc, 0)
        length = left if length is None or length < 0 else min(length, left)
        if self._has_cache():
            return bytes(super().read(length))
        data = self._positioned_reader().read(length)
        self.loc += len(data)
        return data

    def readinto(self, destination: Memory) -> int:
        """Fills a buffer, and gives the count of bytes."""
        if self._has_cache():
            return int(super().readinto(destination))
        count = self._positioned_reader().readinto(destination)
        self.loc += count
        return count

    def readline(self, size: int | None = -1) -> bytes:
        """Reads up to the next newline, or `size` bytes if that is less."""
        start = self.loc
        if self._has_cache():
            line = bytes(super().readline())[: None if size is None or size < 0 else size]
        else:
            line = self._positioned_reader().readline(size)
        self.loc = start + len(line)
        return line

    def readlines(self, hint: int = -1) -> list[bytes]:
        """Reads the remaining lines, or about `hint` bytes of them."""
        return io.IOBase.readlines(self, hint)

    def close(self) -> None:
        """Ends any read-ahead."""
        self._reader = None
        super().close()

    def __reduce__(self) -> tuple[Any, ...]:
        """Unpickling sends no request, since an error there would hang a process pool."""
        return type(self), (self.fs, self._info, *self._caching), {"loc": self.loc}

    def _has_cache(self) -> bool:
        if self.closed:
            raise ClosedError("I/O operation on closed file")
        return self.cache is not self._no_cache

    def _positioned_reader(self) -> Reader:
        if self._reader is None:
            self._reader = self._pinned.open()
        self._reader.seek(self.loc)
        return self._reader


class _Pinned:
    """Reads the version that an `ObjectInfo` describes, or raises."""

    def __init__(self, client: Client, info: ObjectInfo) -> None:
        self._client = client
        self._info = info

    def open(self) -> Reader:
        reader: Reader = self._read(lambda **pin: self._client.open(self._info.url, "rb", **pin))
        return reader

    def fetch(self, start: int, end: int) -> bytes:
        return self._read(lambda **pin: self._client.get_bytes(self._info.url, start, end, **pin))

    def _read(self, call: Callable[..., T]) -> T:
        """The ETag goes first, since reading by version takes a permission of its own."""
        try:
            return call(if_match=self._info.etag)
        except (PreconditionError, FileNotFoundError) as error:
            if self._info.version_id in (None, "null"):
                raise ObjectChangedError(f"{self._info.url} was replaced or deleted after it was opened") from error
        return call(version_id=self._info.version_id)


class ObjringWriteFile(AbortOnException, io.BufferedIOBase):
    """An object that is being written. It appears only at a clean `close`, or in a transaction at its clean end.

    An exception in its `with` block, `discard` or a lost reference leaves the object as it was.
    """

    def __init__(self, fs: ObjringFileSystem, path: str, mode: str, writer: Writer, autocommit: bool) -> None:
        self.fs = fs
        self.path = path
        self.mode = mode
        self.autocommit = autocommit
        self._writer = writer
        self._closed = False
        self._pid = os.getpid()

    @property
    def closed(self) -> bool:
        """Whether it has been closed or discarded."""
        return self._closed

    def writable(self) -> bool:
        """True."""
        return True

    def tell(self) -> int:
        """The bytes written so far."""
        return self._open_writer().tell()

    def write(self, data: Memory, /) -> int:
        """Copies all of a buffer or tensor. It waits while the server is behind."""
        return self._open_writer().write(data)

    def flush(self, force: bool = False) -> None:
        """Does nothing, since S3 takes no less than a part."""

    def close(self) -> None:
        """Publishes the object, unless that is left to a transaction. During an exception it aborts."""
        if not self._closed:
            self._closed = True
            # A transaction would commit it later, when the exception may have been caught.
            self._writer._state.refuse_unclean_close()
            if self.autocommit:
                self.commit()

    def commit(self) -> None:
        """Publishes a closed file that was opened in a transaction, or with `autocommit=False`."""
        if not self._closed:
            self.discard()
            raise InvalidInputError(f"{self.path} cannot be committed, since it was never closed")
        try:
            self._writer.close()
        finally:
            self.fs.invalidate_cache(self.path)

    def discard(self) -> None:
        """Closes the file, and leaves the object as it was."""
        self._closed = True
        self._writer.abort()

    abort = discard

    def __del__(self) -> None:
        if not self._closed:
            self.discard()
            # Python hides a ResourceWarning, and code written for s3fs may count on the collector to publish.
            if self._pid == os.getpid():
                warnings.warn(f"{self.path} was never closed, and so is not written", RuntimeWarning, stacklevel=2)

    def _dealloc_warn(self, wrapper: object) -> None:
        """CPython's buffered and text wrappers call this when they are collected, just before they close this file."""
        self.__del__()

    def _open_writer(self) -> Writer:
        if self._closed:
            raise ClosedError("I/O operation on closed file")
        return self._writer


class CompressingFile(AbortOnException, io.BufferedIOBase):
    """Closes a compressor and then its file. fsspec leaves the second to the collector, which here would abort."""

    def __init__(self, file: ObjringWriteFile, compression: str) -> None:
        self._file = file
        self._compressor: io.BufferedIOBase = compr[compression](_Outlet(file), mode="w")

    @property
    def closed(self) -> bool:
        return self._file.closed

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._compressor.tell()

    def write(self, data: Memory, /) -> int:
        if self.closed:
            raise ClosedError("I/O operation on closed file")
        return self._compressor.write(data)

    def flush(self) -> None:
        """Does nothing, as the file's does."""

    def close(self) -> None:
        if not self.closed:
            with self._file:
                self._compressor.close()

    def abort(self) -> None:
        self._file.discard()
        self._compressor.close()

    def __del__(self) -> None:
        self._dealloc_warn(self)

    def _dealloc_warn(self, wrapper: object) -> None:
        if not self.closed:
            self._file._dealloc_warn(wrapper)
            self._compressor.close()


class _Outlet(io.BufferedIOBase):
    """What a compressor writes to. It cannot close the file, and its trailer is dropped once the file is aborted."""

    def __init__(self, file: ObjringWriteFile) -> None:
        self._file = file
        self._position = file.tell()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def write(self, data: Memory, /) -> int:
        count = len(data) if self._file.closed else self._file.write(data)
        self._position += count
        return count

    def close(self) -> None:
        """Stays open, since the collector may come here before it comes to the compressor."""
