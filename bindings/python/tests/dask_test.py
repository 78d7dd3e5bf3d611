"""Dask distributed, with two worker processes, on MinIO."""

import os

import dask.array
import dask.dataframe
import numpy
import pandas
import pytest
import zarr
from distributed import Client, LocalCluster

from objring.zarr import ObjringStore

pytestmark = pytest.mark.ecosystem

ROWS = 40_000
FRAME = pandas.DataFrame(
    {
        "id": range(ROWS),
        "value": numpy.random.default_rng(1).integers(0, 1 << 20, ROWS) / 8,
        "group": numpy.random.default_rng(2).choice(["a", "b c", "ü"], ROWS),
    }
)


@pytest.fixture(scope="module")
def cluster():
    layout = {"n_workers": 2, "threads_per_worker": 2, "processes": True}
    with (
        LocalCluster(**layout, host="127.0.0.1", dashboard_address="127.0.0.1:0") as workers,
        Client(workers) as client,
    ):
        assert len(set(client.run(os.getpid).values()) - {os.getpid()}) == 2
        yield client


@pytest.fixture
def options(minio_settings):
    return {
        "endpoint_url": minio_settings["endpoint"],
        "key": minio_settings["access_key_id"],
        "secret": minio_settings["secret_access_key"],
    }


def traffic():
    """What objring's file systems in this process have sent and received."""
    from objring.fsspec import ObjringFileSystem

    stats = [fs.client.stats() for fs in ObjringFileSystem._cache.values()]
    return sum(each["bytes_sent"] for each in stats), sum(each["bytes_received"] for each in stats)


def by_id(frame):
    return frame.compute().astype({"group": FRAME["group"].dtype}).sort_values("id", ignore_index=True)


@pytest.mark.parametrize("layout", [{}, {"partition_on": ["group"]}, {"write_metadata_file": True}], ids=str)
def test_a_parquet_data_set_is_what_s3fs_gets(cluster, options, minio, minio_bucket, layout):
    before = cluster.run(traffic)
    source = dask.dataframe.from_pandas(FRAME, npartitions=8)
    for scheme in "objring", "s3":
        url = f"{scheme}://{minio_bucket}/{scheme}"
        source.to_parquet(url, storage_options=options, name_function="old-{}.parquet".format, **layout)
        source.to_parquet(url, storage_options=options, overwrite=True, **layout)
    ours, theirs = (
        {
            entry.key.removeprefix(scheme): bytes(minio.get(entry.url))
            for entry in minio.list(f"s3://{minio_bucket}/{scheme}")
        }
        for scheme in ("objring", "s3")
    )
    assert len(ours) >= 8 and ours == theirs

    def read(scheme, **selection):
        return dask.dataframe.read_parquet(f"{scheme}://{minio_bucket}/objring", storage_options=options, **selection)

    pandas.testing.assert_frame_equal(by_id(read("objring")), FRAME)
    for selection in {}, {"columns": ["id", "group"], "filters": [("group", "==", "ü"), ("id", ">", 30_000)]}:
        pandas.testing.assert_frame_equal(by_id(read("objring", **selection)), by_id(read("s3", **selection)))
    for worker, (sent, received) in cluster.run(traffic).items():
        assert sent > before[worker][0] and received > before[worker][1]


def test_a_csv_is_read_in_blocks(cluster, options, minio_bucket):
    url = f"objring://{minio_bucket}/a.csv"
    dask.dataframe.from_pandas(FRAME, npartitions=3).to_csv(url, single_file=True, index=False, storage_options=options)
    frame = dask.dataframe.read_csv(url, blocksize="100kB", storage_options=options)
    assert frame.npartitions > 3
    pandas.testing.assert_frame_equal(by_id(frame), FRAME)


@pytest.mark.zarr
@pytest.mark.parametrize("way", ["store", "url"])
def test_an_array_goes_to_zarr_and_back(cluster, options, minio, minio_bucket, way):
    values = numpy.random.default_rng(3).normal(size=(400, 400))
    store = ObjringStore(f"s3://{minio_bucket}/a", minio)
    target, keywords = (store, {}) if way == "store" else (f"objring://{minio_bucket}/a", {"storage_options": options})
    dask.array.from_array(values, chunks=100).to_zarr(target, **keywords)
    numpy.testing.assert_array_equal(zarr.open_array(store), values)
    numpy.testing.assert_array_equal(dask.array.from_zarr(target, **keywords).compute(), values)
