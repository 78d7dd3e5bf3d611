"""Runs calls under asyncio. Each event loop has one completion queue, and watches its one descriptor."""

from __future__ import annotations

import asyncio
import contextlib
import os
import weakref
from typing import TYPE_CHECKING, Any, TypeVar

from ._native import Queue
from ._types import Progress

if TYPE_CHECKING:
    from ._native import Call

T = TypeVar("T")

_PROGRESS_SECONDS = 0.05

# By the id of the loop, whose selector holds the reactor until the loop is closed.
_reactors: weakref.WeakValueDictionary[int, Reactor] = weakref.WeakValueDictionary()
os.register_at_fork(after_in_child=_reactors.clear)


class Reactor:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.queue = Queue()
        loop.add_reader(self.queue.fileno(), self._turn)

    def _turn(self) -> None:
        self.queue.turn()

    async def cancel(self, tag: int) -> None:
        """Waits until the call has let go of its memory, however often the task is cancelled meanwhile."""
        while self.queue.cancel(tag, released := self.loop.create_future()):
            with contextlib.suppress(asyncio.CancelledError):
                await released


async def run(call: Call[T]) -> T:
    loop = asyncio.get_running_loop()
    reactor = _reactors.get(id(loop))
    if reactor is None:
        reactor = _reactors[id(loop)] = Reactor(loop)
    future: asyncio.Future[T] = loop.create_future()
    tag = reactor.queue.submit(call, future)
    try:
        return await future
    except asyncio.CancelledError:
        await reactor.cancel(tag)
        raise
    except GeneratorExit:
        reactor.queue.cancel(tag, None)
        raise
    finally:
        # An error's traceback holds this frame, and the future holds the error.
        del future


async def run_with_progress(call: Call[T], progress: Progress | None) -> T:
    if progress is None:
        return await run(call)
    task = asyncio.create_task(run(call))
    try:
        while not task.done():
            await asyncio.wait([task], timeout=_PROGRESS_SECONDS)
            progress(*call.progress())
    except (Exception, asyncio.CancelledError, KeyboardInterrupt):
        await _stop(task)
        raise
    return task.result()


async def _stop(task: asyncio.Task[Any]) -> None:
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
