"""Fixtures: the built-in server, MinIO and a GPU double. Tests that need a large framework run with --frameworks."""

import os
import socket
import subprocess
import uuid
from pathlib import Path

import pytest

import objring
import objring.testing
from gpu_double import GpuDouble

ROOT = Path(__file__).resolve().parents[3]
FRAMEWORK_MARKERS = ("zarr", "ecosystem", "torch", "gpt2")
MINIO_KEYS = {"access_key_id": "GK0123456789abcdef01234567", "secret_access_key": "0123456789abcdef" * 4}


def pytest_addoption(parser):
    parser.addoption("--frameworks", action="store_true", help="also run the tests that need a large framework")


def pytest_configure():
    # No test may find the developer's keys, or reach beyond loopback.
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    os.environ["AWS_CONFIG_FILE"] = os.environ["AWS_SHARED_CREDENTIALS_FILE"] = os.devnull
    os.environ["AWS_ENDPOINT_URL"] = "http://127.0.0.1:1"


def pytest_ignore_collect(collection_path, config):
    """A file whose name has one of these words may import its framework at the top."""
    words = set(collection_path.stem.split("_"))
    return True if words & {"dask", *FRAMEWORK_MARKERS} and not config.getoption("--frameworks") else None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if "minio_settings" in item.fixturenames:
            item.add_marker("minio")
    if not config.getoption("--frameworks"):
        heavy = {item for item in items if any(item.get_closest_marker(name) for name in FRAMEWORK_MARKERS)}
        config.hook.pytest_deselected(items=list(heavy))
        items[:] = [item for item in items if item not in heavy]


@pytest.fixture
def server():
    """A new built-in server, with the empty bucket `test`."""
    with objring.testing.Server() as server:
        yield server


@pytest.fixture
def client(server):
    with server.client() as client:
        yield client


@pytest.fixture(scope="session")
def minio_settings(tmp_path_factory):
    """The keywords for a client of a MinIO that all tests share. It has the bucket `test`."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    command = [ROOT / "scripts/s3-server", "minio", str(port), tmp_path_factory.mktemp("minio")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert "ready" in process.stdout.readline(), "MinIO did not start"
            yield {"endpoint": f"http://127.0.0.1:{port}", "region": "us-east-1", **MINIO_KEYS}
        finally:
            process.terminate()


@pytest.fixture
def minio(minio_settings):
    """A client of MinIO."""
    with objring.Client(**minio_settings) as client:
        yield client


@pytest.fixture
def minio_bucket(minio):
    """The name of a new bucket on MinIO."""
    name = f"b{uuid.uuid4().hex}"
    minio.create_bucket(name)
    return name


@pytest.fixture(scope="session")
def gpu(tmp_path_factory):
    """The CUDA test double, which objring then takes for GPU 0."""
    library = tmp_path_factory.mktemp("gpu") / "libcuda-double.so"
    sources = [ROOT / f"tests/support/gpu/{name}.c" for name in ("control", "memory", "streams", "cuda")]
    subprocess.run(["cc", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden", "-o", library, *sources], check=True)
    os.environ["OBJRING_CUDA_LIBRARY"] = str(library)
    return GpuDouble(library)
