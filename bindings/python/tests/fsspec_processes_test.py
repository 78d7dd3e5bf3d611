"""Other processes: registration and imports in a new one, forks, and pickling."""

import multiprocessing
import os
import pickle
import random
import signal
import subprocess
import sys
import threading
import time
import tomllib
from pathlib import Path

import pytest

import objring
from objring.fsspec import ObjringFileSystem
from support import eventually, start_script

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture
def fs(server):
    return ObjringFileSystem(**server.settings, skip_instance_cache=True)


def run_python(code, environment=None):
    subprocess.run([sys.executable, "-c", code], env=os.environ | (environment or {}), check=True)


def in_forked_child(check):
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join(60)
    child.kill()
    assert child.exitcode == 0


def test_objring_is_registered_by_installing_and_s3_only_on_request(server, client):
    client.put("s3://test/a", b"hello")
    code = """
import fsspec
with fsspec.open("objring://test/a") as file:
    assert file.read() == b"hello"
assert fsspec.registry.get("s3") is None
from fsspec.registry import known_implementations
assert known_implementations["s3"]["class"].startswith("s3fs")

import objring.fsspec
objring.fsspec.register_s3()
for scheme in "s3", "s3a":
    fs, path = fsspec.url_to_fs(f"{scheme}://test/a")
    assert fs.cat(path) == b"hello" and fs.unstrip_protocol(path) == "s3://test/a"
    assert int(fs.client.settings["max_attempts"]) == 3
"""
    run_python(code, server.environment | {"FSSPEC_S3_MAX_ATTEMPTS": "3"})


def test_no_framework_is_required_or_pinned():
    run_python("import sys, objring; assert not {'fsspec', 'zarr', 'numpy'} & sys.modules.keys()")
    run_python("import sys, objring.fsspec; assert not {'s3fs', 'botocore', 'aiohttp', 'zarr'} & sys.modules.keys()")
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert project["dependencies"] == []
    for requirement in project["optional-dependencies"]["fsspec"] + project["optional-dependencies"]["zarr"]:
        assert not any(pin in requirement for pin in ("<", "==", "~="))


def test_an_inherited_file_system_and_reader_go_on_in_mid_transfer(fs, server):
    data = random.randbytes(1 << 20)
    fs.pipe({"test/a": data, "test/slow": data})
    file = fs.open("test/a")
    assert file.read(1000) == data[:1000]
    stall = server.inject("stall_body", key="slow", offset=1000, seconds=1)
    results = []
    transfer = threading.Thread(target=lambda: results.append(fs.cat("test/slow")))
    transfer.start()
    while not stall.hits:
        time.sleep(0.005)

    def check():
        assert file.read() == data[1000:]
        assert fs.ls("test") == ["test/a", "test/slow"]
        fs.write_text("test/child", "written")

    in_forked_child(check)
    transfer.join()
    assert results == [data]
    assert file.read() == data[1000:]
    assert fs.cat("test/child") == b"written"


def test_an_inherited_writer_stays_the_parents(fs):
    with fs.open("test/a", "wb") as file:
        file.write(b"first ")

        def check():
            for use in lambda: file.write(b"child"), file.close:
                with pytest.raises(objring.ForkedError):
                    use()
            file.discard()

        in_forked_child(check)
        assert not fs.exists("test/a")
        file.write(b"second")
    assert fs.cat("test/a") == b"first second"


def read_or_fail(fs, file, path):
    return fs.cat(path) + file.read()


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_pool_takes_file_systems_and_files_and_returns_errors(fs, method):
    fs.pipe_file("test/a", b"hello")
    file = fs.open("test/a")
    file.seek(3)
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert pool.apply(read_or_fail, (fs, file, "test/a")) == b"hellolo"
        assert pool.apply(ObjringFileSystem.split_path, (fs, "test/a")) == ("test", "a", None)
        for call in fs.cat_file, fs.metadata:
            with pytest.raises(objring.NotFoundError):
                pool.apply(call, ("test/missing",))


def test_a_pickle_has_the_options_and_no_keys_from_the_chain(server, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "found-id")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "found-secret")
    fs = ObjringFileSystem(endpoint_url=server.endpoint, version_aware=True, skip_instance_cache=True)
    fs.pipe_file("test/a", b"hello")
    pickled = pickle.dumps((fs, fs.open("test/a"), fs.ls("test", detail=True)))
    assert b"found-" not in pickled
    copy, file, listing = pickle.loads(pickled)
    assert copy.version_aware and copy.cat("test/a") == file.read() == b"hello"
    assert listing == fs.ls("test", detail=True)
    assert ObjringFileSystem.from_json(fs.to_json()).cat("test/a") == b"hello"


@pytest.mark.parametrize("call", ["write()", "asyncio.new_event_loop().run_until_complete(in_a_notebook())"])
def test_ctrl_c_stops_every_transfer_of_a_call(server, call):
    slow = server.inject("delay", seconds=600, method="PUT", times=None)
    source = f"""
        import asyncio, signal, objring.fsspec
        signal.signal(signal.SIGINT, signal.default_int_handler)
        fs, buffer = objring.fsspec.ObjringFileSystem(**client.settings), bytearray(1 << 20)

        def write():
            fs.pipe({{"test/a": buffer, "test/b": buffer}})

        async def in_a_notebook():
            write()

        try:
            {call}
        except KeyboardInterrupt:
            buffer.clear()
            print(fs.ls("test"))
    """
    with start_script(server, source) as script:
        eventually(lambda: slow.hits >= 2)
        script.send_signal(signal.SIGINT)
        assert script.communicate(timeout=15) == ("[]\n", "")
