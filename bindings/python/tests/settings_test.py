"""Where a client's settings and keys come from."""

from datetime import timedelta

import pytest

import objring
from objring.testing import Server

URL = "s3://test/a"


@pytest.fixture
def strict():
    with Server(access_key_id="id", secret_access_key="secret") as server:
        yield server


def test_variables_are_read_as_by_the_aws_cli(strict, monkeypatch):
    for name, value in strict.environment.items():
        monkeypatch.setenv(name, value)
    assert objring.Client().put(URL, b"").url == URL
    pytest.raises(PermissionError, objring.Client(anonymous=True).get, URL)
    assert strict.requests()[-1].header("Authorization") is None


def test_a_profile_gives_keys_region_and_endpoint(strict, monkeypatch, tmp_path):
    lines = ["[profile lab]", "aws_access_key_id=id", "aws_secret_access_key=secret", "region=eu-north-1"]
    (tmp_path / "config").write_text("\n".join([*lines, f"endpoint_url={strict.endpoint}"]))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    with objring.Client(profile="lab") as client:
        assert client.presign(URL).startswith(strict.endpoint)
        client.put(URL, b"")
    assert "/eu-north-1/" in strict.requests()[-1].header("authorization")
    pytest.raises(objring.Error, objring.Client, strict.endpoint, profile="absent").match("absent")


def test_no_keys_is_a_permission_error(server):
    pytest.raises(objring.CredentialsError, objring.Client(server.endpoint + "/").get, URL)


def test_keys_that_are_given_are_sent_and_never_shown(server):
    with server.client(secret_access_key="hush", session_token="token", request_payer=True) as client:
        client.put(URL, b"")
        assert "hush" not in repr(client) and server.endpoint in repr(client)
    last = server.requests()[-1]
    assert (last.header("x-amz-security-token"), last.header("x-amz-request-payer")) == ("token", "requester")


@pytest.mark.parametrize("limit", [0.05, "50ms", timedelta(milliseconds=50)])
def test_settings_are_taken_by_name(server, limit):
    server.inject("delay", seconds=600)
    with server.client(threads=2, memory_limit=64e6, call_timeout=limit, driver="epoll", part_size=None) as client:
        pytest.raises(TimeoutError, client.get, URL)
        stats = client.stats()
    assert (stats["threads"], stats["memory_limit"], stats["driver"]) == (2, 64_000_000, "epoll")
    assert (stats["calls"], stats["failed_calls"]) == (1, 1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"colour": "red"}, "no setting .colour."),
        ({"threads": 0}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"memory_limit": "lots"}, "memory-limit"),
        ({"stall_timeout": -1}, "stall-timeout"),
        ({"region": ["a"]}, "region"),
        ({"secret_access_key": None}, "together"),
    ],
)
def test_a_wrong_setting_is_named_at_once(server, settings, words):
    pytest.raises(ValueError, server.client, **settings).match(words)
