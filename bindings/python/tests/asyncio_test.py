"""Event loops, and cancelling."""

import asyncio
import gc
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import objring
from support import MIB, content, eventually, until

URL = "s3://test/a"


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def test_a_loop_watches_one_descriptor_and_is_woken_in_batches(client):
    class Counting(asyncio.SelectorEventLoop):
        readers = wakes = 0

        def add_reader(self, descriptor, callback, *arguments):
            def counted():
                self.wakes += 1
                callback(*arguments)

            self.readers += 1
            super().add_reader(descriptor, counted)

    async def main(loop):
        calls = client.stats()["bytes_received"]
        reads = asyncio.gather(*(client.as_async().get(URL) for _ in range(200)))
        await until(lambda: client.stats()["calls_active"] or client.stats()["bytes_received"] > calls)
        eventually(lambda: client.stats()["requests_active"] + client.stats()["requests_waiting"] == 0)
        assert await reads == [b"a"] * 200
        assert loop.readers == 1 and loop.wakes < 50

    client.put(URL, b"a")
    with asyncio.Runner(loop_factory=Counting) as runner:
        runner.run(main(runner.get_loop()))


def test_loops_share_a_client_at_once_and_in_turn(client):
    async def main(number):
        url, face = f"s3://test/{number}", client.as_async()
        await face.put(url, url)
        return await asyncio.gather(*(face.get_bytes(url) for _ in range(20))) == [url.encode()] * 20

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(lambda number: asyncio.run(main(number)), range(20)))


def test_closed_loops_leave_no_descriptor(client):
    client.put(URL, b"a")
    gc.collect()
    before = descriptors()
    for _ in range(30):
        asyncio.run(client.as_async().get(URL))
    gc.collect()
    assert descriptors() < before + 5


def test_a_loop_that_closes_with_a_call_in_flight_cancels_it(server, client):
    client.put(URL, b"a")
    slow, loop, buffer = server.inject("delay", seconds=600), asyncio.new_event_loop(), bytearray(1)
    loop.set_exception_handler(lambda *ignored: None)
    task = loop.create_task(client.as_async().get_into(URL, buffer))
    loop.run_until_complete(until(lambda: slow.hits))
    loop.close()
    del task, loop
    gc.collect()
    eventually(lambda: client.stats()["calls_active"] == 0)

    def is_released():
        client.get_into(URL, bytearray(1))
        try:
            buffer.append(0)
        except BufferError:
            return False
        return True

    eventually(is_released)


@pytest.mark.parametrize("method", ["get_into", "get_ranges_into", "get_many_into", "readinto"])
def test_a_cancelled_read_raises_only_once_its_buffer_is_released(server, client, method):
    async def read(client, buffer):
        if method == "readinto":
            return await (await client.open(URL)).readinto(buffer)
        arguments = {"get_into": (URL, buffer), "get_ranges_into": (URL, [(0, buffer)])}.get(method, ([(URL, buffer)],))
        return await getattr(client, method)(*arguments)

    async def main():
        buffer = bytearray(MIB)
        reading = asyncio.create_task(read(client.as_async(), buffer))
        await until(lambda: buffer[0])
        while reading.cancel():
            await asyncio.sleep(0)
        assert reading.cancelled()
        buffer.append(0)
        buffer[:] = bytes(len(buffer))
        await asyncio.sleep(0.5)
        assert not any(buffer)

    client.put(URL, b"\xff" * MIB)
    server.inject("stall_body", offset=MIB // 2, seconds=0.3, method="GET", times=None)
    asyncio.run(main())


def test_a_cancelled_put_releases_its_source_and_is_aborted(server, client):
    async def main():
        source = bytearray(content(20 * MIB))
        writing = asyncio.create_task(client.as_async().put(URL, source))
        await until(lambda: slow.hits)
        writing.cancel()
        with pytest.raises(asyncio.CancelledError):
            await writing
        source.clear()

    client.put("s3://test/first", bytes(20 * MIB))
    slow, began = server.inject("delay", seconds=600, parameter="partNumber", times=None), time.monotonic()
    asyncio.run(main())
    eventually(lambda: server.open_uploads == 0)
    assert time.monotonic() - began < 25, "it waited as for a stuck device"


def test_a_timeout_or_a_raising_progress_leaves_no_file(server, client, tmp_path):
    async def main(client):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(client.download(URL, tmp_path / "a", progress=print), 0.1)
        with pytest.raises(ZeroDivisionError):
            await client.download(URL, tmp_path / "a", progress=lambda done, total: 1 / 0)

    client.put(URL, bytes(MIB))
    server.inject("stall_body", offset=1000, seconds=600, times=None)
    asyncio.run(main(client.as_async()))
    pytest.raises(ZeroDivisionError, client.download, URL, tmp_path / "a", progress=lambda done, total: 1 / 0)
    eventually(lambda: list(tmp_path.iterdir()) == [])


def test_closing_ends_the_calls_in_flight(server):
    async def main():
        async with server.async_client() as client:
            reading = asyncio.create_task(client.get(URL))
            await until(lambda: slow.hits)
        for call in (reading, client.get(URL)):
            with pytest.raises(objring.ClosedError):
                await call
        assert client.closed and client.as_sync().closed

    slow = server.inject("delay", seconds=600)
    asyncio.run(main())
