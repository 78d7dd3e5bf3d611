"""Every call of both clients, against MinIO."""

import itertools
import urllib.request
from datetime import UTC, datetime, timedelta

import numpy
import pytest

import objring
from support import MIB, Awaited, content, keys

DIGITS = b"0123456789"
BOUNDS = [None, 0, 3, 10, 11, 10**30, -1, -4, -10, -11, -(10**30)]
SLICES = list(itertools.product(BOUNDS, BOUNDS))


@pytest.fixture(params=["Client", "AsyncClient"])
def s3(request, minio):
    return minio if request.param == "Client" else Awaited(minio.as_async())


@pytest.fixture
def root(minio_bucket):
    return f"s3://{minio_bucket}/"


@pytest.mark.parametrize("size", [0, 1, 4096, 20 * MIB + 1])
def test_an_object_comes_back_by_every_read(s3, root, size):
    url, data, array = root + "a b/ü?#%41", content(size), numpy.zeros(size + 1, "u1")
    written = s3.put(url, data)
    got = s3.get(url)
    assert (got == data, len(got), got.url, got.key, got.info.etag) == (True, size, url, "a b/ü?#%41", written.etag)
    assert type(real := s3.get_bytes(url)) is bytes and real == data
    assert s3.get_into(url, array) == size and array.tobytes() == data + b"\0"


@pytest.mark.parametrize("data", [DIGITS, b""])
def test_ranges_are_python_slices(s3, root, data):
    url, expected = root + "digits", [data[start:end] for start, end in SLICES]
    s3.put(url, data)
    assert [s3.get(url, *bounds) for bounds in SLICES] == expected
    assert [s3.get_bytes(url, *bounds) for bounds in SLICES] == expected
    assert s3.get_ranges(url, SLICES) == expected
    assert s3.get_ranges(url, [(2, 4), (20, 30), (8, 30), (5, 1)]) == [data[2:4], b"", data[8:], b""]
    assert list(s3.get_many((url, *bounds) for bounds in SLICES)) == expected
    assert s3.get(url, 50).info.size == len(data)

    small = [bounds for bounds in SLICES if all(abs(bound or 0) < 20 for bound in bounds)]
    arrays = [bytearray(16) for _ in small]
    counts = s3.get_many_into((url, array, *bounds) for array, bounds in zip(arrays, small, strict=True))
    assert [array[:count] for array, count in zip(arrays, counts, strict=True)] == [data[a:b] for a, b in small]


def test_ranges_are_scattered_into_arrays(s3, root):
    url, data, rows = root + "table", content(3 * MIB), numpy.zeros((3, 1000), "u4")
    s3.put(url, data)
    offsets = [2 * MIB, 0, 10]
    assert s3.get_ranges_into(url, [*zip(offsets, rows, strict=True), (7, bytearray())], merge_gap=0).size == 3 * MIB
    assert [row.tobytes() for row in rows] == [data[offset : offset + 4000] for offset in offsets]
    with pytest.raises(objring.InvalidRangeError):
        s3.get_ranges_into(url, [(3 * MIB - 1, bytearray(2))])


def test_batches_keep_their_order_and_place_their_errors(s3, root):
    objects = {f"{root}{number}": content(number * 37 % 5000, number) for number in range(150)}
    assert [written.url for written in s3.put_many(objects)] == list(objects)
    assert list(s3.get_many(objects, window=16)) == list(objects.values())

    urls = [root + "1", root + "missing", "nonsense", (root + "missing", 0, -1), root + "2"]
    kinds = [objring.Data, objring.NotFoundError, objring.InvalidInputError, objring.NotFoundError, objring.Data]
    assert [type(result) for result in s3.get_many(urls, return_exceptions=True)] == kinds
    with pytest.raises(FileNotFoundError):
        list(s3.get_many(urls))

    items = [(root + "missing", bytearray(1)), (root + "2", bytearray(100))]
    missing, count = s3.get_many_into(items, return_exceptions=True)
    assert (missing.url, count) == (root + "missing", 74)
    with pytest.raises(FileNotFoundError):
        s3.get_many_into(items)


def test_a_put_joins_pieces_and_takes_text(s3, root):
    pieces = [b"head", numpy.arange(3 * MIB, dtype="u4"), bytearray(), *(bytes([n % 256]) for n in range(3000))]
    s3.put(root + "joined", pieces)
    assert s3.get(root + "joined") == b"".join(pieces)
    s3.put(root + "text", "grüße")
    assert s3.get(root + "text").decode() == "grüße"


def test_attributes_are_kept_and_copied(s3, root):
    s3.put(root + "a", DIGITS, content_type="text/plain", metadata={"Run": "007"}, headers={"content-encoding": "br"})
    s3.copy(root + "a", root + "b")
    info = s3.head(root + "b")
    assert (info.url, info.key, info.size, info.content_type) == (root + "b", "b", 10, "text/plain")
    assert (info.metadata, info.content_encoding) == ({"run": "007"}, "br")
    assert abs(info.last_modified - datetime.now(UTC)) < timedelta(minutes=5)


