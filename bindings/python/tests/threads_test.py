"""The GIL, and threads without it."""

import asyncio
import ctypes
import sys
import sysconfig
import threading
from concurrent.futures import ThreadPoolExecutor

from support import MIB, content, eventually, until

URL = "s3://test/a"


def test_transfers_begin_and_end_while_python_keeps_the_gil(server, client):
    """The second transfer waits for the one connection, so it runs only if ending the first takes no GIL."""

    async def main(client):
        buffer = bytearray(len(data))
        writing = asyncio.create_task(client.put("s3://test/b", bytearray(1000)))
        await until(lambda: slow.hits)
        reading = asyncio.create_task(client.get_into(URL, buffer))
        await until(lambda: client.stats()["calls_active"] == 2)
        ctypes.PyDLL(None).sleep(2)
        assert buffer == data
        await asyncio.gather(writing, reading, client.close())

    data = content(MIB)
    client.put(URL, data)
    slow = server.inject("delay", seconds=0.3, key="b")
    asyncio.run(main(server.async_client(connections=1, concurrency=1)))


def test_a_blocking_call_lets_other_threads_run(server, client):
    slow = server.inject("delay", seconds=600)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(client.get, URL)
        eventually(lambda: slow.hits)
        client.close()
        assert "closed" in str(waiting.exception())


def test_threads_share_a_client_a_reader_and_a_writer(client):
    def write(number):
        for _ in range(100):
            writer.write(bytes([number]) * 1000)
            assert client.get_bytes("s3://test/small") == b"small"

    def read(_):
        return list(iter(lambda: reader.read(1000), b""))

    client.put("s3://test/small", b"small")
    with ThreadPoolExecutor(8) as pool:
        with client.open(URL, "wb") as writer:
            list(pool.map(write, range(8)))
        with client.open(URL, buffering=0) as reader:
            records = [record for share in pool.map(read, range(8)) for record in share]
    assert sorted(records) == [bytes([number]) * 1000 for number in range(8) for _ in range(100)]


def test_each_of_many_threads_gets_its_own_results(client):
    client.put_many({f"s3://test/{number}": str(number) for number in range(16)})
    gate = threading.Barrier(16)

    def read(number):
        gate.wait()
        return {bytes(data) for data in client.get_many([f"s3://test/{number}"] * 50)}

    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(read, range(16))) == [{str(number).encode()} for number in range(16)]


def test_importing_leaves_the_gil_as_the_build_has_it():
    is_enabled = getattr(sys, "_is_gil_enabled", lambda: True)
    assert is_enabled() != bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
