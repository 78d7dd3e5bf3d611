"""Distributed checkpoints, in the format of torch's `FileSystemWriter`.

Each rank writes its items, one after another, to a `.distcp` object. The pickle `.metadata` says where each lies.
"""

import contextlib
import io
import os
import pickle
import re
import uuid
import warnings
from collections.abc import Iterator
from typing import Any

import torch
from torch.distributed.checkpoint import LoadPlan, LoadPlanner, SavePlan, SavePlanner, StorageReader, StorageWriter
from torch.distributed.checkpoint.filesystem import _StorageInfo
from torch.distributed.checkpoint.metadata import Metadata, StorageMeta
from torch.distributed.checkpoint.planner import LoadItemType, WriteItemType
from torch.distributed.checkpoint.storage import WriteResult

from objring import (
    AlreadyExistsError,
    Client,
    Data,
    Error,
    InvalidModelError,
    InvalidTypeError,
    NotFoundError,
    NotSupportedError,
    PermissionDeniedError,
    Writer,
)
from objring._adapters import blocking_client

_FORMAT_VERSION = "1.0.0"
_DATA_FILE = re.compile(rb"__\d+_[0-9a-f]+\.distcp")
# An item up to this size is fetched beside others. A larger one has parts enough, and may pass the memory limit.
_BATCHED_MAX_BYTES = 16 << 20
_BATCH_WINDOW = 32


class _Folder:
    def __init__(self, url: str, client: Client | None) -> None:
        self._url = _as_folder(url)
        self._client = blocking_client(client)

    @property
    def checkpoint_id(self) -> str:
        """The URL of the checkpoint's folder."""
        return self._url

    def reset(self, checkpoint_id: Any = None) -> None:
        """Moves on to the folder that `save` or `load` was given as its `checkpoint_id`."""
        if checkpoint_id:
            self._url = _as_folder(checkpoint_id)

    @classmethod
    def validate_checkpoint_id(cls, checkpoint_id: str | os.PathLike[str]) -> bool:
        """Whether it is an S3 URL."""
        return str(checkpoint_id).lower().startswith("s3://")

    def prepare_global_plan(self, plans: list[Any]) -> list[Any]:
        """Leaves the plans as they are."""
        return plans

    def _metadata_url(self, rank: int | None) -> str:
        """Ranks that save without collectives each have their own."""
        return f"{self._url}/.metadata" if rank is None else f"{self._url}/__{rank}.metadata"


