"""Loads the library with ctypes, as a program with no header does, moves an object, and unloads it."""

import _ctypes
import ctypes
import sys
from pathlib import Path

library = ctypes.CDLL(sys.argv[1])
mapped = Path("/proc/self/maps").read_text()
assert not [name for name in ("ibverbs", "rdmacm", "mlx5", "libcuda", "amdhip") if name in mapped]

client, found = ctypes.c_void_p(), ctypes.create_string_buffer(16)
assert library.objring_client_new(None, ctypes.c_size_t(0), ctypes.byref(client)) == 0
assert library.objring_put(client, b"test", b"ctypes", b"hello", ctypes.c_size_t(5), None) == 0
assert library.objring_get(client, b"test", b"ctypes", found, ctypes.c_size_t(16), None) == 0
assert found.value == b"hello"
assert library.objring_client_free(client) == 0

_ctypes.dlclose(library._handle)
assert "libobjring" in Path("/proc/self/maps").read_text(), "its helper threads would lose their code"
