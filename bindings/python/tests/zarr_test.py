"""The zarr store: zarr's own suite from its installed package, and real arrays."""

import multiprocessing
import os
import pickle
import socket
import subprocess

import numpy
import pytest
import zarr
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import cpu, default_buffer_prototype
from zarr.core.sync import sync
from zarr.testing.store import StoreTests

import objring
from conftest import MINIO_KEYS, ROOT
from objring.zarr import ObjringStore

pytestmark = pytest.mark.zarr

PROTOTYPE = default_buffer_prototype()
VALUES = numpy.random.default_rng(1).normal(size=(96, 128))


@pytest.fixture(params=["server", pytest.param("minio", marks=pytest.mark.minio)])
def place(request):
    """A URL and a client."""
    if request.param == "server":
        return "s3://test/data.zarr", request.getfixturevalue("client")
    return f"s3://{request.getfixturevalue('minio_bucket')}", request.getfixturevalue("minio")


@pytest.fixture
def store(client):
    return ObjringStore("s3://test/data.zarr", client)


def listed(keys):
    async def collect():
        return [key async for key in keys]

    return sync(collect())


@pytest.mark.asyncio
@pytest.mark.filterwarnings("ignore:.*is not an async function")
class TestSuite(StoreTests):
    store_cls = ObjringStore
    buffer_cls = cpu.Buffer

    # The store lacks zarr's optional blocking calls, with which zarr would fetch a shard's chunks one at a time.
    test_get_sync = test_get_sync_missing = test_get_sync_byte_range_parity = test_set_sync = None
    test_delete_sync = test_delete_sync_missing = test_delete_sync_visible_to_async_get = None
    test_sync_async_set_get_parity = None

    @pytest.fixture
    def store_kwargs(self, place):
        self.client = place[1]
        return {"url": place[0], "client": place[1]}

    # The suite's two are coroutines, which only pytest-asyncio's auto mode would await.
    @pytest.fixture
    def store(self, open_kwargs):
        return sync(ObjringStore.open(**open_kwargs))

    @pytest.fixture
    def store_not_open(self, store_kwargs):
        return ObjringStore(**store_kwargs)

    async def get(self, store, key):
        return cpu.Buffer.from_bytes(self.client.get_bytes(f"{store.url}/{key}"))

    async def set(self, store, key, value):
        self.client.put(f"{store.url}/{key}", value.to_bytes())

    def test_store_repr(self, store, place):
        assert (repr(store), str(store)) == (f"ObjringStore('{place[0]}')", place[0])

    def test_store_supports_writes(self, store):
        assert store.supports_writes

    def test_store_supports_listing(self, store):
        assert store.supports_listing