class CheckpointWriter(_Folder, StorageWriter):
    """The `storage_writer` for `torch.distributed.checkpoint.save` and `async_save`.

    Every save writes objects of new names, and `.metadata` last. So a checkpoint that is in the folder stays whole
    until the new one is, and only then are its objects deleted.
    """

    def __init__(self, url: str, *, client: Client | None = None, overwrite: bool = True) -> None:
        """Makes no request.

        Args:
            url: The checkpoint's folder.
            client: By default, a new one with the settings of the AWS CLI.
            overwrite: Whether to replace a checkpoint that is there. Otherwise the save fails.
        """
        super().__init__(url, client)
        self._overwrite = overwrite
        self._rank = 0
        self._is_coordinator = True
        self._metadata_rank: int | None = None

    def set_up_storage_writer(self, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        """Learns this process's part in the save."""
        self._is_coordinator, self._rank = is_coordinator, kwargs.get("rank") or 0
        self._metadata_rank = None if kwargs.get("use_collectives", True) else self._rank

    def prepare_local_plan(self, plan: SavePlan) -> SavePlan:
        """Refuses to write where a checkpoint is in the way."""
        if self._metadata_rank is not None:
            self._require_absent(self._metadata_url(None), "and would be loaded in place of what each rank saves")
        if not self._overwrite and (self._is_coordinator or self._metadata_rank is not None):
            self._require_absent(self._metadata_url(self._metadata_rank), "and overwrite is False")
        return plan

    def write_data(self, plan: SavePlan, planner: SavePlanner) -> torch.futures.Future:
        """Writes this rank's items as one object."""
        if not plan.items:
            return _done([])
        name, results = f"__{self._rank}_{uuid.uuid4().hex}.distcp", []
        with self._client.open(f"{self._url}/{name}", "wb") as file:
            for item in plan.items:
                offset, data = file.tell(), planner.resolve_data(item)
                if item.type == WriteItemType.BYTE_IO:
                    file.write(data.getbuffer())
                else:
                    _save_tensor(data, file)
                size = file.tell() - offset
                results.append(WriteResult(item.index, size, _StorageInfo(name, offset, size)))
        return _done(results)

    def finish(self, metadata: Metadata, results: list[list[WriteResult]]) -> None:
        """Publishes the checkpoint, and deletes the one that it replaces."""
        metadata.version = _FORMAT_VERSION
        metadata.storage_data = {result.index: result.storage_data for of_rank in results for result in of_rank}
        metadata.storage_meta = StorageMeta(checkpoint_id=self._url, save_id=str(uuid.uuid4()))
        url = self._metadata_url(self._metadata_rank)
        replaced = self._data_urls(url) if self._overwrite else set()
        self._client.put(url, pickle.dumps(metadata), if_none_match=None if self._overwrite else "*")
        try:
            self._client.delete_many(replaced)
        except Error as error:
            warnings.warn(f"{self._url} is saved, but what it replaced was not deleted: {error}", stacklevel=2)

    def _require_absent(self, url: str, reason: str) -> None:
        # Whoever may not list a bucket is denied the keys that it lacks.
        with contextlib.suppress(NotFoundError, PermissionDeniedError):
            self._client.head(url)
            raise AlreadyExistsError(f"the checkpoint {url} exists already, {reason}")

    def _data_urls(self, metadata_url: str) -> set[str]:
        """The objects that this metadata names. A listing would also give those of a save that is under way."""
        try:
            pickled = self._client.get_bytes(metadata_url)
        except (NotFoundError, PermissionDeniedError):
            return set()
        # Unpickling could run code, and whoever saves has not chosen to trust the old checkpoint.
        return {f"{self._url}/{name.decode()}" for name in _DATA_FILE.findall(pickled)}


class CheckpointReader(_Folder, StorageReader):
    """The `storage_reader` for `torch.distributed.checkpoint.load`. It fetches only the items that this rank needs.

    The metadata is a pickle, so load only checkpoints that you trust.
    """

    def __init__(self, url: str, *, client: Client | None = None) -> None:
        """Makes no request. The arguments are `CheckpointWriter`'s."""
        super().__init__(url, client)
        self._places: dict[Any, _StorageInfo] = {}

    def read_metadata(self, *args: Any, **kwargs: Any) -> Metadata:
        """What the checkpoint holds, and where."""
        metadata = pickle.loads(self._client.get_bytes(self._metadata_url(kwargs.get("rank"))))
        metadata.storage_meta = getattr(metadata, "storage_meta", None) or StorageMeta()
        metadata.storage_meta.load_id = str(uuid.uuid4())
        return metadata

    def set_up_storage_reader(self, metadata: Metadata, is_coordinator: bool, *args: Any, **kwargs: Any) -> None:
        """Learns where each item lies."""
        self._places = metadata.storage_data

    def prepare_local_plan(self, plan: LoadPlan) -> LoadPlan:
        """Refuses items that torch's experimental extensions have compressed."""
        for item in plan.items:
            if extensions := getattr(self._places[item.storage_index], "transform_descriptors", None):
                raise NotSupportedError(f"{item.storage_index.fqn!r} was saved with the extensions {extensions}")
        return plan

    def read_data(self, plan: LoadPlan, planner: LoadPlanner) -> torch.futures.Future:
        """Fetches this rank's items, and copies them into its state."""
        for item, data in self._fetch(plan.items):
            if len(data) != self._places[item.storage_index].length:
                raise InvalidModelError(f"{self._range(item)[0]} ends within {item.storage_index.fqn!r}")
            if item.type == LoadItemType.BYTE_IO:
                planner.load_bytes(item, io.BytesIO(data))
                continue
            stored = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
            for dimension, (offset, length) in enumerate(zip(item.storage_offsets, item.lengths, strict=True)):
                stored = stored.narrow(dimension, offset, length)
            target = planner.resolve_tensor(item).detach()
            # Copying would broadcast.
            if target.shape != stored.shape:
                raise InvalidModelError(f"{item.storage_index.fqn!r} is stored as {stored.shape}, not {target.shape}")
            planner.commit_tensor(item, target.copy_(stored))
        return _done(None)

    def _fetch(self, items: list[Any]) -> Iterator[tuple[Any, Data | bytes]]:
        batched, large = list[Any](), list[Any]()
        for item in items:
            (batched if self._places[item.storage_index].length <= _BATCHED_MAX_BYTES else large).append(item)
        yield from zip(batched, self._client.get_many(map(self._range, batched), window=_BATCH_WINDOW), strict=True)
        for item in large:
            yield item, self._client.get_bytes(*self._range(item))

    def _range(self, item: Any) -> tuple[str, int, int]:
        place = self._places[item.storage_index]
        return f"{self._url}/{place.relative_path}", place.offset, place.offset + place.length


def _as_folder(url: object) -> str:
    if not isinstance(url, str):
        raise InvalidTypeError(f"a checkpoint's URL is text such as 's3://bucket/folder', not a {type(url).__name__}")
    return url.rstrip("/")


def _save_tensor(tensor: torch.Tensor, file: Writer) -> None:
    tensor = tensor.detach().cpu()
    # `torch.save` writes all the storage under a view.
    if tensor.untyped_storage().nbytes() != tensor.nbytes:
        tensor = tensor.clone()
    try:
        torch.save(tensor, file)
    except RuntimeError as error:
        # After a failed write, torch fails to end its archive, and reports only that.
        if isinstance(error.__context__, Error | KeyboardInterrupt):
            raise error.__context__ from None
        raise


def _done(result: object) -> torch.futures.Future:
    future = torch.futures.Future()
    future.set_result(result)
    return future
