"""Open files: a reader keeps to one version, and a writer publishes only at a clean close."""

import asyncio
import contextlib
import gc
import gzip
import io
import pickle
import random
import time
import zipfile

import fsspec
import numpy
import pytest

import objring
from objring.fsspec import ObjringFileSystem

DATA = random.Random(1).randbytes(300_000)
CACHES = [None, "none", "readahead", "blockcache"]
WRITERS = [("wb", None), ("w", None), ("ab", None), ("wb", "gzip"), ("w", "gzip"), ("wb", "zip"), ("w", "xz")]


class Interruption(Exception):
    pass


@pytest.fixture
def fs(server):
    return ObjringFileSystem(**server.settings, skip_instance_cache=True)


def content(mode, text):
    return text.encode() if "b" in mode else text


@pytest.mark.parametrize("cache_type", CACHES)
def test_a_reader_acts_as_a_local_file(fs, cache_type):
    fs.pipe_file("test/a", DATA)
    chance, model = random.Random(2), io.BytesIO(DATA)
    with fs.open("test/a", cache_type=cache_type, block_size=50_000) as file:
        assert (file.size, file.path, file.details["type"]) == (len(DATA), "test/a", "file")
        for _ in range(200):
            count = chance.choice([0, 1, 100, 70_000, 400_000])
            match chance.randrange(5):
                case 0:
                    position = chance.randrange(len(DATA) + 20_000)
                    assert file.seek(position) == model.seek(position)
                case 1:
                    assert file.seek(-min(count, 1000), io.SEEK_END) == model.seek(-min(count, 1000), io.SEEK_END)
                case 2:
                    size = chance.choice([count, count, -1, None])
                    assert file.read(size) == model.read(size)
                case 3:
                    size = chance.choice([count, -1])
                    assert file.readline(size) == model.readline(size)
                case 4:
                    ours, theirs = bytearray(count), bytearray(count)
                    assert (file.readinto(ours), ours) == (model.readinto(theirs), theirs)
            assert file.tell() == model.tell()
    with pytest.raises(ValueError, match="closed"):
        file.read()


def test_a_reader_fills_an_array_and_yields_lines(fs):
    fs.pipe({"test/numbers": numpy.arange(6.0), "test/lines": b"one\n\nthree", "test/empty": b""})
    array = numpy.zeros((2, 3))
    assert fs.open("test/numbers").readinto(array) == 48
    assert array.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert list(fs.open("test/lines")) == fs.open("test/lines").readlines() == [b"one\n", b"\n", b"three"]
    assert fs.open("test/empty").readlines() == []
    assert (fs.head("test/lines", 3), fs.tail("test/lines", 3)) == (b"one", b"ree")


def test_small_reads_do_not_each_cost_a_request(fs, server):
    fs.pipe_file("test/a", DATA)
    server.clear_requests()
    with fs.open("test/a") as file:
        assert b"".join(iter(lambda: file.read(100), b"")) == DATA
    assert len(server.requests()) < 10


@pytest.mark.parametrize("cache_type", CACHES)
def test_a_reader_never_mixes_two_versions(fs, cache_type):
    fs.pipe_file("test/a", bytes(4 << 20))
    with fs.open("test/a", cache_type=cache_type, block_size=1000) as file:
        assert file.read(10) == bytes(10)
        fs.pipe_file("test/a", b"\1" * (4 << 20))
        file.seek(3 << 20)
        with pytest.raises(objring.ObjectChangedError):
            file.read(10)


@pytest.mark.parametrize("cache_type", CACHES)
def test_a_reader_pickles_with_its_position_and_version(fs, server, cache_type):
    fs.pipe_file("test/a", DATA)
    with fs.open("test/a", cache_type=cache_type) as file:
        file.seek(1000)
        pickled = pickle.dumps(file)
    assert pickle.loads(pickled).read(10) == DATA[1000:1010]
    fs.pipe_file("test/a", DATA[::-1])
    server.clear_requests()
    stale = pickle.loads(pickled)
    assert server.requests() == []
    with pytest.raises(objring.ObjectChangedError):
        stale.read(10)


@pytest.mark.parametrize(("mode", "compression"), WRITERS)
def test_a_clean_close_publishes(fs, mode, compression):
    with fs.open("test/a", mode, compression=compression) as file:
        file.write(content(mode, "grüße\n"))
        file.flush()
        assert not fs.exists("test/a")
    assert fs.read_text("test/a", compression=compression) == "grüße\n"
    file.close()
    with pytest.raises(ValueError, match="closed"):
        file.write(content(mode, "more"))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("mode", "compression"), WRITERS)
def test_an_exception_publishes_nothing(fs, mode, compression):
    fs.pipe_file("test/a", b"old")
    with pytest.raises(Interruption), fs.open("test/a", mode, compression=compression) as file:
        file.write(content(mode, "half"))
        raise Interruption
    file.close()
    del file
    gc.collect()
    assert fs.cat_file("test/a") == b"old"


@pytest.mark.parametrize(
    ("way", "mode", "compression"),
    [*(("fs.open", *writer) for writer in WRITERS), ("fsspec.open", "wb", None), ("fsspec.open", "w", None)],
)
def test_a_lost_reference_publishes_nothing_and_warns(fs, way, mode, compression):
    fs.pipe_file("test/a", b"old")
    if way == "fs.open":
        file = fs.open("test/a", mode, compression=compression)
    else:
        file = fsspec.core.OpenFile(fs, "test/a", mode, compression).open()
    file.write(content(mode, "half"))
    with pytest.warns(RuntimeWarning, match="test/a was never closed"):
        del file
        gc.collect()
    assert fs.cat_file("test/a") == b"old"


