"""Blocking calls that stop at Ctrl-C.

fsspec's own raise at once, and leave the call writing and deleting on its shared loop, in tasks that nothing can find.
Each of these has a loop to itself, whose end cancels every task and waits for it.
"""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from fsspec import AbstractFileSystem
from fsspec.exceptions import FSTimeoutError


def interruptible(name: str) -> Callable[..., Any]:
    """The method `name`, which runs the coroutine `_name`."""

    def method(self: Any, *args: Any, timeout: float | None = None, **keywords: Any) -> Any:
        stop: Future[None] = Future()
        call = _until(getattr(self, f"_{name}")(*args, **keywords), stop, timeout or None)
        if not _has_running_loop():
            return _run(call)
        # As in a notebook. A thread cannot run two loops.
        with ThreadPoolExecutor(1) as thread:
            try:
                return thread.submit(_run, call).result()
            finally:
                stop.cancel()

    method.__name__, method.__qualname__, method.__doc__ = name, name, getattr(AbstractFileSystem, name).__doc__
    return method


async def _until(call: Coroutine[Any, Any, Any], stop: Future[None], timeout: float | None) -> Any:
    task = asyncio.create_task(call)
    await asyncio.wait([task, asyncio.wrap_future(stop)], timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
    if not task.done():
        raise FSTimeoutError
    return task.result()


def _run(call: Coroutine[Any, Any, Any]) -> Any:
    # With a factory, the runner leaves the thread's current loop as it is.
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        return runner.run(call)


def _has_running_loop() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True
