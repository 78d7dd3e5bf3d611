"""Objects as files, with blocking calls."""

from __future__ import annotations

import codecs
import contextlib
import io
import os
import threading
import weakref
from typing import Any, Protocol

from . import _native
from ._errors import InvalidInputError, NotFoundError, PermissionDeniedError
from ._file_state import Options, ReadState, WriteState, already_exists, parse_mode, probe_options
from ._results import ObjectInfo, Written
from ._session import Session
from ._types import Memory

_BUFFER_BYTES = 64 << 10

_readers: weakref.WeakSet[RawReader] = weakref.WeakSet()


class RawReader(io.RawIOBase):
    """One version of an object, with no buffer in Python. A read is short only at the end.

    If the object is replaced, reads go on where the bucket keeps versions, and otherwise raise `ObjectChangedError`.
    """

    mode = "rb"

    def __init__(self, state: ReadState) -> None:
        self._state = state
        self._lock = threading.RLock()
        _readers.add(self)

    @property
    def name(self) -> str:
        """The object's URL."""
        return self._state.info.url

    @property
    def info(self) -> ObjectInfo:
        """The version that is open."""
        return self._state.info

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET, /) -> int:
        with self._lock:
            return self._state.seek(offset, whence)

    def read(self, size: int | None = -1, /) -> bytes:
        with self._lock:
            data = self._opened().read(self._state.position, self._state.available(size)).wait()
            self._state.position += len(data)
            return data

    def readall(self) -> bytes:
        return self.read()

    def readinto(self, destination: Memory, /) -> int:
        """Fills a buffer or a DLPack tensor, on the host or a GPU."""
        with self._lock:
            count = self._opened().read_into(self._state.position, destination).wait()
            self._state.position += count
            return count

    def close(self) -> None:
        self._state.opened = None
        super().close()

    def _opened(self) -> _native.OpenObject:
        if call := self._state.reopening():
            self._state.opened = call.wait()
        return self._state.require_open()


class Reader(io.BufferedReader):
    """A `RawReader` with a buffer, for small reads and lines."""

    raw: RawReader

    @property
    def info(self) -> ObjectInfo:
        """The version that is open."""
        return self.raw.info


class _Abortable(Protocol):
    def close(self) -> None: ...

    def abort(self) -> None: ...


class AbortOnException:
    """Ends a writer's `with` block. It goes before the `io` base class, whose own `__exit__` would always close."""

    def __exit__(self: _Abortable, kind: type[BaseException] | None, *details: object) -> None:
        if kind is None:
            self.close()
        else:
            self.abort()


class Writer(AbortOnException, io.BufferedIOBase):
    """An object that is being written. It appears only at a clean `close`, and never after a write has failed."""

    def __init__(self, state: WriteState) -> None:
        self._state = state
        self._lock = threading.RLock()

    @property
    def name(self) -> str:
        """The object's URL."""
        return self._state.url

    @property
    def mode(self) -> str:
        """`wb` or `xb`."""
        return self._state.mode

    @property
    def closed(self) -> bool:
        return self._state.closed

    @property
    def written(self) -> Written | None:
        """The result, once the object is published."""
        return self._state.written

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        self._state.require_open()
        return self._state.position

    def write(self, data: Memory, /) -> int:
        """Copies all of a buffer or a DLPack tensor, on the host or a GPU. It waits while the server is behind."""
        upload = self._state.require_open()
        with self._lock:
            count = upload.write(data).wait()
            self._state.position += count
            return count

    def flush(self) -> None:
        """Does nothing, since S3 takes no less than a part."""

    def close(self) -> None:
        """Sends the rest, and publishes the object.

        While an exception from after the opening is being handled, it aborts instead, and raises that again.
        """
        self._state.refuse_unclean_close()
        if self.closed:
            return
        upload = self._state.require_open()
        with self._lock:
            if not self.closed:
                self._state.closed = True
                self._state.written = upload.finish().wait()

    def abort(self) -> None:
        """Closes the file, and leaves the object as it was."""
        self._state.abort()

    def __del__(self) -> None:
        self._state.abandon()

    def _dealloc_warn(self, wrapper: object) -> None:
        """CPython's buffered and text wrappers call this when they are collected, just before they close this file."""
        self._state.abandon()


class TextWriter(AbortOnException, io.TextIOWrapper):
    """A `Writer` for text."""

    buffer: Writer

    def abort(self) -> None:
        """Closes the file, and leaves the object as it was."""
        self.buffer.abort()

    def __del__(self) -> None:
        """Leaves the file to its `Writer`, which aborts when it is collected."""


def open_file(
    session: Session,
    url: str,
    mode: str,
    buffering: int,
    text: tuple[str | None, str | None, str | None],
    size: int | None,
    options: Options,
) -> Any:
    kind, is_binary = parse_mode(mode, size)
    encoding, errors, newline = text
    if is_binary and text != (None, None, None):
        raise InvalidInputError("a binary mode takes no encoding, errors or newline")
    encoding = encoding or "utf-8"
    codecs.lookup(encoding)
    if kind == "r":
        raw = RawReader(ReadState(session, session.engine().open(url, options, None).wait(), options))
        if is_binary and buffering == 0:
            return raw
        reader = Reader(raw, buffering if buffering > 1 else _BUFFER_BYTES)
        return reader if is_binary else io.TextIOWrapper(reader, encoding, errors, newline)
    if kind == "x":
        # One who may only write is left to the condition at the close.
        with contextlib.suppress(NotFoundError, PermissionDeniedError):
            session.engine().head(url, probe_options(options)).wait()
            raise already_exists(url)
    writer = Writer(WriteState(session, url, kind, size, options))
    # Nothing may wait in the wrapper, where a failure to flush it would not stop the close.
    return writer if is_binary else TextWriter(writer, encoding, errors, newline, write_through=True)


def _begin_as_child() -> None:
    for reader in _readers:
        reader._lock = threading.RLock()


os.register_at_fork(after_in_child=_begin_as_child)
