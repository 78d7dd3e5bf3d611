"""Tensors that speak only DLPack: in the memory of the CUDA test double, or on the host."""

import ctypes
from ctypes import POINTER, byref, c_char_p, c_int32, c_int64, c_long, c_size_t, c_uint8, c_uint16, c_uint32, c_uint64
from ctypes import c_void_p as pointer

CPU, CUDA, ROCM = 1, 2, 10
READ_ONLY, IS_COPY = 1, 2

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, pointer, c_char_p, pointer)(("PyCapsule_New", ctypes.pythonapi))


class Description(ctypes.Structure):
    _fields_ = (
        ("data", pointer),
        ("device", c_int32 * 2),
        ("ndim", c_int32),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Versioned(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("context", pointer),
        ("deleter", pointer),
        ("flags", c_uint64),
        ("tensor", Description),
    )


class Tensor:
    """Exports `shape` elements of `bits` each. Its capsules do not keep it alive."""

    def __init__(self, address, device, shape, *, bits=8, strides=None, byte_offset=0, flags=0):
        self.address, self.device, self.streams = address, device, []
        numbers = c_int64 * len(shape)
        steps = strides and numbers(*strides)
        tensor = Description(address, device, len(shape), 1, bits, 1, numbers(*shape), steps, byte_offset)
        self.managed = Versioned((1, 0), None, None, flags, tensor)

    def __dlpack_device__(self):
        return self.device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        self.streams.append(stream)
        return new_capsule(ctypes.addressof(self.managed), b"dltensor_versioned", None)


class GpuTensor(Tensor):
    def __init__(self, double, data, **layout):
        address = pointer()
        double.call("cuMemAlloc_v2", byref(address), c_size_t(max(len(data), 1)))
        if data:
            double.call("cuMemcpyHtoD_v2", address, bytes(data), c_size_t(len(data)))
        self.double, self.size = double, len(data)
        super().__init__(address.value, (CUDA, 0), layout.pop("shape", [len(data)]), **layout)

    def read(self):
        copy = ctypes.create_string_buffer(self.size)
        self.double.call("cuMemcpyDtoH_v2", copy, pointer(self.address), c_size_t(self.size))
        return copy.raw


class GpuDouble:
    def __init__(self, path):
        self.library, self.context, device = ctypes.CDLL(path), pointer(), c_int32()
        self.library.double_get.restype = c_long
        assert self.library.cuInit(0) == self.library.cuDeviceGet(byref(device), 0) == 0
        assert self.library.cuDevicePrimaryCtxRetain(byref(self.context), device) == 0

    def call(self, name, *arguments):
        assert self.library.cuCtxPushCurrent_v2(self.context) == 0
        assert getattr(self.library, name)(*arguments) == 0, name
        assert self.library.cuCtxPopCurrent_v2(None) == 0

    def tensor(self, data, **layout):
        """A tensor on the GPU that holds these bytes, or this many zeros."""
        return GpuTensor(self, bytes(data), **layout)

    def get(self, name):
        """A switch or a counter of tests/support/gpu."""
        return self.library.double_get(name.encode())

    def set(self, name, value):
        self.library.double_set(name.encode(), c_long(value))
