"""Distributed checkpoints, beside torch's own reader and writer."""

import os
import pickle

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from torch.utils.data import DataLoader

import objring
from objring.torch import CheckpointReader, CheckpointWriter, IterableDataset

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:torch.distributed is")]

URL = "s3://test/run/latest"


def state(seed, large=100):
    torch.manual_seed(seed)
    model = torch.nn.Sequential(torch.nn.Linear(7, 9), torch.nn.BatchNorm1d(9), torch.nn.Linear(9, 3).bfloat16())
    tensors = {"large": torch.randn(large), "view": torch.randn(300, 400)[5:9, ::3].T, "empty": torch.zeros(0, 2)}
    return {"model": model.state_dict(), "step": seed, "rates": {"first": seed / 8}, **tensors}


def assert_same(loaded, expected):
    torch.testing.assert_close(loaded, expected, rtol=0, atol=0)


def assert_loads(reader, seed, **sizes):
    target = state(99, **sizes)
    dcp.load(target, storage_reader=reader)
    assert_same(target, state(seed, **sizes))


def keys(client):
    return sorted(entry.key.removeprefix("run/latest/") for entry in client.list(URL))


def test_torch_loads_what_objring_saved(minio, minio_bucket, tmp_path):
    url = f"s3://{minio_bucket}/step-1"
    dcp.save(state(1, large=5 << 20), storage_writer=CheckpointWriter(url + "/", client=minio))
    minio.sync(url, tmp_path)
    assert_loads(dcp.FileSystemReader(tmp_path), 1, large=5 << 20)
    assert_loads(CheckpointReader(url, client=minio), 1, large=5 << 20)


@pytest.mark.parametrize("single_file_per_rank", [True, False])
def test_objring_loads_what_torch_saved(minio, minio_bucket, tmp_path, single_file_per_rank):
    dcp.save(state(1, large=5 << 20), storage_writer=dcp.FileSystemWriter(tmp_path, single_file_per_rank))
    minio.sync(tmp_path, f"s3://{minio_bucket}/step-1")
    assert_loads(CheckpointReader(f"s3://{minio_bucket}/step-1/", client=minio), 1, large=5 << 20)


def test_async_save_and_checkpoint_ids(client):
    writer, saved = CheckpointWriter("s3://test/unused", client=client), state(1)
    future = dcp.async_save(saved, checkpoint_id=URL, storage_writer=writer)
    saved["large"].zero_()
    future.result()
    target = state(2)
    dcp.load(target, checkpoint_id=URL, storage_reader=CheckpointReader("s3://test/unused", client=client))
    assert_same(target, state(1))
    assert writer.validate_checkpoint_id(URL) and not writer.validate_checkpoint_id("/local/folder")


def test_only_what_is_needed_is_written_and_fetched(server, client):
    dcp.save(state(1), storage_writer=CheckpointWriter(URL, client=client))
    assert sum(entry.size for entry in client.list(URL)) < 100_000, "the storage under the view was written"
    server.clear_requests()
    target = {"large": torch.zeros(100)}
    dcp.load(target, storage_reader=CheckpointReader(URL, client=client))
    assert torch.equal(target["large"], state(1)["large"]) and len(server.requests()) == 2


def test_a_save_replaces_the_last_and_nothing_else(client, tmp_path):
    dcp.save(state(1), storage_writer=dcp.FileSystemWriter(tmp_path))
    client.sync(tmp_path, URL)
    others = ["__7_abc.distcp", "notes"]
    client.put_many({f"{URL}/{name}": b"kept" for name in others})
    writer = CheckpointWriter(URL, client=client)
    for seed in (2, 3):
        dcp.save(state(seed), storage_writer=writer)
        assert_loads(CheckpointReader(URL, client=client), seed)
        assert len(keys(client)) == 4 and keys(client)[2:] == others


@pytest.mark.parametrize("where", [{"parameter": "partNumber=1"}, {"key": "run/latest/.metadata"}])
def test_a_failed_save_leaves_the_last_whole(server, client, where):
    dcp.save(state(1), storage_writer=CheckpointWriter(URL, client=client))
    server.inject("error", status=403, code="AccessDenied", method="PUT", times=None, **where)
    with pytest.raises(dcp.CheckpointException, match="AccessDenied"):
        dcp.save(state(2, large=40 << 20), storage_writer=CheckpointWriter(URL, client=client))
    assert_loads(CheckpointReader(URL, client=client), 1)
    client.close()
    assert server.open_uploads == 0


