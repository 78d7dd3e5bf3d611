"""`open`, on both clients."""

import asyncio
import csv
import gc
import io
import os
import random
import zipfile
from contextlib import closing

import numpy
import pytest

import objring
from support import MIB, content, eventually, keys, until

URL = "s3://test/a"


@pytest.mark.parametrize("buffering", [-1, 0, 100])
def test_a_reader_acts_as_a_file_in_memory_does(minio, minio_bucket, buffering):
    url, data, choose = f"s3://{minio_bucket}/a", content(10 * MIB), random.Random(1)
    minio.put(url, data)
    with minio.open(url, "rb", buffering=buffering) as file, io.BytesIO(data) as model:
        assert (file.name, file.mode, file.info.size, file.seekable()) == (url, "rb", len(data), True)
        for _ in range(60):
            where = choose.choice([(choose.randrange(11 * MIB), 0), (50, 1), (0, 1), (-choose.randrange(9999), 2)])
            assert file.seek(*where) == model.seek(*where)
            size = choose.choice([0, 1, 300, 70_000, 70_000, 9 * MIB, -1])
            if size < 0 or choose.random() < 0.5:
                assert file.read(size) == model.read(size)
            else:
                ours, theirs = bytearray(size), bytearray(size)
                assert (file.readinto(ours), ours) == (model.readinto(theirs), theirs)
            assert file.tell() == model.tell()
        pytest.raises((ValueError, OSError), file.seek, -1)
    pytest.raises(ValueError, file.read)


def test_libraries_take_the_files_for_real_ones(client):
    array = numpy.arange(100_000)
    with client.open(URL, "wb") as file, zipfile.ZipFile(file, "w") as archive, archive.open("a.npy", "w") as member:
        numpy.save(member, array)
    assert file.written.etag == client.head(URL).etag
    with client.open(URL) as file:
        assert isinstance(file, io.BufferedIOBase) and (numpy.load(file)["a"] == array).all()


def test_text_files_encode_seek_and_keep_newlines(client):
    rows = [["grüße", "two\nlines"], ["007", ""]]
    with client.open(URL, "w", newline="", content_type="text/csv") as file:
        csv.writer(file).writerows(rows)
    assert client.get(URL) == 'grüße,"two\nlines"\r\n007,\r\n'.encode()
    with client.open(URL, "rt", newline="") as file:
        assert list(csv.reader(file)) == rows
        file.seek(0)
        assert file.readline() == 'grüße,"two\n'
    with client.open(URL, "r", encoding="latin-1") as file:
        assert file.read(4) == "grÃ¼"