def test_an_interrupted_upload_in_parts_is_aborted(fs, server):
    with pytest.raises(Interruption), fs.open("test/a", "wb") as file:
        file.write(bytes(20 << 20))
        while not server.open_uploads:
            time.sleep(0.01)
        raise Interruption
    while server.open_uploads:
        time.sleep(0.01)
    assert not fs.exists("test/a")


def test_a_failed_close_raises(fs, server):
    server.inject("error", status=403, code="AccessDenied", method="PUT", times=None)
    with pytest.raises(PermissionError), fs.open("test/a", "w", compression="gzip") as file:
        file.write("text")
    assert file.closed and not fs.exists("test/a")


def test_a_transaction_publishes_at_its_clean_end(fs):
    with fs.transaction:
        fs.write_text("test/a", "kept")
        with pytest.raises(Interruption), fs.open("test/b", "wb") as file:
            file.write(b"half")
            raise Interruption
        assert fs.ls("test") == []
    assert fs.cat("test/*") == {"test/a": b"kept"}
    with pytest.raises(ValueError, match="never closed"), fs.transaction:
        fs.open("test/c", "wb").write(b"half")
    assert fs.ls("test") == ["test/a"]


@pytest.mark.parametrize("compression", [None, "gzip"])
@pytest.mark.parametrize(("mode", "half"), [("w", "half"), ("wb", b"half")])
@pytest.mark.parametrize("in_transaction", [False, True])
def test_fsspec_open_publishes_nothing_after_an_exception(server, mode, half, compression, in_transaction):
    """`fsspec.open` calls a plain `close`, even after an exception."""
    opening = fsspec.open("objring://test/a", mode, compression=compression, **server.settings)
    opening.fs.pipe_file("test/a", b"old")
    with opening.fs.transaction if in_transaction else contextlib.nullcontext():
        with pytest.raises(Interruption) as raised, opening as file:
            file.write(half)
            raise Interruption
        assert "is not written" in raised.value.__notes__[0]
    assert opening.fs.cat_file("test/a") == b"old"


def test_a_file_written_wholly_within_a_handler_is_published(server):
    opening = fsspec.open("objring://test/report", "w", **server.settings)
    try:
        raise Interruption
    except Interruption:
        with opening as file:
            file.write("it failed")
    assert opening.fs.cat_file("test/report") == b"it failed"


def test_exclusive_creation_loses_a_race_loudly(fs):
    file = fs.open("test/a", "xb")
    file.write(b"second")
    fs.pipe_file("test/a", b"first")
    with pytest.raises(FileExistsError):
        file.close()
    assert fs.cat_file("test/a") == b"first"


def test_appending_keeps_the_old_bytes_and_metadata(fs):
    fs.pipe_file("test/a", DATA, ContentType="text/x-log", Metadata={"owner": "me"})
    with fs.open("test/a", "ab") as file:
        assert file.tell() == len(DATA)
        file.write(b"more")
    assert fs.cat_file("test/a") == DATA + b"more"
    assert (fs.info("test/a")["ContentType"], fs.metadata("test/a")) == ("text/x-log", {"owner": "me"})


@pytest.mark.parametrize("exists", [True, False])
def test_of_two_appends_at_once_the_later_fails(fs, exists):
    if exists:
        fs.pipe_file("test/a", b"")
    first, second = fs.open("test/a", "ab"), fs.open("test/a", "ab")
    first.write(b"first")
    second.write(b"second")
    first.close()
    with pytest.raises(objring.PreconditionError):
        second.close()
    assert fs.cat_file("test/a") == b"first"


@pytest.mark.filterwarnings("error")
def test_a_bad_mode_or_encoding_is_named(fs):
    fs.pipe_file("test/a", b"old")
    with pytest.raises(ValueError, match=r"r\+b"):
        fs.open("test/a", "r+b")
    with pytest.raises(LookupError, match="utf-9"):
        fs.open("test/a", "w", encoding="utf-9")
    with pytest.raises(ValueError, match="rar"):
        fs.open("test/a", "wb", compression="rar")


def test_text_takes_an_encoding_and_compression_is_inferred(fs):
    fs.write_text("test/a.gz", "é\n", encoding="latin-1", newline="\r\n", compression="infer")
    assert gzip.decompress(fs.cat_file("test/a.gz")) == b"\xe9\r\n"
    assert fs.read_text("test/a.gz", encoding="latin-1", compression="infer") == "é\n"


@pytest.mark.parametrize("chain", ["", "simplecache::", "filecache::", "blockcache::"])
def test_chained_urls_read_through_it(fs, server, tmp_path, chain):
    with fs.open("test/a.zip", "wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("inner", DATA)
    options = {chain[:-2]: {"cache_storage": str(tmp_path)}} if chain else {}
    with fsspec.open(f"zip://inner::{chain}objring://test/a.zip", objring=server.settings, **options) as file:
        assert file.read() == DATA


def test_async_files(server):
    fs = ObjringFileSystem(**server.settings, asynchronous=True, use_listings_cache=True, skip_instance_cache=True)

    async def main():
        async with await fs.open_async("test/a", "wb") as file:
            await file.write(b"hello")
            assert await fs._ls("test") == []
        assert await fs._ls("test") == ["test/a"]
        with pytest.raises(Interruption):
            async with await fs.open_async("test/a", "wb") as file:
                await file.write(b"half")
                raise Interruption
        async with await fs.open_async("test/a") as file:
            assert (file.size, file.seek(1), await file.read(2), file.tell()) == (5, 1, b"el", 3)
            with pytest.raises(io.UnsupportedOperation):
                await file.write(b"")
        assert file.closed

    asyncio.run(main())
