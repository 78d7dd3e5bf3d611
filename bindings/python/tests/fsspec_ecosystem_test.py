"""pandas, pyarrow and datasets through the file system, on MinIO."""

import datasets
import fsspec
import huggingface_hub.constants
import numpy
import pandas
import pyarrow
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet
import pytest

pytestmark = pytest.mark.ecosystem

FRAME = pandas.DataFrame(
    {
        "id": range(5000),
        "value": numpy.random.default_rng(1).integers(0, 1 << 20, 5000) / 8,
        "group": ["a b", "ü", "c+d", "100%"] * 1250,
    }
)


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """datasets would otherwise report each load to its hub."""
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)


@pytest.fixture
def options(minio_settings):
    return {
        "endpoint_url": minio_settings["endpoint"],
        "key": minio_settings["access_key_id"],
        "secret": minio_settings["secret_access_key"],
    }


@pytest.fixture
def fs(options):
    return fsspec.filesystem("objring", **options)


def by_id(frame):
    return frame.astype({"group": FRAME["group"].dtype}).sort_values("id", ignore_index=True)[list(FRAME)]


@pytest.mark.parametrize(
    ("name", "kind", "keywords"),
    [
        ("a.csv", "csv", {"index": False}),
        ("a.csv.gz", "csv", {"index": False}),
        ("a.csv.zip", "csv", {"index": False}),
        ("a.json", "json", {"orient": "records"}),
        ("a.pickle", "pickle", {}),
        ("a.feather", "feather", {}),
        ("a.parquet", "parquet", {}),
        ("folder", "parquet", {"partition_cols": ["group"]}),
    ],
)
def test_pandas_reads_what_it_wrote(options, minio_bucket, name, kind, keywords):
    url = f"objring://{minio_bucket}/{name}"
    getattr(FRAME, f"to_{kind}")(url, storage_options=options, **keywords)
    pandas.testing.assert_frame_equal(by_id(getattr(pandas, f"read_{kind}")(url, storage_options=options)), FRAME)


def test_pandas_appends_to_a_csv(options, minio_bucket):
    url = f"objring://{minio_bucket}/a.csv"
    FRAME[:100].to_csv(url, index=False, storage_options=options)
    FRAME[100:].to_csv(url, index=False, header=False, mode="a", storage_options=options)
    pandas.testing.assert_frame_equal(pandas.read_csv(url, storage_options=options), FRAME)


def test_pyarrow_writes_replaces_and_filters_a_data_set(fs, minio_bucket):
    table, root = pyarrow.Table.from_pandas(FRAME), f"{minio_bucket}/set"
    layout = {"format": "parquet", "partitioning": ["group"], "partitioning_flavor": "hive", "filesystem": fs}
    for name in "old-{i}", "new-{i}":
        pyarrow.dataset.write_dataset(
            table, root, basename_template=name, existing_data_behavior="delete_matching", **layout
        )
    found = pyarrow.dataset.dataset(root, filesystem=fs, partitioning="hive")
    pandas.testing.assert_frame_equal(by_id(found.to_table().to_pandas()), FRAME)
    assert found.count_rows(filter=pyarrow.dataset.field("group") == "ü") == 1250


def test_pyarrow_reads_one_column_without_the_rest(fs, minio_bucket):
    table = pyarrow.table({name: numpy.random.default_rng(2).random(500_000) for name in "abcdefgh"})
    pyarrow.parquet.write_table(table, f"{minio_bucket}/wide", filesystem=fs)
    before = fs.client.stats()["bytes_received"]
    assert pyarrow.parquet.read_table(f"{minio_bucket}/wide", columns=["c"], filesystem=fs) == table.select(["c"])
    assert fs.client.stats()["bytes_received"] - before < fs.size(f"{minio_bucket}/wide") / 4


def test_pyarrows_file_system_calls(fs, minio_bucket):
    arrow = pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(fs))
    with arrow.open_output_stream(f"{minio_bucket}/d/e/a") as stream:
        stream.write(b"hello")
    arrow.move(f"{minio_bucket}/d", f"{minio_bucket}/moved")
    *folders, file = arrow.get_file_info(pyarrow.fs.FileSelector(minio_bucket, recursive=True))
    assert [folder.base_name for folder in folders] == ["moved", "e"]
    assert (file.path, file.size, file.mtime is None) == (f"{minio_bucket}/moved/e/a", 5, False)
    arrow.delete_dir_contents(minio_bucket)
    assert fs.ls(minio_bucket) == []


def test_datasets_saves_and_loads(options, minio_bucket):
    dataset = datasets.Dataset.from_pandas(FRAME)
    dataset.save_to_disk(f"objring://{minio_bucket}/saved", num_shards=3, storage_options=options)
    loaded = datasets.load_from_disk(f"objring://{minio_bucket}/saved", storage_options=options)
    assert loaded.to_dict() == dataset.to_dict()


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize(("kind", "suffix"), [("parquet", "parquet"), ("csv", "csv.gz")])
def test_datasets_loads_files_by_pattern(options, minio_bucket, tmp_path, kind, suffix, streaming):
    for number, part in enumerate([FRAME[:2000], FRAME[2000:]]):
        getattr(part, f"to_{kind}")(f"objring://{minio_bucket}/{number}.{suffix}", index=False, storage_options=options)
    loaded = datasets.load_dataset(
        kind,
        data_files=f"objring://{minio_bucket}/*.{suffix}",
        split="train",
        streaming=streaming,
        storage_options={"objring": options},
        cache_dir=str(tmp_path),
    )
    assert list(loaded) == FRAME.to_dict("records")


class Unprintable:
    def __str__(self):
        raise ZeroDivisionError


def test_a_write_that_fails_half_way_leaves_the_old_object(server):
    fs = fsspec.filesystem("objring", **server.settings)
    fs.pipe_file("test/a", b"old")
    frame = pandas.DataFrame({"value": [*range(5000), Unprintable()]})
    with pytest.raises(ZeroDivisionError):
        frame.to_csv("objring://test/a", chunksize=100, storage_options=server.settings)
    assert fs.cat_file("test/a") == b"old"

    table = pyarrow.table({"value": range(5000)})
    with pytest.raises(ZeroDivisionError), pyarrow.parquet.ParquetWriter("test/a", table.schema, filesystem=fs) as file:
        file.write_table(table)
        raise ZeroDivisionError
    assert fs.cat_file("test/a") == b"old"