def test_a_reader_keeps_to_its_version(client):
    client.put(URL, content(MIB))
    with client.open(URL) as file:
        file.read(10)
        client.put(URL, content(MIB, 1))
        file.seek(MIB // 2)
        pytest.raises(objring.ObjectChangedError, file.read, 10)


def test_nothing_is_cached(server, client):
    with server.client() as other:
        for size in (1, 2):
            other.put_many({URL: bytes(size), f"s3://test/new{size}": b""})
            with client.open(URL) as file:
                assert (client.head(URL).size, len(file.read()), len(keys(client))) == (size, size, size + 1)


def test_damage_is_found_by_reading_to_the_end(server, client):
    client.put(URL, content(300_000))
    server.inject("damage_body", offset=5, method="GET")
    with client.open(URL) as file, pytest.raises(objring.ChecksumMismatchError):
        while file.read(10_000):
            pass


def test_a_writer_copies_and_publishes_at_the_close(client):
    buffer = bytearray(3 * MIB)
    with client.open(URL, "wb") as file:
        for number in range(7):
            buffer[:] = bytes([number]) * len(buffer)
            assert file.write(buffer) == len(buffer)
        file.flush()
        assert (file.tell(), keys(client)) == (21 * MIB, [])
    assert client.get(URL) == b"".join(bytes([number]) * 3 * MIB for number in range(7))
    file.close()
    pytest.raises(ValueError, file.write, b"late")


@pytest.mark.filterwarnings("ignore:.*never closed", "ignore:Exception ignored while finalizing file")
@pytest.mark.parametrize("mode", ["wb", "w"])
@pytest.mark.parametrize("end", ["exception", "abort", "lost", "lost in a cycle", "lost in a wrapper"])
def test_only_a_clean_close_publishes(server, client, mode, end):
    client.put(URL, b"old")
    file = client.open(URL, mode)
    file.write("x" * 17 * MIB if mode == "w" else bytes(17 * MIB))
    eventually(lambda: server.open_uploads == 1)
    if end == "exception":
        with pytest.raises(KeyError), file:
            raise KeyError
    elif end == "abort":
        with file:
            file.abort()
    elif end == "lost in a cycle":
        file.itself = file
    elif end == "lost in a wrapper":
        file = io.TextIOWrapper(file.detach() if mode == "w" else file)
    del file
    gc.collect()
    eventually(lambda: server.open_uploads == 0)
    assert client.get(URL) == b"old"


@pytest.mark.parametrize(("mode", "wrap"), [("wb", io.TextIOWrapper), ("wb", io.BufferedWriter), ("w", closing)])
def test_a_plain_close_during_an_exception_aborts(client, mode, wrap):
    with pytest.raises(KeyError, match="not written"), wrap(client.open(URL, mode)) as file:
        file.write(b"half" if wrap is io.BufferedWriter else "half")
        raise KeyError
    assert keys(client) == []


def test_a_file_opened_and_closed_within_a_handler_publishes(client):
    async def write(client):
        early = await client.open("s3://test/early", "wb")
        try:
            raise KeyError
        except KeyError:
            with client.as_sync().open(URL, "w") as file:
                file.write("why it failed")
            await (await client.open("s3://test/b", "wb")).close()
            with pytest.raises(KeyError, match="not written"):
                await early.close()

    asyncio.run(write(client.as_async()))
    assert keys(client) == ["a", "b"]


def test_a_lost_writer_warns(client):
    with pytest.warns(RuntimeWarning, match="never closed"):
        client.open(URL, "w").write("lost")


@pytest.mark.parametrize("wrap", [closing, lambda file: file])
@pytest.mark.parametrize("cause", [SystemExit, GeneratorExit])
def test_an_abort_that_no_traceback_would_show_warns(client, cause, wrap):
    with pytest.warns(RuntimeWarning, match="not written"), pytest.raises(cause), wrap(client.open(URL, "w")) as file:
        file.write("half")
        raise cause
    assert keys(client) == []


def test_a_close_after_a_failed_write_raises(client):
    for mode, data in [("wb", b"12"), ("w", "12")]:
        file = client.open(URL, mode, size=3)
        file.write(data)
        pytest.raises(ValueError, file.write, data)
        pytest.raises(objring.ClosedError, file.close).match("not written")
    with pytest.raises(ValueError), client.open(URL, "wb", size=3) as file:
        file.write(b"12")
    assert keys(client) == []


def test_the_mode_x_replaces_nothing(client):
    late = client.open(URL, "xb")
    late.write(b"late")
    with client.open(URL, "x") as file:
        file.write("first")
    pytest.raises(FileExistsError, late.close)
    pytest.raises(FileExistsError, client.open, URL, "xb")
    assert client.get(URL) == b"first"


def test_what_cannot_be_opened_says_why(client):
    pytest.raises(FileNotFoundError, client.open, URL)
    for mode in ("ab", "r+b", "rw", "", "b", "rbt"):
        pytest.raises(ValueError, client.open, URL, mode).match("the mode is")
    pytest.raises(ValueError, client.open, URL, "wb", encoding="utf-8").match("binary")
    pytest.raises(LookupError, client.open, URL, "w", encoding="nonsense")
    pytest.raises(TypeError, client.open, URL, "rb", content_type="a/b").match("content_type")
    pytest.raises(ValueError, client.open, "s3://test", "wb").match("needs a key")
    assert keys(client) == []


def test_async_files_read_seek_and_write(client):
    async def main(client):
        async with client.open(URL, "xb", metadata={"a": "b"}) as file:
            await asyncio.gather(*(file.write(data[at : at + MIB]) for at in range(0, len(data), MIB)))
        assert (file.tell(), file.written.url, file.closed) == (len(data), URL, True)
        file, array = await client.open(URL), numpy.zeros(5, "u1")
        assert (await file.read(3), file.seek(-4, os.SEEK_END), await file.readinto(array)) == (data[:3], 9437180, 4)
        assert (array.tobytes(), await file.read(), file.info.metadata) == (data[-4:] + b"\0", b"", {"a": "b"})
        file.seek(0)
        assert await file.read() == data
        await file.close()
        for mode, error in [("xb", FileExistsError), ("r", ValueError)]:
            with pytest.raises(error):
                await client.open(URL, mode)

    data = content(9 * MIB)
    asyncio.run(main(client.as_async()))


def test_an_async_writer_publishes_nothing_after_an_exception_or_a_cancel(server):
    async def main(client):
        with pytest.raises(KeyError):
            async with client.open(URL, "wb") as file:
                await file.write(b"half")
                raise KeyError
        slow = server.inject("delay", seconds=600, parameter="partNumber", times=None)
        file = await client.open(URL, "wb")
        writing = asyncio.create_task(file.write(bytes(64 * MIB)))
        await until(lambda: slow.hits)
        writing.cancel()
        with pytest.raises(objring.ClosedError):
            await file.close()
        assert writing.cancelled() and [entry async for entry in client.list("s3://test/")] == []
        await client.close()

    asyncio.run(main(server.async_client(memory_limit="32M")))
