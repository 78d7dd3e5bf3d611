"""objring.safetensors with numpy, beside the safetensors package."""

import json
import multiprocessing
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import safetensors
import safetensors.numpy

import objring
from objring.safetensors import load_file, safe_open, save_file

URL = "s3://test/model/model.safetensors"
DTYPES = ["bool", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8"]


def noise(shape, dtype="f4", seed=0):
    return np.asarray(np.random.default_rng(seed).uniform(0, 2 if dtype == "bool" else 120, shape) // 1).astype(dtype)


def every_kind():
    tensors = {dtype: noise((3, 5), dtype, seed) for seed, dtype in enumerate(DTYPES)}
    return tensors | {"scalar": noise(()), "empty": noise((2, 0, 3)), 'größe "1"/\n': noise(300_000)}


def store(client, tensors, url=URL, metadata=None):
    client.put(url, safetensors.numpy.save(tensors, metadata))
    return tensors


def load(client, url=URL, **options):
    return load_file(url, framework="numpy", client=client, **options)


def assert_same(loaded, expected):
    assert loaded.keys() == expected.keys()
    for name in expected:
        assert isinstance(loaded[name], np.ndarray)
        np.testing.assert_array_equal(loaded[name], expected[name], strict=True, err_msg=name)


def raw_file(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype, shape, start, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}


def bytes_asked_for(server):
    ranges = [request.header("range").removeprefix("bytes=").split("-") for request in server.requests()]
    return sum(int(last) + 1 - int(first) for first, last in ranges)


def test_an_open_model_answers_as_the_package_does(client, tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file(every_kind(), path, {"format": "np", "größe": "1"})
    client.upload(path, URL)
    with safe_open(URL, "np", client=client) as ours, safetensors.safe_open(path, "np") as theirs:
        names = theirs.keys()
        assert (ours.keys(), ours.metadata()) == (names, theirs.metadata())
        assert [n for n in ours.offset_keys() if n != "empty"] == [n for n in theirs.offset_keys() if n != "empty"]
        assert_same({name: ours.get_tensor(name) for name in names}, {name: theirs.get_tensor(name) for name in names})
        assert_same(ours.get_tensors(["f2", "scalar"]), {name: theirs.get_tensor(name) for name in ("f2", "scalar")})
        for name in names:
            mine, other = ours.get_slice(name), theirs.get_slice(name)
            assert (mine.get_shape(), mine.get_dtype()) == (other.get_shape(), other.get_dtype())
        with pytest.raises(KeyError, match="no tensor 'F2'"):
            ours.get_tensor("F2")
    with pytest.raises(objring.ClosedError):
        ours.keys()


def test_a_model_goes_to_minio_and_back(minio, minio_bucket):
    url, tensors = f"s3://{minio_bucket}/model.safetensors", every_kind() | {"parts": noise((5000, 1000))}
    save_file(tensors, url, client=minio)
    assert_same(safetensors.numpy.load(minio.get_bytes(url)), tensors)
    assert_same(load(minio, f"s3://{minio_bucket}"), tensors)
    assert safe_open(url, "np", client=minio).metadata() is None


def test_each_tensor_owns_its_memory(client):
    expected = store(client, {f"{at}": noise(100, seed=at) for at in range(20)})
    model = safe_open(URL, "np", client=client)
    kept, stepped = model.get_tensors(), model.get_slice("3")[::2]
    for tensor in model.get_tensors().values():
        tensor.fill(-1)
    client.close()
    assert_same(kept, expected)
    assert all(tensor.flags.owndata and tensor.flags.writeable for tensor in [*kept.values(), stepped])


def test_any_index_gives_what_numpy_gives(client):
    shapes = [(6, 1, 7, 5), (9,), (), (3, 0, 2)]
    tensors = store(client, {str(shape): np.arange(np.prod(shape), dtype="i4").reshape(shape) for shape in shapes})
    model, chance, refused = safe_open(URL, "np", client=client), random.Random(1), 0

    def term():
        bounds = [chance.choice([None, chance.randint(-9, 9)]) for _ in range(2)]
        ranges = [slice(None), slice(*bounds), slice(*bounds), slice(*bounds, chance.choice([-3, -1, 2, 4]))]
        return chance.choice([*ranges * 3, *range(-3, 3), 8, None, ..., np.int64(1), [0, 2], np.array([0]), True])

    for _ in range(1500):
        name, index = chance.choice(list(tensors)), tuple(term() for _ in range(chance.randint(0, 4)))
        try:
            expected = np.asarray(tensors[name][index])
        except IndexError:
            refused += 1
            with pytest.raises(IndexError):
                model.get_slice(name)[index]
        else:
            loaded = model.get_slice(name)[index[0] if len(index) == 1 else index]
            assert_same({str(index): loaded}, {str(index): expected})
    assert 100 < refused < 1000


def test_a_slice_fetches_only_its_rows(server, client):
    weight = store(client, {"w": noise((1, 1000, 1000))})["w"]
    model = safe_open(URL, "np", client=client)
    server.clear_requests()
    assert_same({"w": model.get_slice("w")[0, 250:500, ::2]}, {"w": weight[0, 250:500, ::2]})
    assert bytes_asked_for(server) == weight.nbytes // 4


@pytest.mark.parametrize("world_size", [1, 3, 8])
def test_each_rank_loads_its_part(client, world_size):
    tensors = store(client, {"rows": noise((7, 4)), "columns": noise((400, 1001)), "bias": noise(5), "step": noise(())})
    split = {"rows": 0, "columns": -1, "step": None}
    for rank in range(world_size):
        parts = {name: np.array_split(tensors[name], world_size, split[name])[rank] for name in ("rows", "columns")}
        for form in (split, split.get):
            assert_same(load(client, split=form, rank=rank, world_size=world_size), tensors | parts)


@pytest.mark.parametrize(
    ("options", "kind", "cause"),
    [
        ({"split": {"w": 0}}, ValueError, "together"),
        ({"rank": 0, "world_size": 2}, ValueError, "together"),
        ({"split": {"w": 0}, "rank": 2, "world_size": 2}, ValueError, "no rank 2"),
        ({"split": {"w": 2}, "rank": 0, "world_size": 2}, ValueError, "'w' .* no dimension 2"),
        ({"split": {"typo": 0}, "rank": 0, "world_size": 2}, KeyError, "typo"),
        ({"device": "cuda"}, ValueError, "only the device 'cpu'"),
        ({"framework": "flax"}, ValueError, "'pt' or 'numpy'"),
    ],
)
def test_a_wrong_argument_is_named(client, options, kind, cause):
    store(client, {"w": noise((2, 2))})
    with pytest.raises(kind, match=cause):
        load_file(URL, **{"framework": "NumPy", "client": client} | options)


@pytest.mark.parametrize("suffix", ["", "/", "/model.safetensors.index.json"])
def test_a_sharded_model_is_found_by_its_index_or_folder(client, suffix):
    first = store(client, {"a": noise(9), "b": noise((4, 4), "i2")}, "s3://test/big/1.safetensors")
    second = store(client, {"c": noise((300, 300), seed=1)}, "s3://test/big/2.safetensors")
    files = {"a": "1.safetensors", "b": "1.safetensors", "c": "2.safetensors"}
    client.put("s3://test/big/model.safetensors.index.json", json.dumps({"weight_map": files}))
    assert_same(load(client, "s3://test/big" + suffix), first | second)
    client.delete("s3://test/big/2.safetensors")
    with pytest.raises(FileNotFoundError, match=r"2\.safetensors"):
        load(client, "s3://test/big" + suffix)


def test_a_replaced_file_is_an_error(client):
    store(client, {"w": noise(100)})
    model = safe_open(URL, "np", client=client)
    store(client, {"w": noise(100, seed=1)})
    with pytest.raises(objring.ObjectChangedError):
        model.get_tensor("w")


def test_a_load_outlasts_broken_connections(server, client):
    tensors = store(client, {"large": noise(500_000), "small": noise(9)})
    model = safe_open(URL, "np", client=client)
    fault = server.inject("cut_body", offset=20, method="GET", times=2)
    assert_same(model.get_tensors(), tensors)
    assert fault.hits == 2


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_an_open_model_serves_threads_and_a_forked_child(client):
    tensors = store(client, {f"{at}": noise(1000, seed=at) for at in range(16)})
    model = safe_open(URL, "np", client=client)
    with ThreadPoolExecutor(4) as pool:
        assert_same(dict(zip(tensors, pool.map(model.get_tensor, tensors), strict=True)), tensors)

    def in_child():
        assert_same(model.get_tensors(), tensors)
        store(client, {name: tensor + 1 for name, tensor in tensors.items()})
        with pytest.raises(objring.ObjectChangedError):
            model.get_tensors()

    child = multiprocessing.get_context("fork").Process(target=in_child, daemon=True)
    child.start()
    child.join()
    assert child.exitcode == 0


BAD_FILES = {
    "three bytes": (b"abc", "only 3 bytes"),
    "a page of text": (b"<html>not a model</html>", "passes its end"),
    "broken JSON": (raw_file(b'{"w": '), "malformed"),
    "cut short": (raw_file({"w": entry("F32", [4], 0, 16)}, bytes(15)), "pass the end"),
    "wrong size": (raw_file({"w": entry("F32", [3], 0, 16)}, bytes(16)), "takes 12 bytes"),
    "overlap": (raw_file({"a": entry("U8", [4], 0, 4), "b": entry("U8", [4], 2, 6)}, bytes(6)), "overlaps"),
    "unknown dtype": (raw_file({"w": entry("F33", [1], 0, 4)}, bytes(4)), "F33"),
    "huge shape": (raw_file({"w": entry("F32", [2**62, 2**62], 0, 4)}, bytes(4)), "overflows"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_a_bad_header_is_an_error(client, name):
    content, cause = BAD_FILES[name]
    client.put(URL, content)
    with pytest.raises(objring.InvalidModelError, match=cause):
        safe_open(URL, "np", client=client)


def test_a_dtype_that_numpy_lacks_fails_only_its_tensor(client):
    header = {"four": entry("F4", [2], 0, 1), "six": entry("F6_E2M3", [4], 1, 4), "byte": entry("U8", [1], 4, 5)}
    client.put(URL, raw_file(header, b"12345"))
    model = safe_open(URL, "np", client=client)
    assert model.get_tensor("byte").tobytes() == b"5"
    for name in ("four", "six"):
        with pytest.raises(TypeError, match=f"'{name}' has the dtype {header[name]['dtype']}"):
            model.get_tensor(name)


@pytest.mark.parametrize(("tensors", "metadata"), [(every_kind(), {"größe": "1"}), (every_kind(), None), ({}, None)])
def test_a_saved_file_has_the_bytes_that_the_package_writes(client, tensors, metadata):
    written = save_file(tensors, URL, metadata, client=client)
    assert client.get_bytes(URL, if_match=written.etag) == safetensors.numpy.save(tensors, metadata)
    assert_same(load(client), tensors)


def test_any_layout_is_saved_by_its_values(client):
    base = noise((6, 8))
    views = {"base": base, "again": base, "turned": base.T, "stepped": base[::-2, 1], "one": base[2, 3]}
    views["spread"] = np.broadcast_to(base[0], (3, 8))
    save_file(views | {"big-endian": base.astype(">f4")}, URL, client=client)
    assert_same(safetensors.numpy.load(client.get_bytes(URL)), views | {"big-endian": base})


@pytest.mark.parametrize(
    ("tensors", "metadata", "cause"),
    [
        ({"w": [1, 2]}, None, "'w' is a list"),
        ({"w": np.array(["text"])}, None, "'w' has the dtype"),
        ({"w": np.zeros(2, "c16")}, None, "complex128"),
        ({"__metadata__": noise(1)}, None, "name"),
        ({7: noise(1)}, None, "name"),
        ({"w": noise(1)}, {"step": 7}, "'step' to 7"),
        (URL, None, "first argument"),
    ],
)
def test_what_cannot_be_saved_sends_nothing(server, client, tensors, metadata, cause):
    with pytest.raises(objring.InvalidInputError, match=cause):
        save_file(tensors, URL, metadata, client=client)
    assert server.requests() == []


def test_a_failed_save_leaves_the_old_model(server, client):
    old = store(client, {"w": noise(9)})
    with pytest.raises(FileExistsError):
        save_file({"w": noise(3)}, URL, client=client, options={"if_none_match": "*"})
    server.inject("error", status=403, code="AccessDenied", parameter="partNumber=2", times=None)
    with pytest.raises(PermissionError):
        save_file({"w": np.zeros(20 << 20, "u1")}, URL, client=client)
    assert_same(load(client), old)


def test_the_default_client_needs_no_other_package(server):
    program = f"""
import sys
from objring.safetensors import load_file, save_file
assert "numpy" not in sys.modules
import numpy
save_file({{"w": numpy.arange(3)}}, {URL!r})
print(load_file({URL!r}, framework="np")["w"], {{"torch", "safetensors"}} & sys.modules.keys())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], env=os.environ | server.environment, text=True)
    assert printed == "[0 1 2] set()\n"


def test_the_loader_fills_gpu_memory(client, gpu):
    """Torch cannot allocate on the double, so this makes the calls that `safe_open` makes with its tensors."""
    tensors = store(client, {"large": noise((400, 1000)), "small": noise((9, 8))})
    wanted = [("large", None, tensors["large"]), ("small", (1, 2, 5), tensors["small"][:, 2:5])]
    placements = [(name, gpu.tensor(expected.nbytes), cut) for name, cut, expected in wanted]
    client._load_tensors(client._open_model(URL), placements)
    assert [memory.read() for _, memory, _ in placements] == [expected.tobytes() for _, _, expected in wanted]


def test_a_model_saved_to_a_folder_loads_from_it(client):
    tensors = {"a": noise(3)}
    assert save_file(tensors, "s3://test/model/", client=client).url == URL
    assert_same(load(client, "s3://test/model/"), tensors)


def test_an_async_client_serves_and_another_librarys_is_named(client):
    tensors = {"a": noise(3)}
    save_file(tensors, URL, client=client.as_async())
    assert_same(load(client.as_async()), tensors)
    with pytest.raises(objring.InvalidTypeError, match=r"objring\.Client, not a random\.Random"):
        save_file(tensors, URL, client=random.Random())
