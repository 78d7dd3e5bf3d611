"""A client's settings, and the engine that this process has built from them."""

import os
import sys
import threading
import weakref
from collections.abc import Mapping
from datetime import timedelta

from . import _native
from ._errors import ClosedError, InvalidInputError, InvalidTypeError
from ._types import Setting

KEYS = ("access_key_id", "secret_access_key", "session_token")
CLEAN_UP_SECONDS = 5.0
_DURATIONS = ("call_timeout", "connect_timeout", "retry_for", "stall_timeout")
# How many workers are taken to share the memory, where no data loader says.
_USUAL_WORKERS = 4

_sessions: "weakref.WeakSet[Session]" = weakref.WeakSet()
_is_forked = False


class Session:
    """What a `Client` and its `AsyncClient` share. It pickles as its settings."""

    def __init__(self, settings: Mapping[str, Setting]) -> None:
        self.settings = {name: value for name, value in settings.items() if value is not None}
        self.closed = False
        self._engine: _native.Engine | None = None
        self._lock = threading.Lock()
        _sessions.add(self)

    def __reduce__(self) -> tuple[type["Session"], tuple[dict[str, Setting]]]:
        return Session, (dict(self.settings),)

    def engine(self) -> _native.Engine:
        return self._engine or self._start()

    def close(self) -> _native.Engine | None:
        """Gives up the engine, for the caller to close."""
        with self._lock:
            self.closed = True
            engine, self._engine = self._engine, None
        return engine

    def _start(self) -> _native.Engine:
        with self._lock:
            if self.closed:
                raise ClosedError("the client is closed")
            if self._engine is None:
                self._engine = _build(self.settings)
            return self._engine


def _build(settings: Mapping[str, Setting]) -> _native.Engine:
    named = {name: _as_text(name, value) for name, value in settings.items()}
    key_id, secret, token = (named.pop(name, None) for name in KEYS)
    if (key_id or secret or token) and not (key_id and secret):
        raise InvalidInputError("access_key_id and secret_access_key must be given together")
    if "endpoint" in named:
        named["endpoint_url"] = named.pop("endpoint")
    if "anonymous" in named:
        named["no_sign_request"] = named.pop("anonymous")
    return _native.Engine(list(named.items()), (key_id, secret, token) if key_id and secret else None, _workers())


def _as_text(name: str, value: Setting) -> str:
    if isinstance(value, timedelta):
        return f"{round(value.total_seconds() * 1e6)}us"
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, str | bool):
        return str(value)
    if not isinstance(value, float) and not hasattr(value, "__index__"):
        raise InvalidTypeError(f"{name} takes text, a number or a bool, not {type(value).__name__}")
    assert value is not None
    if name in _DURATIONS:
        return f"{value * 1e6:.0f}us"
    return str(int(value) if value % 1 == 0 else value)


def _workers() -> int | None:
    """How many workers this process is one of, if it is a worker."""
    loader = sys.modules.get("torch.utils.data")
    if (worker := loader and loader.get_worker_info()) is not None:
        return int(worker.num_workers)
    processes = sys.modules.get("multiprocessing")
    # A spawned child imports the main module before it knows its parent, but has its name by then.
    is_spawned = processes is not None and processes.current_process().name != "MainProcess"
    return _USUAL_WORKERS if _is_forked or is_spawned else None


def _begin_as_child() -> None:
    global _is_forked
    _is_forked = True
    for session in _sessions:
        session._engine, session._lock = None, threading.Lock()


os.register_at_fork(after_in_child=_begin_as_child)