def test_conditions_hold(s3, root):
    url = root + "once"
    first = s3.put(url, b"1", if_none_match="*")
    with pytest.raises(FileExistsError):
        s3.put(url, b"2", if_none_match="*")
    with pytest.raises(objring.NotModifiedError):
        s3.get(url, if_none_match=first.etag)
    s3.put(url, b"3", if_match=first.etag)
    with pytest.raises(objring.PreconditionError) as stale:
        s3.put(url, b"4", if_match=first.etag)
    assert not isinstance(stale.value, FileExistsError)
    with pytest.raises(objring.PreconditionError):
        s3.get(url, if_match=first.etag)
    assert s3.get(url, if_match=None) == b"3"


def test_listings_fold_page_and_resume(s3, root):
    s3.put_many({root + key: key for key in ["a", "d/1", "d/2", "e/f/3", "z"]})
    assert [(entry.key, entry.size) for entry in s3.list(root + "d", page_size=1)] == [("d/1", 3), ("d/2", 3)]
    folded = [(entry.url, entry.is_prefix) for entry in s3.list(root, delimiter="/")]
    assert folded == [(root + "a", False), (root + "d/", True), (root + "e/", True), (root + "z", False)]
    assert [entry.key for entry in s3.list(root, start_after="d/2")] == ["e/f/3", "z"]
    assert [(entry.key, entry.is_latest) for entry in s3.list_versions(root + "z")] == [("z", True)]

    s3.delete(root + "a")
    s3.delete(root + "a")
    s3.delete_many(root + key for key in ["d/1", "d/2", "missing"])
    assert keys(s3, root) == ["e/f/3", "z"]


def test_buckets_are_made_listed_and_deleted(s3, root, minio_bucket):
    with pytest.raises(FileExistsError):
        s3.create_bucket(minio_bucket)
    assert minio_bucket in [bucket.name for bucket in s3.list_buckets()]
    s3.put(root + "a", b"")
    with pytest.raises(objring.ConflictError):
        s3.delete_bucket(root)
    s3.delete(root + "a")
    s3.delete_bucket(root)
    with pytest.raises(FileNotFoundError) as gone:
        keys(s3, root)
    assert gone.value.code == "NoSuchBucket"


def test_files_move_with_progress(s3, root, tmp_path):
    data, up, down = content(17 * MIB), [], []
    (tmp_path / "source").write_bytes(data)
    s3.upload(tmp_path / "source", root + "file", progress=lambda *now: up.append(now))
    assert s3.download(root + "file", str(tmp_path / "copy"), progress=lambda *now: down.append(now)).size == len(data)
    assert (tmp_path / "copy").read_bytes() == data
    assert up[-1] == down[-1] == (len(data), len(data))


def test_a_folder_is_no_destination_for_a_file(s3, root):
    s3.put(root + "a", b"data")
    pytest.raises(objring.InvalidInputError, s3.upload, __file__, root + "folder/").match("add the object's name")
    pytest.raises(objring.InvalidInputError, s3.copy, root + "a", root + "folder/").match("add the object's name")
    assert keys(s3, root) == ["a"]


def test_sync_moves_only_what_differs(s3, root, tmp_path):
    source, copy = tmp_path / "source", tmp_path / "copy"
    (source / "sub").mkdir(parents=True)
    for name in ("a.txt", "sub/b.txt", "c.log", "keep.log"):
        (source / name).write_text(name)
    s3.put(root + "p/stale", b"")
    rules = {"exclude": "*.log", "include": ["keep.*"], "delete": True}
    assert s3.sync(source, root + "p", dry_run=True, **rules).transferred == 3
    assert keys(s3, root) == ["p/stale"]
    assert s3.sync(source, root + "p", **rules) == objring.SyncSummary(transferred=3, unchanged=0, deleted=1, bytes=22)
    assert s3.sync(f"{source}/", root + "p/", compare="Size", **rules).unchanged == 3
    s3.sync(root + "p", copy)
    assert (copy / "sub/b.txt").read_text() == "sub/b.txt"


def test_a_presigned_url_works_with_no_keys(s3, root):
    upload = s3.presign(root + "signed", method="put", expires_in=60)
    urllib.request.urlopen(urllib.request.Request(upload, DIGITS, method="PUT")).close()
    with urllib.request.urlopen(s3.presign(root + "signed", query={"response-content-type": "a/b"})) as reply:
        assert (reply.read(), reply.headers["content-type"]) == (DIGITS, "a/b")


def test_wrong_keys_are_a_permission_error(minio_settings):
    with objring.Client(**minio_settings | {"secret_access_key": "wrong"}) as client:
        error = pytest.raises(PermissionError, client.get, "s3://test/a").value
    assert (error.status, error.code) == (403, "SignatureDoesNotMatch")
