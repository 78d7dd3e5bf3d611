"""fsspec's own suite, from its installed package: on the built-in server, and with --frameworks on MinIO too."""

import pytest
from fsspec.tests import abstract

from objring.fsspec import ObjringFileSystem


class Fixtures(abstract.AbstractFixtures):
    @pytest.fixture(params=["server", pytest.param("minio", marks=[pytest.mark.minio, pytest.mark.ecosystem])])
    def store(self, request):
        if request.param == "server":
            return request.getfixturevalue("server").settings, "test"
        return request.getfixturevalue("minio_settings"), request.getfixturevalue("minio_bucket")

    @pytest.fixture
    def fs(self, store):
        return ObjringFileSystem(**store[0], skip_instance_cache=True)

    @pytest.fixture
    def fs_path(self, store):
        return store[1]

    @pytest.fixture
    def supports_empty_directories(self):
        return False


class TestCopy(abstract.AbstractCopyTests, Fixtures):
    pass


class TestGet(abstract.AbstractGetTests, Fixtures):
    pass


class TestPut(abstract.AbstractPutTests, Fixtures):
    pass


class TestOpen(abstract.AbstractOpenTests, Fixtures):
    pass


class TestPipe(abstract.AbstractPipeTests, Fixtures):
    pass