def test_a_save_that_may_not_delete_warns(server, client):
    dcp.save(state(1), storage_writer=CheckpointWriter(URL, client=client))
    for method in ("POST", "DELETE"):
        server.inject("error", status=403, code="AccessDenied", method=method, times=None)
    with pytest.warns(UserWarning, match="not deleted"):
        dcp.save(state(2), storage_writer=CheckpointWriter(URL, client=client))
    assert_loads(CheckpointReader(URL, client=client), 2)


def test_a_checkpoint_in_the_way_is_kept(client):
    dcp.save(state(1), storage_writer=CheckpointWriter(URL, client=client, overwrite=False))
    before = keys(client)
    with pytest.raises(dcp.CheckpointException, match="overwrite is False"):
        dcp.save(state(2), storage_writer=CheckpointWriter(URL, client=client, overwrite=False))
    with pytest.raises(objring.AlreadyExistsError, match="would be loaded in place"):
        dcp.save(state(2), storage_writer=CheckpointWriter(URL, client=client), use_collectives=False)
    assert keys(client) == before


def test_a_missing_or_short_checkpoint_is_an_error(client):
    with pytest.raises(dcp.CheckpointException, match=r"latest/\.metadata"):
        assert_loads(CheckpointReader(URL, client=client), 1)
    dcp.save(state(1), storage_writer=CheckpointWriter(URL, client=client))
    data_url = f"{URL}/{keys(client)[1]}"
    client.put(data_url, client.get_bytes(data_url, end=10_000))
    with pytest.raises(dcp.CheckpointException, match="distcp ends within"):
        assert_loads(CheckpointReader(URL, client=client), 1)


def test_a_compressed_checkpoint_is_refused(client):
    dcp.save(state(1), storage_writer=CheckpointWriter(URL, client=client))
    metadata = CheckpointReader(URL, client=client).read_metadata()
    for place in metadata.storage_data.values():
        place.transform_descriptors = ["stream.zstd/1"]
    client.put(f"{URL}/.metadata", pickle.dumps(metadata))
    with pytest.raises(dcp.CheckpointException, match=r"saved with the extensions .*zstd"):
        assert_loads(CheckpointReader(URL, client=client), 1)


def run_rank(rank, client, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    # It is made before there is a group, and its spawned worker has none.
    dataset = IterableDataset.from_prefix("s3://test/samples", client=client)
    dist.init_process_group("gloo", init_method=f"file://{folder}/rendezvous", rank=rank, world_size=2)
    for workers in ({}, {"num_workers": 1, "multiprocessing_context": "spawn"}):
        assert b"".join(DataLoader(dataset, batch_size=None, **workers)) == [b"024", b"130"][rank]

    mesh, whole = init_device_mesh("cpu", (2,)), torch.arange(35.0).reshape(5, 7)

    def assert_loads_by_columns(reader):
        target = {"w": distribute_tensor(torch.zeros(5, 7), mesh, [Shard(1)]), "step": 0}
        dcp.load(target, storage_reader=reader)
        assert torch.equal(target["w"].full_tensor(), whole) and target["step"] == 4

    by_rows = {"w": distribute_tensor(whole, mesh, [Shard(0)]), "step": 4}
    for _ in range(2):
        dcp.save(by_rows, storage_writer=CheckpointWriter(URL, client=client))
    assert_loads_by_columns(CheckpointReader(URL, client=client))

    dcp.save(by_rows, storage_writer=dcp.FileSystemWriter(folder / "torch"))
    if rank == 0:
        client.sync(folder / "torch", "s3://test/torch")
        client.sync(URL, folder / "objring")
    dist.barrier()
    assert_loads_by_columns(CheckpointReader("s3://test/torch", client=client))
    assert_loads_by_columns(dcp.FileSystemReader(folder / "objring"))

    dcp.save(state(rank), storage_writer=CheckpointWriter("s3://test/apart", client=client), use_collectives=False)
    assert_loads(CheckpointReader("s3://test/apart", client=client), rank)
    dist.destroy_process_group()


def test_two_ranks_divide_the_samples_and_reshard_a_checkpoint(client, tmp_path):
    client.put_many({f"s3://test/samples/{at}": f"{at}" for at in range(5)})
    torch.multiprocessing.spawn(run_rank, (client, tmp_path), nprocs=2)
    assert [key[:4] for key in keys(client)] == [".met", "__0_", "__1_"]
    alone = {"w": torch.zeros(5, 7)}
    dcp.load(alone, storage_reader=CheckpointReader(URL, client=client))
    assert torch.equal(alone["w"], torch.arange(35.0).reshape(5, 7))
