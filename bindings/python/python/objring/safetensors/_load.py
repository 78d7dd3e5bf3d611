"""Loading. The framework allocates each tensor, and the native loader checks the headers and plans the requests."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from objring import Client, ClosedError, InvalidInputError, InvalidTypeError
from objring._adapters import blocking_client
from objring.safetensors import _frameworks
from objring.safetensors._dtypes import FRAMEWORK_NAMES, PAIRED
from objring.safetensors._indexing import Selection, select, share


def load_file(
    url: str,
    device: Any = "cpu",
    *,
    framework: str = "pt",
    client: Client | None = None,
    split: Mapping[str, int | None] | Callable[[str], int | None] | None = None,
    rank: int | None = None,
    world_size: int | None = None,
) -> dict[str, Any]:
    """Loads every tensor of a model at once, or one rank's part of each. The other arguments are `safe_open`'s.

    Args:
        split: For a tensor's name, the dimension along which the ranks divide it, as `torch.tensor_split` does. A
            tensor that it leaves out, or gives `None`, is loaded whole.
        rank: With `world_size`, whose part to load.

    >>> import numpy, objring.safetensors
    >>> written = objring.safetensors.save_file({"w": numpy.eye(4)}, "s3://test/m/model.safetensors", client=client)
    >>> load_file("s3://test/m", framework="numpy", client=client, split={"w": 1}, rank=0, world_size=2)["w"].shape
    (4, 2)
    """
    if split is None and rank is None and world_size is None:
        return safe_open(url, framework, device, client=client).get_tensors()
    if split is None or rank is None or world_size is None:
        raise InvalidInputError("split, rank and world_size must be given together")
    if not 0 <= rank < world_size:
        raise InvalidInputError(f"there is no rank {rank} in a world of {world_size}")
    model = safe_open(url, framework, device, client=client)
    indices: dict[str, Any] = dict.fromkeys(model.offset_keys(), ...)
    dimensions = split if isinstance(split, Mapping) else {name: split(name) for name in indices}
    for name, dimension in dimensions.items():
        shape = model.get_slice(name).get_shape()
        if dimension is None:
            continue
        if not -len(shape) <= dimension < len(shape):
            raise InvalidInputError(f"the tensor {name!r} of the shape {shape} has no dimension {dimension}")
        indices[name] = (*[slice(None)] * (dimension % len(shape)), share(shape[dimension], rank, world_size))
    return model.get_slices(indices)


class safe_open:
    """A model whose headers have been read and checked. Each tensor that it gives is new, and owns its memory.

    It keeps to the version of each file that it opened: if one is replaced, loading raises `ObjectChangedError`. It can
    be used by several threads, and in a forked child.
    """

    def __init__(self, url: str, framework: str = "pt", device: Any = "cpu", *, client: Client | None = None) -> None:
        """Reads the headers. One that breaks the format's rules is an `InvalidModelError`.

        Args:
            url: A file, the `.json` index of a sharded model, or a folder that holds `model.safetensors` or
                `model.safetensors.index.json`.
            framework: `pt` or `numpy`.
            device: For torch, `cpu`, `cuda`, `cuda:N`, a GPU's number or a `torch.device`.
            client: By default, a new one with the settings of the AWS CLI.
        """
        self._model: _Model | None = _Model(url, _frameworks.named(framework, device), blocking_client(client))

    def keys(self) -> list[str]:
        """The names of the tensors, sorted."""
        return sorted(self._open().tensors)

    def offset_keys(self) -> list[str]:
        """The names of the tensors, in the order in which they are stored."""
        return list(self._open().tensors)

    def metadata(self) -> dict[str, str] | None:
        """The header's `__metadata__`, unless it has none. Of a sharded model, that of its first file."""
        return self._open().native.metadata or None

    def get_tensor(self, name: str) -> Any:
        """Loads one tensor. A name that the model lacks is a `KeyError`."""
        return self.get_tensors([name])[name]

    def get_tensors(self, names: Iterable[str] | None = None) -> dict[str, Any]:
        """Loads these tensors, or all, at once. That is much faster than one by one."""
        if isinstance(names, str):
            names = [names]
        return self.get_slices(dict.fromkeys(self.offset_keys() if names is None else names, ...))

    def get_slice(self, name: str) -> "TensorSlice":
        """A tensor that is not loaded until it is indexed."""
        return TensorSlice(self._open(), name)

    def get_slices(self, indices: Mapping[str, Any]) -> dict[str, Any]:
        """Loads `get_slice(name)[index]` for each name and index, at once. `numpy.s_[:, :8]` spells an index."""
        return self._open().load(indices)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._model = None

    def _open(self) -> "_Model":
        if self._model is None:
            raise ClosedError("the model is closed")
        return self._model


class TensorSlice:
    """What `get_slice` gives. Any index that the framework takes loads that part of the tensor.

    The first dimension that integers or slices narrow decides what is fetched. A list or a mask fetches everything.
    """

    def __init__(self, model: "_Model", name: str) -> None:
        self._model, self._name = model, name
        self._dtype, self._shape = model.describe(name)

    def get_shape(self) -> list[int]:
        """The shape of the whole tensor, as the header has it."""
        return list(self._shape)

    def get_dtype(self) -> str:
        """The type of the elements, as the header spells it, such as `BF16`."""
        return self._dtype

    def __getitem__(self, index: Any) -> Any:
        return self._model.load({self._name: index})[self._name]


class _Model:
    def __init__(self, url: str, framework: _frameworks.Framework, client: Client) -> None:
        self._url, self._framework, self._client = url, framework, client
        self.native = client._open_model(url)
        self.tensors = {name: (dtype, shape) for name, dtype, shape in self.native.tensors}

    def describe(self, name: str) -> tuple[str, list[int]]:
        if name not in self.tensors:
            raise KeyError(f"{self._url} has no tensor {name!r}")
        return self.tensors[name]

    def load(self, indices: Mapping[str, Any]) -> dict[str, Any]:
        selections = {name: select(self.describe(name)[1], index) for name, index in indices.items()}
        tensors = {name: self._allocate(name, selection) for name, selection in selections.items()}
        wanted = [(name, selection) for name, selection in selections.items() if 0 not in selection.shape]
        placements = [(name, self._framework.memory(tensors[name]), selection.cut) for name, selection in wanted]
        self._client._load_tensors(self.native, placements)
        del placements
        for name, selection in selections.items():
            if selection.rest is not None:
                # A view would keep all that was fetched alive.
                tensors[name] = self._framework.copy(tensors[name][selection.rest])
        return tensors

    def _allocate(self, name: str, selection: Selection) -> Any:
        dtype, shape = self.tensors[name][0], selection.shape
        if dtype == PAIRED:
            if selection.rest is not None or not shape or shape[-1] % 2:
                raise InvalidInputError(
                    f"{name!r} holds pairs of {dtype}: it takes one range, which must keep them whole"
                )
            shape = [*shape[:-1], shape[-1] // 2]
        if dtype not in FRAMEWORK_NAMES:
            raise InvalidTypeError(f"{name!r} has the dtype {dtype}, which neither torch nor numpy can hold")
        try:
            return self._framework.empty(shape, FRAMEWORK_NAMES[dtype])
        except TypeError as error:
            raise InvalidTypeError(f"{name!r} has the dtype {dtype}, and {error}") from None
