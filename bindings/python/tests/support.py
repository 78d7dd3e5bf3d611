"""What the tests of the core share."""

import asyncio
import inspect
import multiprocessing
import random
import subprocess
import sys
import textwrap
import time
import warnings

MIB = 1 << 20


def content(size, seed=0):
    return random.Random(seed).randbytes(size)


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.005)


async def until(condition):
    async with asyncio.timeout(20):
        while not condition():
            await asyncio.sleep(0.005)


def keys(client, prefix="s3://test/"):
    return [entry.key for entry in client.list(prefix)]


def in_a_fork(function):
    """Gives what `function` returns or raises in a forked child."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()

    def child():
        try:
            theirs.send(function())
        except Exception as error:
            theirs.send(error)

    process = context.Process(target=child, daemon=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        process.start()
    assert ours.poll(60), "the child hangs"
    outcome = ours.recv()
    process.join()
    assert process.exitcode == 0
    return outcome


def start_script(server, source):
    """Runs `source` in a new interpreter, which has a `client` of the server."""
    prelude = f"import objring\nclient = objring.Client(**{server.settings!r})\n"
    command = [sys.executable, "-u", "-c", prelude + textwrap.dedent(source)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


class Awaited:
    """Runs the methods of an `AsyncClient` to their end, so that one test serves both clients."""

    def __init__(self, client):
        self.client = client

    def __getattr__(self, name):
        async def finish(arguments, keywords):
            result = getattr(self.client, name)(*arguments, **keywords)
            return [item async for item in result] if inspect.isasyncgen(result) else await result

        return lambda *arguments, **keywords: asyncio.run(finish(arguments, keywords))
