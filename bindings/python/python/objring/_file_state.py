"""What the blocking and the asyncio files share: modes, a reader's position, and a writer's fate."""

from __future__ import annotations

import io
import operator
import sys
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._errors import AlreadyExistsError, ClosedError, ForkedError, InvalidInputError
from ._results import ObjectInfo, Written
from ._session import Session

if TYPE_CHECKING:
    from ._native import Call

Options = Mapping[str, Any]


def parse_mode(mode: str, size: int | None) -> tuple[str, bool]:
    """Gives `r`, `w` or `x`, and whether the mode is binary."""
    letters = "".join(sorted(mode, key=lambda letter: letter in "bt"))
    if letters[:1] not in ("r", "w", "x") or letters[1:] not in ("", "b", "t"):
        raise InvalidInputError(f"the mode is r, w or x, with b or t, since an object cannot be changed: not {mode!r}")
    if size is not None and letters[0] == "r":
        raise InvalidInputError("size is for writing")
    return letters[0], letters[1:] == "b"


def already_exists(url: str) -> AlreadyExistsError:
    error = AlreadyExistsError(f"{url} exists already")
    error.url = url
    return error


def probe_options(options: Options) -> Options:
    """Those of a write that also serve for the HEAD by which the mode `x` fails early."""
    return {"timeout": options.get("timeout")}


class ReadState:
    """One version of an object, and a position in it."""

    def __init__(self, session: Session, opened: _native.OpenObject, options: Options) -> None:
        self.session = session
        self.opened: _native.OpenObject | None = opened
        self.info: ObjectInfo = opened.info
        self.position = 0
        self._options = options

    def require_open(self) -> _native.OpenObject:
        if self.opened is None:
            raise ClosedError("I/O operation on closed file")
        return self.opened

    def reopening(self) -> Call[_native.OpenObject] | None:
        """In a forked child, a call that opens the same version there."""
        opened = self.require_open()
        return self.session.engine().open(self.info.url, self._options, opened) if opened.is_inherited else None

    def seek(self, offset: int, whence: int) -> int:
        self.require_open()
        origins = {io.SEEK_SET: 0, io.SEEK_CUR: self.position, io.SEEK_END: self.info.size}
        if whence not in origins:
            raise InvalidInputError(f"whence is 0, 1 or 2, not {whence!r}")
        position = origins[whence] + operator.index(offset)
        if not 0 <= position < 2**63:
            raise InvalidInputError(f"cannot seek to {position}")
        self.position = position
        return position

    def available(self, size: int | None) -> int:
        left = max(self.info.size - self.position, 0)
        return left if size is None or size < 0 else min(size, left)


class WriteState:
    """An upload, which is published only if every write has succeeded."""

    def __init__(self, session: Session, url: str, kind: str, size: int | None, options: Options) -> None:
        self.url = url
        self.mode = kind + "b"
        self.upload = session.engine().writer(url, size, {**options, "if_none_match": "*"} if kind == "x" else options)
        self.position = 0
        self.closed = False
        self.written: Written | None = None
        self._handled_at_open = sys.exception()

    def require_open(self) -> _native.Upload:
        if self.closed:
            raise ClosedError("I/O operation on closed file")
        if self.upload.is_inherited:
            raise ForkedError(f"the writer of {self.url} belongs to the parent process")
        return self.upload

    def abort(self) -> None:
        was_open, self.closed = not self.closed and not self.upload.is_inherited, True
        self.upload.abort()
        # These two end without a traceback, so nothing else would tell of the loss.
        if was_open and isinstance(cause := sys.exception(), SystemExit | GeneratorExit):
            warnings.warn(f"{self.url} is not written, because of {cause!r}", RuntimeWarning, stacklevel=3)

    def refuse_unclean_close(self) -> None:
        """Wrappers and `finally` blocks call a plain `close` after an exception, which must not publish half a file."""
        exception = sys.exception()
        if not self.closed and exception is not None and exception is not self._handled_at_open:
            self.abort()
            exception.add_note(f"{self.url} is not written, since it was closed while this exception was handled")
            raise exception

    def abandon(self) -> None:
        if not self.closed:
            self.abort()
            if not self.upload.is_inherited:
                # Python hides a ResourceWarning, and a built-in file would have been written.
                warnings.warn(f"{self.url} was never closed, and so is not written", RuntimeWarning, stacklevel=3)
