"""The classes of errors, and wrong arguments."""

import errno
import pickle
from pathlib import Path

import pytest

import objring

URL = "s3://test/a"
ERRORS = [getattr(objring, name) for name in objring.__all__ if name.endswith("Error")]


@pytest.mark.parametrize("kind", ERRORS)
def test_every_error_pickles_and_has_a_built_in_base(kind):
    error = kind("why")
    error.url = URL
    again = pickle.loads(pickle.dumps(error))
    assert (type(again), str(again), again.url, again.status) == (kind, "why", URL, None)
    assert getattr(again, "errno", None) == getattr(error, "errno", None)
    assert kind is objring.Error or issubclass(kind, (OSError, ValueError, RuntimeError, MemoryError))
    assert issubclass(kind, objring.Error)


@pytest.mark.parametrize(
    ("fault", "ours", "built_in"),
    [
        ({"fault": "error", "status": 404, "code": "NoSuchKey"}, objring.NotFoundError, FileNotFoundError),
        ({"fault": "error", "status": 403, "code": "AccessDenied"}, objring.PermissionDeniedError, PermissionError),
        ({"fault": "error", "status": 503, "code": "SlowDown"}, objring.ThrottledError, OSError),
        ({"fault": "error", "status": 400, "code": "Odd"}, objring.ServiceError, OSError),
        ({"fault": "disconnect"}, objring.NetworkError, ConnectionError),
        ({"fault": "delay", "seconds": 600}, objring.TimedOutError, TimeoutError),
        ({"fault": "damage_body"}, objring.ChecksumMismatchError, OSError),
    ],
)
@pytest.mark.parametrize("method", ["get", "get_bytes"])
def test_a_fault_raises_its_class(server, fault, ours, built_in, method):
    with server.client(max_attempts=1) as client:
        client.put(URL, b"abc")
        server.inject(**fault, times=None)
        timeout = 0.1 if ours is objring.TimedOutError else None
        error = pytest.raises(built_in, getattr(client, method), URL, timeout=timeout).value
    assert (type(error), error.url, error.code) == (ours, URL, fault.get("code"))
    assert str(error).startswith(f"GET {URL}: ")


def test_a_missing_file_is_told_from_a_missing_object(client, tmp_path):
    client.put(URL, b"")
    for call in (lambda: client.upload(tmp_path / "none", URL), lambda: client.download(URL, tmp_path / "no/folder")):
        error = pytest.raises(FileNotFoundError, call).value
        assert (type(error), error.errno) == (objring.LocalNotFoundError, errno.ENOENT)
    assert pytest.raises(objring.NotFoundError, client.download, URL + "b", tmp_path / "b").value.errno == errno.ENOENT


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda client: client.get("test/a"), ValueError, "s3://bucket/key"),
        (lambda client: client.get(Path(URL)), TypeError, "str"),
        (lambda client: client.get("s3://test/" + "k" * 1025), objring.LimitExceededError, "1024"),
        (lambda client: client.get(URL, 1.5), TypeError, "integer"),
        (lambda client: client.get(URL, versionId="1"), TypeError, "versionId.*version_id"),
        (lambda client: client.get(URL, timeout=-1), ValueError, "timeout"),
        (lambda client: client.get(URL, timeout=float("nan")), ValueError, "timeout"),
        (lambda client: client.put(URL, b"", metadata={"a": 1}), TypeError, "metadata"),
        (lambda client: client.put(URL, b"", headers={"a": "b\r\nc: d"}), ValueError, "ASCII"),
        (lambda client: client.get_many(URL), TypeError, "many"),
        (lambda client: client.get_many([], window=0), ValueError, "window"),
        (lambda client: list(client.get_many([("test", "a")])), TypeError, "url, start, end"),
        (lambda client: client.delete_many(URL), TypeError, "many"),
        (lambda client: client.delete("s3://test/"), ValueError, "needs a key"),
        (lambda client: client.put_many([URL]), TypeError, "url, data"),
        (lambda client: client.get_ranges(URL, (0, 5)), TypeError, "start, end"),
        (lambda client: client.get_ranges(URL, iter(lambda: (0, 1), None)), objring.LimitExceededError, "65536"),
        (lambda client: client.get_ranges_into(URL, [(-1, bytearray(1))]), ValueError, "offset"),
        (lambda client: client.list(URL, page_size=-1), ValueError, "page_size"),
        (lambda client: client.sync(".", URL, compare="mtime"), ValueError, "checksum"),
        (lambda client: client.presign(URL, expires_in=10**9), ValueError, "days"),
    ],
)
def test_a_wrong_argument_is_named_and_nothing_is_sent(server, client, call, kind, words):
    pytest.raises(kind, call, client).match(words)
    assert server.requests() == []
