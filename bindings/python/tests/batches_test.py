"""How batches draw on Python's iterators."""

import itertools
import threading

import pytest

import objring
from support import MIB, content, eventually, keys


def test_get_many_reads_an_endless_iterator_a_window_ahead_and_on_the_callers_thread(client):
    client.put("s3://test/a", b"a")
    threads = []
    urls = (threads.append(threading.get_ident()) or "s3://test/a" for _ in itertools.count())
    assert list(itertools.islice(client.get_many(urls, window=8), 100)) == [b"a"] * 100
    assert 100 <= len(threads) <= 108
    assert set(threads) == {threading.get_ident()}


def test_get_many_gives_the_results_before_an_error(client):
    client.put("s3://test/a", b"a")
    results = client.get_many(["s3://test/a"] * 5 + ["s3://test/missing", "s3://test/a"])
    assert list(itertools.islice(results, 5)) == [b"a"] * 5
    pytest.raises(FileNotFoundError, next, results)


def test_get_many_moves_more_than_the_memory_limit(server):
    data = content(MIB)
    with server.client(memory_limit="8M") as client:
        client.put("s3://test/a", data)
        assert sum(result == data for result in client.get_many(["s3://test/a"] * 64)) == 64
        assert client.stats()["memory_peak"] <= 12 * MIB


def test_leaving_get_many_cancels_the_rest(server, client):
    client.put_many({"s3://test/a": b"a", "s3://test/slow": b"b"})
    server.inject("delay", seconds=600, key="slow", times=None)
    for _ in client.get_many(["s3://test/a", "s3://test/slow"]):
        assert client.stats()["calls_active"] == 1
        break
    eventually(lambda: client.stats()["calls_active"] == 0)


@pytest.mark.parametrize("size", [100, 17 * MIB])
def test_put_many_lets_an_iterator_reuse_its_buffer(client, size):
    def items(buffer):
        for number in range(3):
            buffer[:] = bytes([number]) * size
            yield f"s3://test/{number}", buffer

    client.put_many(items(bytearray(size)))
    assert all(client.get(f"s3://test/{number}") == bytes([number]) * size for number in range(3))


def test_the_last_of_two_puts_to_one_url_wins(server, client):
    client.put("s3://test/a", b"0")
    server.inject("delay", seconds=0.2, method="PUT", key="a")
    assert len(client.put_many([("s3://test/a", b"1"), ("s3://test/a", b"2"), ("s3://test/b", b"3")])) == 3
    assert client.get("s3://test/a") == b"2"


def test_batches_go_on_past_one_round(client):
    urls = [f"s3://test/{number:05}" for number in range(4200)]
    assert [written.url for written in client.put_many((url, b"") for url in urls)] == urls
    assert [entry.url for entry in client.list("s3://test/")] == urls
    client.delete_many(itertools.chain((f"s3://test/none{number}" for number in range(9000)), urls))
    assert keys(client) == []


def test_empty_batches_send_nothing(server, client):
    assert list(client.get_many([])) == client.get_many_into([]) == client.put_many([]) == []
    client.delete_many(set())
    assert server.requests() == []


def test_an_iterators_own_error_comes_through(client):
    for call in (lambda items: list(client.get_many(items)), client.put_many, client.delete_many):
        pytest.raises(ZeroDivisionError, call, (1 / 0 for _ in range(1)))


def test_a_failure_ends_a_batch_of_writes(server, client):
    server.inject("error", status=403, code="AccessDenied", method="PUT", key="b")
    error = pytest.raises(objring.PermissionDeniedError, client.put_many, {"s3://test/a": b"", "s3://test/b": b""})
    assert error.value.url == "s3://test/b"


def test_a_listing_requests_no_page_that_is_not_read(server, client):
    client.put_many({f"s3://test/{number}": b"" for number in range(3)})
    calls = client.stats()["calls"]
    for _ in range(20):
        entries = client.list("s3://test/", page_size=1)
        assert next(entries).key == "0" and client.stats()["calls_active"] == 0
    assert client.stats()["calls"] == calls + 20
