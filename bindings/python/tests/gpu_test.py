"""DLPack tensors in the memory of the CUDA test double."""

import asyncio
import sys

import pytest

import objring
from gpu_double import CUDA, ROCM, Tensor
from support import MIB, content, until

URL = "s3://test/a"


@pytest.mark.parametrize("size", [0, 5, 9 * MIB + 3])
def test_an_object_goes_through_a_gpu_and_back(minio, minio_bucket, gpu, size):
    root, data, tensor = f"s3://{minio_bucket}/", content(size), gpu.tensor(size)
    minio.put(root + "a", data)
    assert minio.get_into(root + "a", tensor) == size
    assert tensor.read() == data
    asyncio.run(minio.as_async().put(root + "b", tensor))
    assert minio.get(root + "b") == data
    assert tensor.streams == [1, 1]


def test_a_transfer_waits_for_the_default_stream(server, client, gpu):
    async def main():
        tensor = gpu.tensor(b"ready")
        await client.as_async().put(URL, tensor)
        server.clear_requests()
        callbacks = gpu.get("callback.calls")
        gpu.set("stuck", 1)
        try:
            reading = asyncio.create_task(client.as_async().get_into(URL, tensor))
            await until(lambda: gpu.get("callback.calls") > callbacks)
            assert server.requests() == []
        finally:
            gpu.set("stuck", 0)
        assert await reading == 5

    asyncio.run(main())


def test_a_put_joins_host_and_gpu_pieces(client, gpu):
    large = content(17 * MIB)
    client.put(URL, [b"head", gpu.tensor(large), gpu.tensor(b"tail"), bytearray(5000)])
    assert client.get(URL) == b"head" + large + b"tail" + bytes(5000)


def test_scatter_and_batches_fill_tensors(client, gpu):
    data, first, second, host = content(MIB), gpu.tensor(100), gpu.tensor(7), bytearray(3)
    client.put(URL, data)
    client.get_ranges_into(URL, [(500, first), (0, second)])
    assert (first.read(), second.read()) == (data[500:600], data[:7])
    assert client.get_many_into([(URL, first, -100, None), (URL, host, 1, 4)]) == [100, 3]
    assert (first.read(), host) == (data[-100:], data[1:4])
    pytest.raises(ValueError, client.get_ranges_into, URL, [(0, first), (0, host)]).match("all on the host")


def test_files_take_tensors(client, gpu):
    data, tensor = content(9 * MIB), gpu.tensor(1000)
    with client.open(URL, "wb", size=len(data) + 1) as file:
        assert (file.write(b"!"), file.write(gpu.tensor(data))) == (1, len(data))
    with client.open(URL, buffering=0) as file:
        file.seek(-600, 2)
        assert file.readinto(tensor) == 600
    assert tensor.read() == data[-600:] + bytes(400)


def test_a_tensor_is_let_go_when_the_call_returns(client, gpu):
    class Keeping(Tensor):
        def __dlpack__(self, **keywords):
            self.capsule = super().__dlpack__(**keywords)
            return self.capsule

    tensor = Keeping(gpu.tensor(MIB).address, (CUDA, 0), [MIB])
    tensor.__dlpack__()
    unused = sys.getrefcount(tensor.capsule)
    client.put(URL, tensor)
    after_put = sys.getrefcount(tensor.capsule)
    client.get_into(URL, tensor)
    after_get = sys.getrefcount(tensor.capsule)
    assert after_put == after_get == unused


def test_a_cancelled_download_leaves_no_copy_under_way(client, gpu):
    async def main():
        tensor = gpu.tensor(8 * MIB)
        gpu.set("copy_rate", 4 * MIB)
        try:
            reading = asyncio.create_task(client.as_async().get_into(URL, tensor))
            await until(lambda: gpu.get("copies_pending") > 0)
            reading.cancel()
            with pytest.raises(asyncio.CancelledError):
                await reading
            assert gpu.get("copies_pending") == 0
        finally:
            gpu.set("copy_rate", 0)

    client.put(URL, content(8 * MIB))
    asyncio.run(main())


def test_a_tensor_that_cannot_serve_is_refused_before_anything_is_sent(server, client, gpu):
    pytest.raises(TypeError, client.get_into, URL, gpu.tensor(8, shape=[4], strides=[2])).match("strided")
    pytest.raises(objring.GpuError, client.get_into, URL, Tensor(4096, (CUDA, 5), [8])).match("no GPU 5")
    pytest.raises(TypeError, client.get_into, URL, Tensor(4096, (ROCM, 0), [8])).match("on HIP")
    assert server.requests() == []
