"""The file system's calls: listing, reading, writing, moving and deleting."""

import asyncio
import io
import itertools
import random
import urllib.request
from pathlib import PurePosixPath

import pytest
from fsspec.callbacks import Callback

import objring
from objring.fsspec import ObjringFileSystem

TREE = ["test/d/a", "test/d/e/b", "test/d/e/f/c", "test/d2/x", "test/top"]


def connect(server, **options):
    return ObjringFileSystem(**server.settings, **options, skip_instance_cache=True)


@pytest.fixture
def fs(server):
    return connect(server)


@pytest.fixture
def tree(client):
    """Each object holds its own path."""
    client.put_many({f"s3://{path}": path.encode() for path in TREE})


def keys(client):
    return [entry.key for entry in client.list("s3://test/")]


def test_listings_describe_files_folders_and_buckets(fs, tree, client):
    assert fs.ls("") == ["test"]
    assert fs.ls("test") == ["test/d", "test/d2", "test/top"]
    assert fs.ls("test/top") == ["test/top"]
    file, folder = fs.ls("test/d", detail=True)
    head = client.head("s3://test/d/a")
    for info in file, fs.info("test/d/a"):
        assert (info["name"], info["type"], info["size"], info["ETag"]) == ("test/d/a", "file", 8, head.etag)
        assert abs(info["mtime"] - head.last_modified).total_seconds() < 1
    assert folder == fs.info("test/d/e")
    assert (folder["name"], folder["type"]) == ("test/d/e", "directory")
    assert fs.modified("test/d/a") == head.last_modified
    with pytest.raises(IsADirectoryError):
        fs.modified("test/d")


@pytest.mark.parametrize(
    ("path", "kind"),
    [("", "folder"), ("test", "folder"), ("test/d/e", "folder"), ("test/top", "file"), ("test/to", None), ("no", None)],
)
def test_what_a_path_is(fs, tree, path, kind):
    assert (fs.exists(path), fs.isdir(path), fs.isfile(path)) == (kind is not None, kind == "folder", kind == "file")


@pytest.mark.parametrize("call", ["ls", "info", "cat", "cat_file", "open", "rmdir", "size"])
@pytest.mark.parametrize("path", ["test/missing", "no-bucket/key"])
def test_a_missing_path_is_not_found(fs, tree, call, path):
    with pytest.raises(FileNotFoundError):
        getattr(fs, call)(path)


@pytest.mark.parametrize("call", ["exists", "isfile", "isdir"])
def test_an_outage_is_not_taken_for_a_missing_file(server, tree, call):
    server.inject("error", times=None)
    with pytest.raises(objring.ServiceError):
        getattr(connect(server, max_attempts=1), call)("test/top")


@pytest.mark.parametrize(
    "spell", ["objring://{}".format, "s3://{}".format, "S3A://{}".format, "/{}".format, "{}/".format, PurePosixPath]
)
def test_spellings_of_a_path_mean_the_same(fs, tree, spell):
    assert fs.ls(spell("test/d")) == ["test/d/a", "test/d/e"]
    assert fs.info(spell("test/top"))["name"] == "test/top"
    fs.pipe_file(spell("test/new"), b"new")
    assert fs.cat_file(spell("test/new")) == fs.cat_file("test/new") == b"new"
    fs.rm(spell("test/new"))
    assert not fs.exists("test/new")


@pytest.mark.parametrize(
    "key", ["a b", "a+b", "100%25", "ü/日本", "a#b", "a?b", "a[1]", "a?versionId=1", "a//b", " a "]
)
def test_keys_stay_as_they_are(fs, client, key):
    fs.pipe_file(f"test/d/{key}", b"odd")
    assert keys(client) == [f"d/{key}"]
    assert fs.find("test/d") == [f"test/d/{key}"]
    assert fs.cat_file(f"test/d/{key}") == b"odd"
    fs.mv("test/d", "test/e", recursive=True)
    assert keys(client) == [f"e/{key}"]
    fs.rm("test/e", recursive=True)
    assert keys(client) == []


def test_a_path_object_serves_as_its_text(fs, client, tmp_path):
    bucket = PurePosixPath("test")
    (tmp_path / "up").write_text("text")
    fs.put(tmp_path / "up", bucket / "a")
    fs.copy(bucket / "a", bucket / "b")
    fs.mv(bucket / "b", bucket / "c")
    fs.get(bucket / "c", tmp_path / "down")
    assert fs.glob(bucket / "*") == ["test/a", "test/c"]
    assert fs.cat(bucket / "c") == (tmp_path / "down").read_bytes() == b"text"


