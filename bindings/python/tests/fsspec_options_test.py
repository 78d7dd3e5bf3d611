"""s3fs's options, and versions."""

import pickle
import urllib.request
from datetime import datetime

import fsspec
import pytest

import objring.testing
from objring.fsspec import ObjringFileSystem


def connect(**options):
    return ObjringFileSystem(**options, skip_instance_cache=True)


def last_put(server, key):
    return [request for request in server.requests() if (request.method, request.target) == ("PUT", f"/test/{key}")][-1]


@pytest.fixture
def guarded():
    with objring.testing.Server(access_key_id="id", secret_access_key="secret") as server:
        yield server


@pytest.mark.parametrize(
    "spell",
    [
        lambda url: {"endpoint_url": url, "key": "id", "secret": "secret", "anon": False, "token": None},
        lambda url: {"endpoint_url": url, "username": "id", "password": "secret", "use_ssl": False},
        lambda url: {"endpoint": url, "access_key_id": "id", "secret_access_key": "secret", "threads": 1},
        lambda url: {
            "client_kwargs": {"endpoint_url": url, "aws_access_key_id": "id", "aws_secret_access_key": "secret"},
            "config_kwargs": {"signature_version": "s3v4", "max_pool_connections": 50},
        },
    ],
)
def test_keys_and_endpoint_in_each_spelling(guarded, spell):
    fs = connect(**spell(guarded.endpoint))
    fs.pipe_file("test/a", b"signed")
    assert fs.cat_file("test/a") == b"signed"


def test_a_profile_gives_the_keys(guarded, tmp_path, monkeypatch):
    (tmp_path / "keys").write_text("[work]\naws_access_key_id = id\naws_secret_access_key = secret\n")
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "keys"))
    assert connect(endpoint_url=guarded.endpoint, profile="work").ls("test") == []


def test_anon_wins_over_keys(guarded):
    with pytest.raises(PermissionError):
        connect(endpoint_url=guarded.endpoint, key="id", secret="secret", anon=True).ls("test")
    assert guarded.requests()[-1].header("authorization") is None


@pytest.mark.parametrize("payer", [{"requester_pays": True}, {"s3_additional_kwargs": {"RequestPayer": "requester"}}])
def test_options_reach_the_request(server, payer):
    region = {"region_name": "eu-west-3"}
    connect(endpoint_url=server.endpoint, key="a", secret="b", token="c", client_kwargs=region, **payer).touch("test/a")
    request = last_put(server, "a")
    assert "/eu-west-3/s3/" in request.header("authorization")
    assert (request.header("x-amz-security-token"), request.header("x-amz-request-payer")) == ("c", "requester")


@pytest.mark.parametrize("retries", [{"max_attempts": 2, "mode": "standard"}, {"total_max_attempts": 3}])
def test_botos_config_sets_the_client(server, retries):
    config = {"retries": retries, "connect_timeout": 3, "read_timeout": 7.5, "s3": {"addressing_style": "path"}}
    fs = connect(**server.settings, config_kwargs=config)
    assert fs.client.settings.items() >= {"connect_timeout": 3, "stall_timeout": 7.5, "addressing": "path"}.items()
    fault = server.inject("error", key="a", times=None)
    with pytest.raises(objring.ServiceError):
        fs.cat_file("test/a")
    assert fault.hits == 3


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"endpont_url": "x"}, "endpont.url"),
        ({"session": object()}, "session"),
        ({"client_kwargs": {"verify": False}}, "verif"),
        ({"client_kwargs": {"endpoint_url": "http://127.0.0.1:1"}}, "two different values for endpoint"),
        ({"config_kwargs": {"proxies": {"http": "http://127.0.0.1:1"}}}, "proxies"),
        ({"config_kwargs": {"signature_version": "s3"}}, "signature_version"),
        ({"s3_additional_kwargs": {"SSECustomerKey": "k"}}, "SSECustomerKey"),
    ],
)
def test_an_option_that_cannot_be_honoured_is_named(server, options, named):
    with pytest.raises(ValueError, match=named):
        connect(**server.settings, **options)


