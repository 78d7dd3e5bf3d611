"""The same calls through objring and s3fs, on MinIO. Where the two differ on purpose, a test says so."""

import uuid

import pytest
import s3fs

from objring.fsspec import ObjringFileSystem

pytestmark = pytest.mark.ecosystem

ODD = ["a b", "a+b", "a%20b", "a&b=c", "a#b", "a?b", "a*b", "a[1]", "a\\b", "a'\"<>", "ü/日本", " a ", ".a", "~", "a:b"]
KEYS = ["top", "empty", "d/a.txt", "d/b.csv", "d/e/c.txt", "d/e/f/g.txt", "d-2/a.txt", "d.3", *(f"o/{k}" for k in ODD)]
PATHS = ["", "top", "empty", "to", "d", "d/", "d/e", "d/e/f", "d/a.txt", "d/missing", "missing/x", "o"]
PATHS += [f"o/{key}" for key in ODD]
PATTERNS = ["*", "d*", "d/*", "d/*/", "d/*.txt", "*/a.txt", "d/**", "**/*.txt", "d/**/g.txt", "d/[ab].*", "d/?.csv"]
PATTERNS += ["o/*", "o/a?b", "o/**", "d/e", "missing/*", "missing", "d*/**"]


class Side:
    """A file system with a bucket of its own, whose name is left out of all results."""

    def __init__(self, kind, settings, client):
        options = {"key": settings["access_key_id"], "secret": settings["secret_access_key"]}
        self.fs = kind(endpoint_url=settings["endpoint"], use_listings_cache=False, **options)
        self.client = client
        self.bucket = f"b{uuid.uuid4().hex}"
        client.create_bucket(self.bucket)
        client.put_many({f"s3://{self.bucket}/{key}": b"" if key == "empty" else key.encode() for key in KEYS})

    def call(self, name, *paths, **options):
        try:
            return self.plain(getattr(self.fs, name)(*(f"{self.bucket}/{path}" for path in paths), **options))
        except FileNotFoundError:
            return FileNotFoundError

    def plain(self, result):
        match result:
            case {"type": kind, "name": name, "size": size}:
                return self.plain(name), kind, size, result.get("ETag")
            case dict():
                return {self.plain(name): self.plain(value) for name, value in result.items()}
            case list():
                return [self.plain(each) for each in result]
            case str():
                return result.replace(self.bucket, "").strip("/")
        return result

    def contents(self):
        urls = [entry.url for entry in self.client.list(f"s3://{self.bucket}/")]
        return {data.key: bytes(data) for data in self.client.get_many(urls)}


@pytest.fixture
def sides(minio_settings, minio):
    return Side(ObjringFileSystem, minio_settings, minio), Side(s3fs.S3FileSystem, minio_settings, minio)


def assert_same(sides, name, paths, **options):
    ours, theirs = ({path: side.call(name, path, **options) for path in paths} for side in sides)
    assert ours == theirs


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in ("ls", "find", "info", "exists", "isdir", "isfile", "size", "du")),
        ("ls", {"detail": True}),
        ("find", {"detail": True}),
        ("du", {"total": False}),
    ],
    ids=str,
)
def test_listings_agree(sides, name, options):
    assert_same(sides, name, PATHS, **options)


@pytest.mark.parametrize("maxdepth", [None, 1, 2])
@pytest.mark.parametrize("withdirs", [False, True])
def test_trees_agree(sides, maxdepth, withdirs):
    assert_same(sides, "find", ["d", "d/", "d/e", "o", "missing"], maxdepth=maxdepth, withdirs=withdirs, detail=True)


@pytest.mark.parametrize("options", [{}, {"detail": True}, {"maxdepth": 1}, {"maxdepth": 2}], ids=str)
def test_globs_agree(sides, options):
    assert_same(sides, "glob", PATTERNS, **options)


def test_reads_agree(sides):
    assert_same(sides, "cat_file", [*KEYS, "missing", "d"])
    assert_same(sides, "cat", ["top", "empty", "missing", "d/*.txt", "o/a?b", "missing/*"])
    assert_same(sides, "cat", ["d"], recursive=True, on_error="omit")
    for start, end in (0, 3), (2, None), (None, 4), (-3, None), (1, -1), (-4, -2), (3, 100):
        assert_same(sides, "cat_file", ["d/a.txt", "missing"], start=start, end=end)


@pytest.mark.parametrize(
    ("name", "paths", "recursive"),
    [
        *(("rm", [path], False) for path in ("top", "d", "missing", "d/*.txt", "d/*", "missing/*", "o/a b", "o/a+b")),
        *(("rm", [path], True) for path in ("top", "d", "d/", "d/e", "missing", "d/*", "d*", "o", "**/*.txt")),
        *(("copy", ["top", target], False) for target in ("new", "new/", "d", "d/", "empty", "n w/ü+%")),
        *(("copy", [source, "new/"], False) for source in ("d", "d/*", "missing", "o/a%20b", "o/ü/日本")),
        *(("copy", [source, target], True) for source in ("d", "d/", "d/*", "o") for target in ("new", "new/", "d-2")),
        *(("mv", ["top", target], False) for target in ("new", "d/", "top")),
    ],
    ids=str,
)
def test_changes_agree(sides, name, paths, recursive):
    ours, theirs = (side.call(name, *paths, recursive=recursive) is FileNotFoundError for side in sides)
    assert ours == theirs
    assert sides[0].contents() == sides[1].contents()


def test_unlike_s3fs_a_marker_is_no_file(sides):
    for side in sides:
        side.client.put(f"s3://{side.bucket}/marked/", b"")
    assert [side.call("ls", "marked") for side in sides] == [[], ["marked"]]
    assert_same(sides, "isdir", ["marked"])
    for side in sides:
        side.call("rm", "marked", recursive=True)
        assert sorted(side.contents()) == sorted(KEYS)


def test_unlike_s3fs_a_range_past_the_end_is_empty(sides):
    assert sides[0].call("cat_file", "top", start=10) == b""
    with pytest.raises(OSError, match="range"):
        sides[1].call("cat_file", "top", start=10)
