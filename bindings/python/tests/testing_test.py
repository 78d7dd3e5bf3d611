"""`objring.testing.Server`."""

import urllib.error
import urllib.request

import pytest

import objring
from objring.testing import Server
from support import content

URL = "s3://test/a"


def test_faults_strike_what_they_name_and_the_log_shows_it(server, client):
    client.put_many({URL: b"a", "s3://test/b": b"b"})
    server.clear_requests()
    fault = server.inject("error", status=500, method="get", bucket="test", key="a", after=1, times=2)
    assert [client.get(url, headers={"x-test": "1"}) for url in (URL, "s3://test/b", URL)] == [b"a", b"b", b"a"]
    log = [(request.method, request.target, request.status) for request in server.requests()]
    assert log == [
        ("GET", f"/test/{key}", status) for key, status in zip("abaaa", [200, 200, 500, 500, 200], strict=True)
    ]
    assert (fault.hits, client.stats()["retries"], server.requests()[0].header("X-Test")) == (2, 2, "1")


@pytest.mark.parametrize("name", ["disconnect", "lose_reply", "cut_body", "stall_body", "delay"])
def test_a_client_survives_each_passing_fault(server, client, name):
    client.put(URL, data := content(100_000))
    fault = server.inject(name, offset=5000, seconds=0.01, key_prefix="a")
    assert (client.get(URL), fault.hits) == (data, 1)


def test_faults_can_be_cleared_and_wrong_ones_are_refused(server, client):
    server.inject("error", status=403, code="AccessDenied", times=None)
    server.clear_faults()
    assert client.put(URL, b"").url == URL
    pytest.raises(ValueError, server.inject, "explode").match("explode")
    pytest.raises(ValueError, server.inject, "error", status=42)


def test_any_client_reaches_it_until_it_is_closed():
    with Server(storage_limit=100_000, record_requests=False) as server, server.client() as client:
        client.put(URL, b"abc")
        with urllib.request.urlopen(f"{server.endpoint}/test/a") as reply:
            assert reply.read() == b"abc"
        pytest.raises(objring.ServiceError, client.put, URL, bytes(200_000))
        assert server.requests() == []
    pytest.raises(urllib.error.URLError, urllib.request.urlopen, f"{server.endpoint}/test/a")
    pytest.raises(objring.ClosedError, server.requests)
