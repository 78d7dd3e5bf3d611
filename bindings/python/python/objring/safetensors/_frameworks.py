"""What differs between numpy and torch. Each is imported only when it is chosen."""

import sys
from collections.abc import Sequence
from typing import Any, Protocol

from objring import InvalidInputError, InvalidTypeError


class Framework(Protocol):
    def empty(self, shape: Sequence[int], dtype: str) -> Any:
        """A new tensor. A dtype that the framework lacks is a `TypeError`."""

    def dtype_of(self, tensor: Any) -> str:
        """The framework's name for the type of its elements."""

    def memory(self, tensor: Any) -> Any:
        """Its bytes in row-major order, as a client takes them. They are a copy only if it is laid out otherwise."""

    def copy(self, view: Any) -> Any:
        """A contiguous tensor that shares no memory."""


def named(framework: str, device: Any) -> Framework:
    match str(framework).lower():
        case "pt" | "torch" | "pytorch":
            return Torch(device)
        case "np" | "numpy" if str(device).lower() == "cpu":
            return Numpy()
        case "np" | "numpy":
            raise InvalidInputError(f"numpy has only the device 'cpu', not {device!r}")
    raise InvalidInputError(f"the framework is 'pt' or 'numpy', not {framework!r}")


def of_tensor(name: str, tensor: Any) -> Framework:
    torch, numpy = sys.modules.get("torch"), sys.modules.get("numpy")
    if numpy and isinstance(tensor, numpy.ndarray | numpy.generic):
        return Numpy()
    if not (torch and isinstance(tensor, torch.Tensor)):
        raise InvalidTypeError(f"{name!r} is a {type(tensor).__name__}, not a torch tensor or a numpy array")
    # A DTensor, say, has the whole shape and only a part of the memory.
    is_wrapper = type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__
    if is_wrapper or tensor.layout != torch.strided or tensor.is_meta:
        raise InvalidTypeError(f"{name!r} is not a plain, dense tensor that holds its data")
    return Torch(tensor.device)


class Numpy:
    def __init__(self) -> None:
        import numpy

        self._numpy = numpy

    def empty(self, shape: Sequence[int], dtype: str) -> Any:
        try:
            return self._numpy.empty(shape, dtype)
        except TypeError:
            raise TypeError("numpy lacks it: use torch, or import ml_dtypes for 16-bit and 8-bit floats") from None

    def dtype_of(self, tensor: Any) -> str:
        return str(tensor.dtype.name)

    def memory(self, tensor: Any) -> Any:
        little_endian = tensor.dtype.newbyteorder("<")
        return self._numpy.ascontiguousarray(tensor, little_endian).reshape(-1).view("uint8")

    def copy(self, view: Any) -> Any:
        return self._numpy.array(view, order="C")


class Torch:
    def __init__(self, device: Any) -> None:
        import torch

        self._torch = torch
        try:
            self._device = (
                torch.device("cuda", device) if isinstance(device, int) else torch.device(str(device).lower())
            )
        except RuntimeError as error:
            raise InvalidInputError(f"{device!r} is no device: {error}") from None
        if self._device.type not in ("cpu", "cuda"):
            raise InvalidInputError(f"the device is 'cpu', 'cuda', 'cuda:N' or N, not {device!r}")

    def empty(self, shape: Sequence[int], dtype: str) -> Any:
        if not hasattr(self._torch, dtype):
            raise TypeError("this version of torch lacks it")
        return self._torch.empty(shape, dtype=getattr(self._torch, dtype), device=self._device)

    def dtype_of(self, tensor: Any) -> str:
        return str(tensor.dtype).removeprefix("torch.")

    def memory(self, tensor: Any) -> Any:
        packed = tensor.detach().resolve_conj().resolve_neg().contiguous()
        # Torch calls a tensor of one element contiguous whatever its stride, but views only a stride of 1 as bytes.
        flat = packed.as_strided([packed.numel()], [1]).view(self._torch.uint8)
        return _GpuMemory(self._torch.cuda, flat) if flat.is_cuda else flat

    def copy(self, view: Any) -> Any:
        return view.clone(memory_format=self._torch.contiguous_format)


class _GpuMemory:
    """Torch exports a tensor only while its GPU is the current one, and one call may take tensors of several."""

    def __init__(self, cuda: Any, tensor: Any) -> None:
        self._cuda, self._tensor = cuda, tensor

    def __dlpack_device__(self) -> Any:
        return self._tensor.__dlpack_device__()

    def __dlpack__(self, **options: Any) -> Any:
        with self._cuda.device(self._tensor.device):
            return self._tensor.__dlpack__(**options)