@pytest.mark.parametrize(
    "layout", [{}, {"zarr_format": 2}, {"compressors": None}, {"shards": (48, 64)}, {"shards": (96, 128)}], ids=str
)
def test_arrays_equal_those_in_a_local_folder(place, tmp_path, layout):
    for target in ObjringStore(*place), tmp_path:
        array = zarr.create_array(target, name="g/a", shape=(200, 128), chunks=(16, 16), dtype="f8", **layout)
        array[:96] = VALUES
        array[10:20, 60:70] = 7
    expected = zarr.open_array(tmp_path, path="g/a", mode="r")
    array = zarr.open_group(ObjringStore(*place), mode="r")["g/a"]
    for part in numpy.s_[:], numpy.s_[5], numpy.s_[40:120:7, 50:80], numpy.s_[150:]:
        numpy.testing.assert_array_equal(array[part], expected[part])
    numpy.testing.assert_array_equal(array[20:96], VALUES[20:])
    assert array.nbytes_stored() == expected.nbytes_stored()
    files = [str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*") if path.is_file()]
    assert listed(array.store.list()) == sorted(files)


def test_one_chunk_of_a_shard_is_read_by_range(store, server):
    array = zarr.create_array(store, data=VALUES, chunks=(16, 16), shards=(96, 128))
    server.clear_requests()
    numpy.testing.assert_array_equal(array[16:32, :16], VALUES[16:32, :16])
    index, chunk = (request.header("range") for request in server.requests())
    assert index.startswith("bytes=-") and chunk is not None


def test_groups_are_listed_and_overwritten(place):
    group = zarr.open_group(ObjringStore(*place), mode="w")
    for name in "a", "ab", "g/c":
        group.create_array(name, data=VALUES, chunks=(48, 64))
    del group["a"]
    assert sorted(name for name, _ in group.members(max_depth=None)) == ["ab", "g", "g/c"]
    numpy.testing.assert_array_equal(group["ab"], VALUES)
    assert listed(zarr.open_group(ObjringStore(*place), mode="w").store.list()) == ["zarr.json"]


def test_clearing_keeps_to_the_store_and_deletes_in_bulk(store, client, server):
    client.put_many({f"s3://test/data.zarr/c/{number}": b"" for number in range(10_500)})
    client.put_many({"s3://test/data.zarr/c/": b"", "s3://test/data.zarr2/c": b""})
    assert "c/" not in listed(store.list()) and "" not in listed(store.list_dir("c"))
    server.clear_requests()
    sync(store.clear())
    assert len(server.requests()) < 60
    assert [entry.key for entry in client.list("s3://test/")] == ["data.zarr2/c"]


def test_ranges_and_missing_keys(store):
    sync(store.set("a", cpu.Buffer.from_bytes(b"0123456789")))
    cases = [
        (RangeByteRequest(2, 5), b"234"),
        (RangeByteRequest(8, 20), b"89"),
        (RangeByteRequest(3, 3), b""),
        (OffsetByteRequest(10), b""),
        (SuffixByteRequest(0), b""),
        (SuffixByteRequest(3), b"789"),
        (SuffixByteRequest(30), b"0123456789"),
    ]
    wanted = [(key, byte_range) for key in ("a", "missing") for byte_range, _ in cases]
    singly = [sync(store.get(key, PROTOTYPE, byte_range)) for key, byte_range in wanted]
    for values in singly, sync(store.get_partial_values(PROTOTYPE, wanted)):
        assert [value.to_bytes() for value in values[: len(cases)]] == [expected for _, expected in cases]
        assert values[len(cases) :] == [None] * len(cases)


@pytest.mark.parametrize(("status", "code"), [(403, "AccessDenied"), (404, "NoSuchBucket")])
def test_a_failure_never_reads_as_the_fill_value(store, server, status, code):
    array = zarr.create_array(store, data=VALUES, chunks=(48, 64))
    server.inject("error", status=status, code=code, key="data.zarr/c/1/1", times=None)
    with pytest.raises(OSError, match=code):
        array[:]
    with pytest.raises(OSError, match=code):
        sync(store.get_partial_values(PROTOTYPE, [("c/0/0", None), ("c/1/1", None)]))


def test_set_if_not_exists_is_one_conditional_write(store, server):
    sync(store.set_if_not_exists("a", cpu.Buffer.from_bytes(b"first")))
    requests = [request for request in server.requests() if request.target == "/test/data.zarr/a"]
    assert [(request.method, request.header("if-none-match")) for request in requests] == [("PUT", "*")]


@pytest.fixture
def rclone(tmp_path):
    """A client of a server that ignores conditions."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    with subprocess.Popen(
        [ROOT / "scripts/s3-server", "rclone", str(port), tmp_path], stdout=subprocess.PIPE
    ) as process:
        try:
            assert b"ready" in process.stdout.readline(), "rclone did not start"
            with objring.Client(f"http://127.0.0.1:{port}", "us-east-1", **MINIO_KEYS) as client:
                yield client
        finally:
            process.terminate()


def test_parent_groups_are_made_and_kept_where_conditions_are_refused(rclone):
    with pytest.raises(objring.NotSupportedError):
        rclone.put("s3://test/a", b"", if_none_match="*")
    store = ObjringStore("s3://test/data.zarr", rclone)
    zarr.create_group(store, attributes={"kept": True})
    zarr.create_array(store, name="g/a", data=VALUES)
    group = zarr.open_group(store, mode="r")
    assert (group.attrs["kept"], list(group.group_keys())) == (True, ["g"])


def test_urls_and_clients(store, server, client, monkeypatch):
    assert ObjringStore("S3://test/data.zarr/", client.as_async()) == store
    assert ObjringStore("objring://test/data.zarr", client) == store
    for other in (
        ObjringStore("s3://test", client),
        store.with_read_only(True),
        ObjringStore(store.url, objring.Client()),
    ):
        assert other != store
    for url in "test/data.zarr", "gs://test/a", "s3:///a":
        with pytest.raises(ValueError, match="s3://bucket/prefix"):
            ObjringStore(url, client)
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    zarr.create_array(ObjringStore(store.url), data=VALUES)
    numpy.testing.assert_array_equal(zarr.open_array(store), VALUES)


def total(array):
    return array[:].sum()


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_an_array_is_read_in_another_process(store, method):
    array = zarr.create_array(store, data=VALUES, chunks=(48, 64))
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(total, (array,)) == VALUES.sum()


def test_unpickled_stores_share_their_threads(store):
    pickled = pickle.dumps(store)
    sync(pickle.loads(pickled).exists("a"))
    threads = len(os.listdir("/proc/self/task"))
    copies = [pickle.loads(pickled) for _ in range(20)]
    assert not any(sync(copy.exists("a")) for copy in copies)
    assert len(os.listdir("/proc/self/task")) < threads + 10