def test_a_download_stays_inside_its_folder(fs, client, tmp_path):
    client.put_many({"s3://test/d/a": b"", "s3://test/d/../outside": b""})
    with pytest.raises(ValueError, match="outside"):
        fs.get("test/d", tmp_path / "inside", recursive=True)
    assert not (tmp_path / "outside").exists()


def test_find_glob_and_du_take_one_listing(fs, tree, server):
    server.clear_requests()
    assert fs.find("test/d") == TREE[:3]
    assert fs.glob("test/d/**/c") == ["test/d/e/f/c"]
    assert fs.du("test/d") == sum(map(len, TREE[:3]))
    assert len(server.requests()) == 3


def test_a_folder_is_told_by_one_request(fs, tree, server):
    server.clear_requests()
    assert all(fs.isdir("test/d") for _ in range(50))
    assert len(server.requests()) == 50


def test_find_keeps_to_a_depth_and_adds_folders(fs, tree):
    assert fs.find("test/d", maxdepth=2) == TREE[:2]
    assert fs.find("test/d", maxdepth=1, withdirs=True) == ["test/d", "test/d/a", "test/d/e"]
    assert fs.find("test/d/e", withdirs=True) == ["test/d/e", "test/d/e/b", "test/d/e/f", "test/d/e/f/c"]
    assert fs.find("test/top") == ["test/top"]
    assert fs.find("test/missing") == []
    assert fs.glob("test/d*/?") == ["test/d/a", "test/d/e", "test/d2/x"]


def test_nothing_goes_through_every_bucket(fs, tree, client):
    for call in lambda: fs.find(""), lambda: fs.rm("/", recursive=True), lambda: fs.rm("*", recursive=True):
        with pytest.raises(ValueError, match="every bucket"):
            call()
    assert len(keys(client)) == len(TREE)


def test_a_marker_is_a_folder(fs, client):
    fs.touch("test/d/empty/")
    assert keys(client) == ["d/empty/"]
    assert fs.isdir("test/d/empty") and not fs.isfile("test/d/empty/")
    assert fs.ls("test/d/empty") == fs.find("test") == []
    fs.mv("test/d", "test/e", recursive=True)
    assert keys(client) == ["e/empty/"]
    with pytest.raises(OSError, match="not empty"):
        fs.rmdir("test/e")
    fs.rmdir("test/e/empty")
    assert keys(client) == []


def test_buckets_are_made_and_removed(fs):
    with pytest.raises(FileNotFoundError):
        fs.mkdir("new/folder", create_parents=False)
    fs.makedirs("new/folder")
    fs.makedirs("new", exist_ok=True)
    with pytest.raises(FileExistsError):
        fs.mkdir("new")
    assert (fs.ls(""), fs.ls("new")) == (["new", "test"], [])
    fs.touch("new/file")
    with pytest.raises(objring.ConflictError):
        fs.rm("new")
    fs.rm("new", recursive=True)
    assert fs.ls("") == ["test"]


def test_one_who_may_not_list_can_write(fs, server, client, tmp_path):
    server.inject("error", status=403, code="AccessDenied", parameter="list-type", times=None)
    (tmp_path / "file").write_text("text")
    fs.makedirs("test/d", exist_ok=True)
    fs.put(str(tmp_path / "file"), "test/d/file")
    assert client.get_bytes("s3://test/d/file") == b"text"


def test_listings_are_never_stale(fs, tree, client):
    before = fs.ls("test/d"), fs.size("test/d/a"), fs.ukey("test/d/a"), fs.exists("test/d/new")
    client.put_many({"s3://test/d/new": b"", "s3://test/d/a": b"changed"})
    assert fs.ls("test/d") == [*before[0], "test/d/new"]
    assert (fs.size("test/d/a"), fs.exists("test/d/new"), fs.cat("test/d/a")) == (7, True, b"changed")
    assert fs.ukey("test/d/a") != before[2]


@pytest.mark.parametrize("option", [{"use_listings_cache": True}, {"listings_expiry_time": 600}])
def test_listings_are_cached_on_request(server, tree, client, option):
    fs = connect(server, **option)
    listing = fs.ls("test/d")
    client.put_many({"s3://test/d/new": b"", "s3://test/d/a": b"longer than the listing says"})
    server.clear_requests()
    assert (fs.ls("test/d"), fs.size("test/d/a"), server.requests()) == (listing, 8, [])
    with fs.open("test/d/a") as file:
        assert file.read() == b"longer than the listing says"
    assert fs.ls("test/d", refresh=True) == [*listing, "test/d/new"]


