"""Host memory as a result, a destination and a source."""

import array
import ctypes
import hashlib
import mmap
import sys

import numpy
import pytest

import objring
from gpu_double import CPU, IS_COPY, READ_ONLY, Tensor
from support import MIB, content

URL = "s3://test/a"
DATA = content(48)


class OnlyDlpack:
    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


class OldDlpack(OnlyDlpack):
    def __init__(self, array):
        super().__init__(array)
        self.__dlpack__ = lambda stream=None: array.__dlpack__(stream=stream)


def read_only(array):
    array.flags.writeable = False
    return array


def test_a_result_is_read_in_place(client):
    client.put(URL, DATA)
    data = client.get(URL)
    first, second = numpy.frombuffer(data, "u1"), numpy.asarray(data)
    assert numpy.shares_memory(first, second) and not first.flags.writeable
    assert (data[1], data[-3:], bytes(data), len(data)) == (DATA[1], DATA[-3:], DATA, 48)
    assert hashlib.md5(data).digest() == hashlib.md5(DATA).digest()
    assert data == bytearray(DATA) and data == client.get(URL) and data != DATA[1:] and data != "text"
    del data
    assert first.tobytes() == DATA


@pytest.mark.parametrize(
    "make",
    [
        lambda: bytearray(48),
        lambda: memoryview(bytearray(60))[12:],
        lambda: array.array("d", [0] * 6),
        lambda: mmap.mmap(-1, 48),
        lambda: (ctypes.c_int16 * 24)(),
        lambda: numpy.zeros((2, 1, 3), "f8"),
        lambda: numpy.zeros(4, [("Odd", "u4"), ("Other", "u8")]),
    ],
)
def test_any_contiguous_buffer_serves(client, make):
    client.put(URL, DATA)
    assert client.get_into(URL, memory := make()) == 48
    client.put("s3://test/copy", memory)
    assert client.get("s3://test/copy") == DATA


@pytest.mark.parametrize("wrap", [OnlyDlpack, OldDlpack])
def test_a_host_tensor_serves_by_dlpack_and_is_let_go(client, wrap):
    client.put(URL, DATA)
    whole = numpy.zeros((3, 2, 6), "f4")
    tensor = wrap(view := whole[1])
    references = sys.getrefcount(view)
    assert client.get_into(URL, tensor) == 48
    client.put("s3://test/copy", tensor)
    assert whole.tobytes() == bytes(48) + DATA + bytes(48)
    assert client.get("s3://test/copy") == DATA
    assert sys.getrefcount(view) == references


def test_a_dlpack_offset_is_honoured(client):
    client.put(URL, DATA)
    block = numpy.zeros(64, "u1")
    tensor = Tensor(block.ctypes.data, (CPU, 0), [1, 24], bits=16, strides=[999, 1], byte_offset=16)
    client.get_into(URL, tensor)
    assert (block.tobytes(), tensor.streams) == (bytes(16) + DATA, [None])


def test_large_transfers_copy_nothing(client):
    source, destination = numpy.frombuffer(content(24 * MIB), "u1"), numpy.zeros(24 * MIB, "u1")
    client.put(URL, source)
    client.get_into(URL, destination)
    assert (source == destination).all()
    stats = client.stats()
    assert stats["bytes_copied"] < MIB and stats["memory_peak"] < MIB and stats["bytes_received"] >= 24 * MIB


def test_a_buffer_can_be_resized_as_soon_as_a_call_returns(client):
    buffer = bytearray(100_000)
    for _ in range(200):
        client.put(URL, buffer)
        buffer.append(0)
        client.get_into(URL, buffer)
        buffer.append(0)
        pytest.raises(FileNotFoundError, client.get_into, "s3://test/missing", buffer)
        buffer.append(0)
    assert len(buffer) == 100_600


@pytest.mark.parametrize(
    ("destination", "reason"),
    [
        (bytes(48), "read-only"),
        (read_only(numpy.zeros(48, "u1")), "read-only"),
        (OnlyDlpack(read_only(numpy.zeros(48, "u1"))), "read-only"),
        (Tensor(4096, (CPU, 0), [48], flags=READ_ONLY), "read-only"),
        (Tensor(4096, (CPU, 0), [48], flags=IS_COPY), "read-only"),
        (numpy.zeros(96, "u1")[::2], "strided"),
        (numpy.zeros(48, "u1")[::-1], "strided"),
        (numpy.zeros((6, 8), "u1", order="F"), "strided"),
        (OnlyDlpack(numpy.zeros((6, 8), "u1").T), "strided"),
        (numpy.zeros(48, object), "Python objects"),
        (numpy.zeros(48, [("a", "u1"), ("b", object)]), "Python objects"),
        (Tensor(4096, (7, 0), [48]), "device type 7"),
        (Tensor(4096, (CPU, 0), [96], bits=4), "whole bytes"),
        (Tensor(4096, (CPU, 0), [2**62, 4]), "malformed"),
        (Tensor(0, (CPU, 0), [48]), "no memory"),
        ([0] * 48, "neither"),
        (None, "neither"),
    ],
)
def test_a_bad_destination_is_refused_before_anything_is_sent(server, client, destination, reason):
    for call in (
        lambda: client.get_into(URL, destination),
        lambda: client.get_ranges_into(URL, [(0, bytearray(1)), (0, destination)]),
        lambda: client.get_many_into([(URL, bytearray(1)), (URL, destination)]),
    ):
        with pytest.raises(objring.InvalidTypeError, match=f"cannot be a destination: .*{reason}"):
            call()
    assert server.requests() == []


def test_bad_sources_and_shared_destinations_are_refused_before_anything_is_sent(server, client):
    for source in (numpy.zeros(8)[::2], numpy.zeros(8, object), [b"fine", 7], 7):
        pytest.raises(objring.InvalidTypeError, client.put, URL, source).match("cannot be a source")
    view = memoryview(bytearray(10))
    pytest.raises(ValueError, client.get_ranges_into, URL, [(0, view[4:]), (0, view[:5])]).match("share memory")
    pytest.raises(ValueError, client.get_many_into, [(URL, view), (URL, view)]).match("share memory")
    assert server.requests() == []


def test_a_short_destination_is_refused_untouched(server, client):
    short = bytearray(10)
    for bounds in [(0, 11), (-11, None), (-12, -1)]:
        pytest.raises(objring.BufferTooSmallError, client.get_into, URL, short, *bounds).match("11 bytes")
    assert server.requests() == []
    client.put(URL, DATA)
    pytest.raises(objring.BufferTooSmallError, client.get_into, URL, short).match("48 bytes")
    assert short == bytes(10)


@pytest.mark.torch
def test_torch_tensors_serve_as_they_are(client):
    import torch

    source, weights = torch.arange(6, dtype=torch.bfloat16), torch.nn.Parameter(torch.zeros(2, 3, dtype=torch.bfloat16))
    client.put(URL, source)
    assert client.get_into(URL, weights) == 12 and weights.flatten().equal(source)
    for view in (weights.T, torch.zeros(1).expand(8), torch.tensor([1j]).conj(), torch.tensor([1j]).conj().imag):
        pytest.raises(objring.InvalidTypeError, client.put, URL, view)