@pytest.mark.parametrize(
    "write",
    [
        lambda fs, **options: fs.pipe_file("test/a", b"", **options),
        lambda fs, **options: fs.pipe("test/a", b"", **options),
        lambda fs, **options: fs.put(__file__, "test/a", **options),
        lambda fs, **options: fs.touch("test/a", **options),
        lambda fs, **options: fs.write_text("test/a", "", **options),
    ],
)
def test_botos_parameters_reach_every_write(server, write):
    defaults = {"CacheControl": "no-cache", "ACL": "public-read", "Expires": datetime(2030, 1, 2)}
    fs = connect(**server.settings, s3_additional_kwargs=defaults)
    write(fs, acl="private", ContentType="a/b", Metadata={"owner": "me"}, chunksize=5)
    expected = {
        "cache-control": "no-cache",
        "x-amz-acl": "private",
        "expires": "Wed, 02 Jan 2030 00:00:00 GMT",
        "content-type": "a/b",
        "x-amz-meta-owner": "me",
    }
    assert {name: last_put(server, "a").header(name) for name in expected} == expected
    with pytest.raises(ValueError, match="ContentTyp"):
        write(fs, ContentTyp="a/b")


def test_a_copy_gets_the_default_acl_and_keeps_its_metadata(server, client):
    client.put("s3://test/a", b"", content_type="a/b", metadata={"owner": "me"})
    fs = connect(**server.settings, s3_additional_kwargs={"ACL": "private", "ContentType": "c/d"})
    fs.copy("test/a", "test/b")
    assert last_put(server, "b").header("x-amz-acl") == "private"
    assert (fs.info("test/b")["ContentType"], fs.metadata("test/b")) == ("a/b", {"owner": "me"})


def test_a_write_fails_where_its_encryption_is_refused(server):
    fs = connect(**server.settings, s3_additional_kwargs={"ServerSideEncryption": "aws:kms", "SSEKMSKeyId": "id"})
    with pytest.raises(OSError, match="x-amz-server-side-encryption"):
        fs.touch("test/a")
    names = "x-amz-server-side-encryption", "x-amz-server-side-encryption-aws-kms-key-id"
    assert [last_put(server, "a").header(name) for name in names] == ["aws:kms", "id"]


def test_the_default_cache_has_the_default_block_size(server):
    fs = connect(**server.settings, default_cache_type="blockcache", default_block_size=1000)
    fs.pipe_file("test/a", bytes(5000))
    with fs.open("test/a") as file:
        file.seek(2500)
        file.read(1)
    assert server.requests()[-1].header("range") == "bytes=2000-2999"


@pytest.fixture
def versions(server, client):
    """The ids of two versions of test/d/a, the older first."""
    setting = b"<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>"
    urllib.request.urlopen(urllib.request.Request(f"{server.endpoint}/test?versioning", setting, method="PUT")).close()
    return [client.put("s3://test/d/a", data).version_id for data in (b"old", b"newer")]


def test_versions_are_listed_and_read(server, versions):
    fs = connect(**server.settings, version_aware=True)
    old, new = (f"test/d/a?versionId={version}" for version in versions)
    assert fs.ls("test/d", versions=True) == fs.ls("test/d/a", versions=True) == [new, old]
    assert fs.split_path(old) == ("test", "d/a", versions[0])
    assert (fs.size(old), fs.info("test/d/a")["VersionId"]) == (3, versions[1])
    assert fs.cat_file(old) == fs.open("test/d/a", version_id=versions[0]).read() == b"old"
    with fsspec.open(f"objring://{old}", **server.settings) as file:
        assert file.read() == b"old"
    fs.cp_file(old, "test/restored")
    assert fs.cat_file("test/restored") == b"old"
    for change in fs.rm, fs.touch, lambda path: fs.mv(path, "test/b"):
        with pytest.raises(ValueError, match="can only be read"):
            change(old)
    with pytest.raises(ValueError, match="another version"):
        fs.cat_file(old, version_id=versions[1])
    with pytest.raises(ValueError, match="version_aware"):
        connect(**server.settings).ls("test/d", versions=True)


@pytest.mark.parametrize("cache_type", [None, "none"])
def test_a_reader_goes_on_where_versions_are_kept(server, versions, cache_type):
    fs = connect(**server.settings)
    file = fs.open("test/d/a", cache_type=cache_type)
    pickled = pickle.dumps(file)
    fs.pipe_file("test/d/a", b"newest")
    assert file.read() == pickle.loads(pickled).read() == b"newer"