@pytest.mark.parametrize(
    "change",
    [
        lambda fs: fs.pipe_file("test/d/g/new", b""),
        lambda fs: fs.pipe("test/d/g/new", b""),
        lambda fs: fs.write_text("test/d/g/new", ""),
        lambda fs: fs.touch("test/d/g/new"),
        lambda fs: fs.put_file(__file__, "test/d/g/new"),
        lambda fs: fs.copy("test/top", "test/d/g/new"),
        lambda fs: fs.mv("test/d/a", "test/new"),
        lambda fs: fs.rm("test/d/e", recursive=True),
        lambda fs: fs.rm_file("test/d/a"),
    ],
)
def test_a_cache_sees_the_file_systems_own_changes(server, fs, tree, change):
    caching = connect(server, use_listings_cache=True)
    before = caching.ls("test/d")
    change(caching)
    assert caching.ls("test/d") == fs.ls("test/d") != before


def test_ranges_are_slices(fs):
    data = b"0123456789"
    fs.pipe_file("test/digits", data)
    starts, ends = zip(*itertools.product([None, 0, 3, 10, 15, -4, -20], repeat=2), strict=True)
    expected = [data[start:end] for start, end in zip(starts, ends, strict=True)]
    assert [fs.cat_file("test/digits", start, end) for start, end in zip(starts, ends, strict=True)] == expected
    results = fs.cat_ranges(["test/digits"] * len(starts), starts, ends)
    assert results == expected
    assert {type(result) for result in results} == {bytes}


def test_near_ranges_share_a_request(fs, server):
    data = random.randbytes(10_000)
    fs.pipe_file("test/a", data)
    starts = range(9000, 0, -1000)
    for max_gap, requests in (None, 1), (10, len(starts)):
        server.clear_requests()
        parts = fs.cat_ranges(["test/a"] * len(starts), starts, [start + 5 for start in starts], max_gap=max_gap)
        assert parts == [data[start : start + 5] for start in starts]
        assert len(server.requests()) == requests


def test_more_ranges_than_one_call_takes(server):
    fs = connect(server, memory_limit="16M")
    data = random.randbytes(20 << 20)
    fs.pipe_file("test/a", data)
    bounds = range(0, len(data) + 1, 1 << 20)
    assert b"".join(fs.cat_ranges(["test/a"] * 20, bounds[:-1], bounds[1:], on_error="raise")) == data
    assert b"".join(fs.cat_ranges(["test/a"] * 70_000, range(70_000), range(1, 70_001))) == data[:70_000]


def test_each_range_has_its_own_error(fs, tree):
    paths = ["test/missing", "test/top", "test/missing"]
    first, second, third = fs.cat_ranges(paths, 0, 4)
    assert isinstance(first, FileNotFoundError) and second == b"test" and isinstance(third, FileNotFoundError)
    with pytest.raises(FileNotFoundError):
        fs.cat_ranges(paths, 0, 4, on_error="raise")
    with pytest.raises(ValueError, match="3 paths, 1 starts"):
        fs.cat_ranges(paths, [0], 4)


def test_transfers_report_progress(fs, tmp_path):
    data = random.randbytes(9 << 20)
    (tmp_path / "page.html").write_bytes(data)
    callbacks = Callback(), Callback(), Callback()
    fs.put_file(tmp_path / "page.html", "test/page", callback=callbacks[0])
    fs.get_file("test/page", tmp_path / "new/copy", callback=callbacks[1])
    fs.get_file("test/page", file := io.BytesIO(), callback=callbacks[2])
    assert (tmp_path / "new/copy").read_bytes() == file.getvalue() == data
    assert [(callback.size, callback.value) for callback in callbacks] == [(len(data), len(data))] * 3
    assert fs.info("test/page")["ContentType"] == "text/html"


