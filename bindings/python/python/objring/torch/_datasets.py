"""Datasets with one sample for each object."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self, TypeAlias

import torch
import torch.distributed
import torch.utils.data

from objring import Client, Data, InvalidInputError, ListEntry
from objring._adapters import blocking_client
from objring.torch._urls import UrlList, list_urls

Transform: TypeAlias = Callable[[Data], Any]


class _Objects:
    def __init__(self, objects: Iterable[str | ListEntry], client: Client | None, transform: Transform | None) -> None:
        self._urls = UrlList(objects)
        self._client = blocking_client(client)
        self._transform: Transform = bytes if transform is None else transform

    @classmethod
    def from_prefix(
        cls, url: str, *, client: Client | None = None, transform: Transform | None = None, **options: Any
    ) -> Self:
        """Lists the objects now, at any depth, sorted by key. That there are none is a `NotFoundError`.

        `s3://bucket/train` is the folder `train/` if there is one, and otherwise the keys that start with `train`. The
        other arguments are the constructor's.
        """
        client = blocking_client(client)
        return cls.from_objects(list_urls(client, url), client=client, transform=transform, **options)

    @classmethod
    def from_objects(
        cls,
        objects: Iterable[str | ListEntry],
        *,
        client: Client | None = None,
        transform: Transform | None = None,
        **options: Any,
    ) -> Self:
        """The same as the constructor."""
        return cls(objects, client=client, transform=transform, **options)

    @property
    def urls(self) -> list[str]:
        """A new list of the URL of every object, in order."""
        return list(self._urls)


class MapDataset(_Objects, torch.utils.data.Dataset):
    """Objects by their index. A `DataLoader` with a `batch_size` fetches all of a batch at once."""

    def __init__(
        self, objects: Iterable[str | ListEntry], *, client: Client | None = None, transform: Transform | None = None
    ) -> None:
        """Makes no request.

        Args:
            objects: URLs, or entries of `Client.list`.
            client: By default, a new one with the settings of the AWS CLI.
            transform: Makes a sample of an object's `Data`, which is a read-only buffer with a `key` and a `url`. By
                default, a sample is a copy as `bytes`. Workers that are not forked need one that pickles.
        """
        super().__init__(objects, client, transform)

    def __len__(self) -> int:
        return len(self._urls)

    def __getitem__(self, index: int) -> Any:
        return self._transform(self._client.get(self._urls[index]))

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        """The samples of a batch, in the order of `indices`."""
        if type(self).__getitem__ is not MapDataset.__getitem__ and type(self).__getitems__ is MapDataset.__getitems__:
            # The loader prefers this method, and would pass over what a subclass does for each sample.
            return [self[index] for index in indices]
        urls, transform = self._urls, self._transform
        return [transform(data) for data in self._client.get_many([urls[index] for index in indices])]


class IterableDataset(_Objects, torch.utils.data.IterableDataset):
    """A stream of objects, divided among the ranks and then among each rank's workers.

    Every rank gets the same count, so that none waits in a collective for a rank that has run out.
    """

    def __init__(
        self,
        objects: Iterable[str | ListEntry],
        *,
        client: Client | None = None,
        transform: Transform | None = None,
        shuffle: bool = False,
        seed: int = 0,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        window: int = 64,
    ) -> None:
        """Makes no request. The first three arguments are `MapDataset`'s.

        Args:
            shuffle: Takes the objects in an order that follows from `seed` and `set_epoch`, which all ranks must share.
            drop_last: Where the ranks do not divide the objects, leaves the last out. Otherwise the first are repeated.
            rank: With `world_size`, whose part this is. By default, as in the default process group, if there is one.
            window: How many objects each worker fetches ahead.
        """
        if (rank is None) != (world_size is None):
            raise InvalidInputError("rank and world_size must be given together")
        if rank is not None and world_size is not None and not 0 <= rank < world_size:
            raise InvalidInputError(f"there is no rank {rank} in a world of {world_size}")
        if window < 1:
            raise InvalidInputError(f"the window is at least 1, not {window}")
        super().__init__(objects, client, transform)
        self._shuffle, self._seed, self._drop_last, self._window = shuffle, seed, drop_last, window
        self._given_place = None if rank is None or world_size is None else (rank, world_size)
        self._place_when_pickled = (0, 1)
        # Persistent workers have their own copy of the dataset, and must see a new epoch all the same.
        self._epoch = torch.zeros((), dtype=torch.int64, device="cpu").share_memory_()

    def set_epoch(self, epoch: int) -> None:
        """Chooses the order of the next pass. Call it before each, on every rank."""
        self._epoch.fill_(epoch)

    def __len__(self) -> int:
        """The count of this rank's samples."""
        each, extra = divmod(len(self._urls), self._place()[1])
        return each + (extra > 0 and not self._drop_last)

    def __iter__(self) -> Iterator[Any]:
        rank, world_size = self._place()
        turns = range(rank, len(self) * world_size, world_size)
        if worker := torch.utils.data.get_worker_info():
            turns = turns[worker.id :: worker.num_workers]
        order = self._order()
        urls = (self._urls[order[turn % len(order)]] for turn in turns)
        # `map` would take a transform's StopIteration for the end of the data.
        return (self._transform(data) for data in self._client.get_many(urls, window=self._window))

    def __getstate__(self) -> dict[str, Any]:
        # A spawned worker has no process group to ask.
        return self.__dict__ | {"_place_when_pickled": self._place()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._epoch.share_memory_()

    def _place(self) -> tuple[int, int]:
        if self._given_place is None and torch.distributed.is_available() and torch.distributed.is_initialized():
            return torch.distributed.get_rank(), torch.distributed.get_world_size()
        return self._given_place or self._place_when_pickled

    def _order(self) -> Any:
        if not self._shuffle:
            return range(len(self._urls))
        generator = torch.Generator().manual_seed(self._seed + int(self._epoch))
        return torch.randperm(len(self._urls), generator=generator, device="cpu")
