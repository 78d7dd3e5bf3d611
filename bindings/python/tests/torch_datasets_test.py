"""The datasets, alone and in a DataLoader's workers."""

import os
import pickle
import re
import threading
from pathlib import Path

import pytest
import torch
from torch.utils.data import DataLoader, Subset

import objring
from objring.torch import IterableDataset, MapDataset

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")]

COUNT = 23
FOLDER = "s3://test/train"
URLS = [f"{FOLDER}/{at:02}" for at in range(COUNT)]
START_METHODS = ["fork", "spawn", "forkserver"]


def content(at):
    return bytes([at]) * (1000 + at)


def number(data):
    at = int(data.key.rpartition("/")[2])
    assert memoryview(data) == content(at)
    return at


def number_and_rings(data):
    names = [(task / "comm").read_text() for task in Path("/proc/self/task").iterdir()]
    return number(data), os.getpid(), len(re.findall(r"^objring-\d+$", "".join(names), re.M))


@pytest.fixture(autouse=True)
def objects(client):
    client.put_many({url: content(at) for at, url in enumerate(URLS)})
    client.put_many({f"{FOLDER}/": b"", f"{FOLDER}-old/00": b"not a sample"})


@pytest.mark.parametrize("url", [FOLDER, f"{FOLDER}/"])
def test_a_folder_gives_its_objects_in_order(client, url):
    dataset = MapDataset.from_prefix(url, client=client)
    assert (len(dataset), dataset.urls) == (COUNT, URLS)
    assert [dataset[0], dataset[-1], dataset[torch.tensor(3)]] == [content(0), content(COUNT - 1), content(3)]
    assert type(dataset[0]) is bytes
    for index in (COUNT, -COUNT - 1):
        with pytest.raises(IndexError):
            dataset[index]


def test_other_ways_to_name_the_objects(client):
    assert MapDataset.from_prefix(f"{FOLDER}/1", client=client).urls == URLS[10:20]
    assert MapDataset.from_objects(client.list(f"{FOLDER}/2"), client=client).urls == URLS[20:]
    assert MapDataset.from_objects(URLS[4], client=client).urls == [URLS[4]]
    odd = ["s3://test/odd/größe %20+?#.bin", "s3://test/odd/🙂/empty"]
    client.put_many(zip(odd, [b"1", b""], strict=True))
    assert MapDataset.from_prefix("s3://test/odd", client=client).__getitems__([1, 0]) == [b"", b"1"]
    with pytest.raises(FileNotFoundError, match="no objects under s3://test/trian"):
        MapDataset.from_prefix("s3://test/trian", client=client)
    with pytest.raises(TypeError, match="PosixPath"):
        MapDataset.from_objects([Path("file")], client=client)


def test_the_default_client_has_the_settings_of_the_environment(server, monkeypatch):
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    dataset = MapDataset.from_prefix(FOLDER, transform=number)
    assert server.environment["AWS_SECRET_ACCESS_KEY"].encode() not in pickle.dumps(dataset)
    assert pickle.loads(pickle.dumps(dataset))[5] == 5


def test_a_batch_is_fetched_at_once_and_keeps_its_order(server, client):
    """The first object is held back. The rest are asked for meanwhile, and still come after it."""
    seen, fault = [], server.inject("delay", seconds=1, key="train/07")

    def note(data):
        seen.append(len({request.target for request in server.requests()}))
        return number(data)

    indices = [7, 3, 3, 22, 0, 11]
    dataset = Subset(MapDataset(URLS, client=client, transform=note), indices)
    server.clear_requests()
    assert [batch.tolist() for batch in DataLoader(dataset, batch_size=6)] == [indices]
    assert (fault.hits, seen[0]) == (1, len(set(indices)))


def test_a_subclass_sees_each_sample(client):
    class Labelled(MapDataset):
        def __getitem__(self, index):
            return super().__getitem__(index) + 100

    dataset = Labelled.from_objects(URLS[:3], client=client, transform=number)
    assert next(iter(DataLoader(dataset, batch_size=3))).tolist() == [100, 101, 102]


@pytest.mark.parametrize("method", START_METHODS)
def test_workers_use_a_client_that_is_busy_in_the_parent(server, client, method):
    """Traps 1 to 3: the workers start in the middle of a transfer, and each has one ring."""
    server.inject("stall_body", seconds=2, offset=5, key="train-old/00")
    slow = []
    transfer = threading.Thread(target=lambda: slow.append(client.get_bytes(f"{FOLDER}-old/00")))
    transfer.start()
    dataset = MapDataset.from_prefix(FOLDER, client=client, transform=number_and_rings)
    loader = DataLoader(dataset, batch_size=4, num_workers=2, multiprocessing_context=method, timeout=90)
    numbers, processes, rings = (torch.cat(column).tolist() for column in zip(*loader, strict=True))
    assert numbers == list(range(COUNT))
    assert len(set(processes) - {os.getpid()}) == 2 and set(rings) == {1}
    transfer.join()
    assert slow == [b"not a sample"] and dataset[1][0] == 1


def test_an_error_in_a_worker_keeps_its_class(client):
    dataset = MapDataset([*URLS, f"{FOLDER}/missing"], client=client)
    with pytest.raises(objring.NotFoundError, match="train/missing"):
        list(DataLoader(dataset, batch_size=8, num_workers=1, multiprocessing_context="fork", timeout=90))


@pytest.mark.parametrize("world_size", [1, 4, 23, 50])
@pytest.mark.parametrize("shuffle", [False, True])
def test_ranks_get_equal_counts(client, world_size, shuffle):
    for drop_last, each in [(False, -(-COUNT // world_size)), (True, COUNT // world_size)]:
        options = {"client": client, "transform": number, "shuffle": shuffle, "drop_last": drop_last}
        ranks = [IterableDataset(URLS, rank=rank, world_size=world_size, **options) for rank in range(world_size)]
        samples = [list(dataset) for dataset in ranks]
        assert {len(part) for part in [*samples, *ranks]} == {each}
        assert len(set().union(*samples)) == min(COUNT, each * world_size)


@pytest.mark.parametrize("method", START_METHODS)
def test_persistent_workers_divide_each_epoch(client, method):
    dataset = IterableDataset.from_prefix(FOLDER, client=client, transform=number, shuffle=True, seed=5)
    workers = {"num_workers": 2, "multiprocessing_context": method, "persistent_workers": True, "timeout": 90}
    loader, orders = DataLoader(dataset, batch_size=None, **workers), []
    for epoch in (0, 1):
        dataset.set_epoch(epoch)
        orders.append(list(loader))
        assert orders[-1] == list(dataset) and sorted(orders[-1]) == list(range(COUNT))
    assert orders[0] != orders[1]


def test_a_stream_fetches_only_its_window_ahead(server, client):
    server.clear_requests()
    assert next(iter(IterableDataset(URLS, client=client, window=2))) == content(0)
    assert len(server.requests()) <= 4


@pytest.mark.parametrize("options", [{"rank": 0}, {"rank": 2, "world_size": 2}, {"window": 0}])
def test_a_wrong_option_is_named(client, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        IterableDataset.from_objects(URLS, client=client, **options)
