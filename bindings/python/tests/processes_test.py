"""Fork, spawn, pickles, Ctrl-C and the exit."""

import asyncio
import copy
import multiprocessing
import pickle
import signal
import subprocess
import sys
import threading

import pytest

import objring
from support import MIB, content, eventually, in_a_fork, keys, start_script

URL = "s3://test/a"


def size_and_first_bytes(client):
    stats = client.stats()
    return stats["threads"], stats["memory_limit"], client.get(URL, 0, 3)


def test_a_child_forked_in_mid_transfer_reads_and_the_parent_goes_on(server, client):
    data, buffer = content(20 * MIB), bytearray(20 * MIB)
    client.put(URL, data)
    stall = server.inject("stall_body", offset=1000, seconds=1, method="GET")
    transfer = threading.Thread(target=client.get_into, args=(URL, buffer))
    transfer.start()
    eventually(lambda: stall.hits)

    def child():
        client.put("s3://test/from-child", b"")
        return client.get(URL) == data, asyncio.run(client.as_async().get_bytes(URL, 0, 3))

    assert in_a_fork(child) == (True, data[:3])
    transfer.join()
    assert buffer == data and "from-child" in keys(client)


def test_a_child_forked_from_a_coroutine_runs_its_own_loop(client):
    async def main(client):
        await client.put(URL, b"abc")
        assert in_a_fork(lambda: asyncio.run(client.get_bytes(URL))) == b"abc"
        assert await client.get(URL) == b"abc"

    asyncio.run(main(client.as_async()))


def test_an_inherited_reader_goes_on_at_its_position_in_its_version(client):
    data = content(MIB)
    client.put(URL, data)
    with client.open(URL) as file:
        file.read(100)
        assert in_a_fork(file.read) == data[100:]
        assert file.read(200_000) == data[100:200_100]
        client.put(URL, content(MIB, 1))
        assert isinstance(in_a_fork(file.read), objring.ObjectChangedError)


def test_inherited_writers_and_iterators_raise_and_harm_nothing(server, client):
    def child():
        calls = [lambda: file.write(b"child"), file.close, lambda: list(results), server.requests]
        kinds = [pytest.raises(objring.Error, call).type for call in calls]
        file.abort(), server.close(), client.close()
        return kinds

    client.put("s3://test/b", b"b")
    results = client.get_many(["s3://test/b"] * 20, window=4)
    next(results)
    with client.open(URL, "wb") as file:
        file.write(bytes(17 * MIB))
        assert in_a_fork(child) == [objring.ForkedError] * 4
        file.write(b"parent")
    assert client.get(URL) == bytes(17 * MIB) + b"parent"
    assert len(list(results)) == 19


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_client_is_small_in_a_worker_and_its_errors_come_back(server, client, method):
    client.put(URL, b"abcdef")
    with multiprocessing.get_context(method).Pool(1) as pool, server.client(threads=3, memory_limit="1G") as sized:
        assert pool.apply(size_and_first_bytes, [client]) == (1, client.stats()["memory_limit"] // 4, b"abc")
        assert pool.apply(size_and_first_bytes, [sized]) == (3, 1 << 30, b"abc")
        error = pytest.raises(objring.NotFoundError, pool.apply, client.get, ["s3://test/missing"]).value
        assert (error.url, error.status, error.code) == ("s3://test/missing", 404, "NoSuchKey")


def test_a_pickle_has_the_settings_and_no_keys_that_were_found(server, monkeypatch):
    for name, value in (server.environment | {"AWS_SECRET_ACCESS_KEY": "found-secret"}).items():
        monkeypatch.setenv(name, value)
    with objring.Client(part_size="16M") as client:
        client.put(URL, b"abc")
        pickled = pickle.dumps([client, client.as_async()])
    assert b"found-secret" not in pickled
    blocking, awaited = pickle.loads(pickled)
    assert blocking.settings == awaited.settings == {"part_size": "16M"}
    assert blocking.get(URL) == asyncio.run(awaited.get(URL)) == copy.deepcopy(blocking).get(URL) == b"abc"


def test_results_survive_a_pickle(client):
    written, data = client.put(URL, b"abc", metadata={"a": "b"}), client.get(URL, 1)
    results = [written, data, client.head(URL), *client.list(URL), *client.list_versions(URL), *client.list_buckets()]
    assert pickle.loads(pickle.dumps(results)) == results
    again = pickle.loads(pickle.dumps(data))
    assert (again.url, again.key, again.info) == (URL, "a", data.info)


@pytest.mark.parametrize(
    "call",
    [
        "client.get_into(URL, buffer)",
        "client.put(URL, buffer)",
        "list(client.get_many([URL]))",
        "client.open(URL).read()",
        "asyncio.run(client.as_async().get_into(URL, buffer))",
    ],
)
def test_ctrl_c_raises_once_the_buffer_is_released(server, client, call):
    client.put(URL, bytes(MIB))
    slow = server.inject("delay", seconds=600, method="PUT" if ".put" in call else "GET", key="a", times=None)
    source = f"""
        import asyncio, signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        URL, buffer = {URL!r}, bytearray({6 * MIB})
        try:
            {call}
        except KeyboardInterrupt:
            buffer.clear()
            print(client.head(URL).size)
    """
    with start_script(server, source) as script:
        eventually(lambda: slow.hits)
        script.send_signal(signal.SIGINT)
        assert script.communicate(timeout=15) == (f"{MIB}\n", "")


def test_the_interpreter_exits_cleanly_with_calls_in_flight(server, client):
    client.put_many({URL: bytes(MIB), "s3://test/slow": bytes(MIB)})
    slow = server.inject("stall_body", offset=10, seconds=600, key="slow", times=None)
    source = f"""
        import asyncio, threading

        def busy():
            while True:
                client.get_bytes({URL!r})

        async def busy_loop():
            while True:
                await asyncio.gather(*(client.as_async().get_into({URL!r}, bytearray({MIB})) for _ in range(4)))

        stalled = lambda: client.get_into("s3://test/slow", bytearray({MIB}))
        for work in (busy, stalled, lambda: asyncio.run(busy_loop())):
            threading.Thread(target=work, daemon=True).start()
        unfinished = client.open("s3://test/unfinished", "wb")
        unfinished.write(bytes({17 * MIB}))
        results = client.get_many([{URL!r}, "s3://test/slow"])
        next(results)
        input()
    """
    with start_script(server, source) as script:
        eventually(lambda: slow.hits >= 2 and server.open_uploads == 1)
        assert (script.communicate("\n", timeout=30), script.returncode) == (("", ""), 0)
    assert server.open_uploads == 0 and "unfinished" not in keys(client)


def test_the_exit_waits_for_the_abort_of_a_client_that_is_gone(server):
    source = f"""
        def work(client):
            with client.open({URL!r}, "wb") as file:
                file.write(bytes({17 * MIB}))
                input()
                file.abort()
        work(objring.Client(**client.settings))
    """
    server.inject("error", status=500, method="DELETE", parameter="uploadId", times=3)
    with start_script(server, source) as script:
        eventually(lambda: any("partNumber" in request.target for request in server.requests()))
        assert script.communicate("\n", timeout=30) == ("", "")
    assert server.open_uploads == 0


def test_an_exit_handler_from_before_the_import_can_still_write(server, client):
    source = f"""
import atexit
atexit.register(lambda: client.put({URL!r}, b"last words"))
import objring
client = objring.Client(**{server.settings!r})
"""
    subprocess.run([sys.executable, "-c", source], check=True)
    assert client.get(URL) == b"last words"