def test_a_failed_download_keeps_the_old_file(fs, tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(FileNotFoundError):
        fs.get_file("test/missing", tmp_path / "file")
    assert (tmp_path / "file").read_text() == "old"


def test_creating_never_overwrites(fs, tree):
    with pytest.raises(FileExistsError):
        fs.put_file(__file__, "test/top", mode="create")
    with pytest.raises(ValueError, match="'overwrite' or 'create'"):
        fs.pipe_file("test/top", b"", mode="Create")
    with pytest.raises(ValueError, match="exists"):
        fs.touch("test/top", truncate=False)
    assert fs.cat("test/top") == b"test/top"


@pytest.mark.parametrize(
    ("path", "options", "deleted"),
    [
        ("test/d", {}, []),
        ("test/missing", {}, []),
        ([], {}, []),
        (["test/top", "test/d/a"], {}, ["test/d/a", "test/top"]),
        ("test/top", {"recursive": True}, ["test/top"]),
        ("test/d", {"recursive": True}, TREE[:3]),
        ("test/d", {"recursive": True, "maxdepth": 2}, TREE[:2]),
        ("test/d/*", {}, TREE[:1]),
        ("test/d/*", {"recursive": True}, TREE[:3]),
        ("test/d/*", {"recursive": True, "maxdepth": 1}, TREE[:1]),
        ("test/d/*", {"recursive": True, "maxdepth": 2}, TREE[:2]),
    ],
)
def test_rm_deletes_no_more_than_it_is_told(fs, tree, path, options, deleted):
    fs.rm(path, **options)
    assert fs.find("test") == [path for path in TREE if path not in deleted]


def test_rm_deletes_in_bulk(fs, client, server):
    client.put_many({f"s3://test/d/{number}": b"" for number in range(1200)})
    server.clear_requests()
    fs.rm("test/d", recursive=True)
    assert len(server.requests()) < 20
    with pytest.raises(FileNotFoundError):
        fs.rm("test/d", recursive=True)


@pytest.mark.parametrize(
    ("source", "target", "options", "moves"),
    [
        ("test/top", "test/d/", {}, {"test/top": "test/d/top"}),
        ("test/top", "objring://test/top", {}, {}),
        ("test/d/a", "test/d/", {}, {}),
        ("test/d/e", "test/d", {"recursive": True}, {}),
        ("test/d", "test/n", {"recursive": True, "maxdepth": 2}, {"test/d/a": "test/n/a", "test/d/e/b": "test/n/e/b"}),
        ("test/d2", "test/d2/inner", {"recursive": True}, {"test/d2/x": "test/d2/inner/x"}),
    ],
)
def test_mv_loses_nothing(fs, tree, source, target, options, moves):
    fs.mv(source, target, **options)
    assert fs.cat(fs.find("test")) == {moves.get(path, path): path.encode() for path in TREE}


@pytest.mark.parametrize(
    ("source", "target", "options"),
    [
        (["test/a/x", "test/b/x"], "test/new/", {}),
        (["test/a/x", "test/b/x"], "test/a/", {}),
        (["test/a/x", "test/b/x"], ["test/b/x", "test/a/x"], {}),
        ("test/a", "test/a/a", {"recursive": True, "maxdepth": 3}),
    ],
)
def test_mv_refuses_files_that_would_meet(fs, source, target, options):
    before = {path: path.encode() for path in ("test/a/x", "test/a/a/x", "test/a/a/a/x", "test/b/x")}
    fs.pipe(before)
    with pytest.raises(objring.InvalidInputError, match="meet at test/"):
        fs.mv(source, target, **options)
    assert fs.cat(fs.find("test")) == before


def test_mv_merges_folders(fs):
    fs.pipe({"test/a/a/a/x": b"1", "test/a/a/y": b"2"})
    fs.mv("test/a/a/", "test/a/", recursive=True)
    assert fs.cat(fs.find("test")) == {"test/a/a/x": b"1", "test/a/y": b"2"}


def test_a_timeout_stops_the_call(fs, server):
    server.inject("delay", seconds=600, method="PUT", times=None)
    buffer = bytearray(1 << 20)
    with pytest.raises(TimeoutError):
        fs.pipe("test/a", buffer, timeout=0.2)
    buffer.clear()
    assert not fs.exists("test/a")


def test_a_failed_mv_deletes_nothing(fs, tree, server):
    server.inject("error", status=403, code="AccessDenied", method="PUT", key="new/e/b", times=None)
    with pytest.raises(PermissionError):
        fs.mv("test/d", "test/new", recursive=True)
    with pytest.raises(FileNotFoundError):
        fs.mv(["test/top", "test/missing"], ["test/one", "test/two"])
    assert set(TREE) <= set(fs.find("test"))


def test_a_signed_url_reads_the_object(fs, tree):
    url = fs.sign("test/top", expiration=77)
    with urllib.request.urlopen(url) as reply:
        assert reply.read() == b"test/top"
    assert "X-Amz-Expires=77" in url and "X-Amz-Expires=3600" in fs.url("test/top")


def test_a_mapper_keeps_values(fs):
    mapper = fs.get_mapper("test/map", check=False)
    mapper["a/b"] = b"1"
    mapper.setitems({"c": b"2", "d": b"3"})
    del mapper["d"]
    assert dict(mapper) == {"a/b": b"1", "c": b"2"}
    assert mapper.getitems(["c", "d"], on_error="omit") == {"c": b"2"}


def test_coroutines_run_on_the_callers_loops(server, tree):
    fs = connect(server, asynchronous=True)

    async def main():
        await fs._pipe_file("test/new", b"new")
        await fs._mv_file("test/new", "test/new")
        await fs._mv_file("test/new", "test/moved")
        return await asyncio.gather(fs._cat_file("test/moved", 1), fs._exists("test/new"), fs._glob("test/d/*"))

    for _ in range(2):
        assert asyncio.run(main()) == [b"ew", False, ["test/d/a", "test/d/e"]]
