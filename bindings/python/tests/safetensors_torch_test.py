"""objring.safetensors with torch, beside the safetensors package."""

import gc
import warnings

import pytest
import safetensors
import safetensors.torch
import torch
from numpy import s_

import objring
from objring.safetensors import load_file, safe_open, save_file

pytestmark = pytest.mark.torch

URL = "s3://test/model.safetensors"
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SMALL_FLOATS = [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
DTYPES = ["bool", *INTEGERS, *SMALL_FLOATS, "float16", "bfloat16", "float32", "float64", "complex64"]
INDICES = [
    *(s_[:], s_[...], s_[()], s_[1], s_[-1], s_[1, 2, 3], s_[1:3], s_[-3:], s_[2:99], s_[3:1], s_[::2], s_[1::3]),
    *(s_[:, 2:5], s_[:, 4], s_[..., 2:6], s_[..., -1], s_[1:, ..., ::3], s_[1:3, 2:4, 1:7], s_[:, :0], s_[None, 1]),
    *(s_[:, None, 2:], s_[[0, 2]], s_[1:, [3, 3, 0]], s_[torch.tensor([2])], s_[torch.tensor(2)], s_[True]),
    s_[torch.tensor([True, False, False, True])],
]


def noise(shape, dtype="float32"):
    dtype = getattr(torch, dtype)
    count = torch.Size(shape).numel() * dtype.itemsize
    return torch.randint(2 if dtype == torch.bool else 256, [count], dtype=torch.uint8).view(dtype).reshape(shape)


def described(tensor):
    return tensor.dtype, tensor.shape, bytes(tensor.clone(memory_format=torch.contiguous_format).untyped_storage())


def assert_same(loaded, expected):
    assert {name: described(t) for name, t in loaded.items()} == {name: described(t) for name, t in expected.items()}


def is_alone(tensor):
    storage = tensor.untyped_storage()
    return tensor.is_contiguous() and storage.nbytes() == tensor.nbytes and storage.resizable()


@pytest.fixture
def stored(client, tmp_path):
    """Has the package write these tensors, to the object and to the file that it gives."""

    def store(tensors):
        safetensors.torch.save_file(tensors, tmp_path / "model")
        client.upload(tmp_path / "model", URL)
        return tmp_path / "model"

    return store


def test_every_dtype_is_loaded_and_saved_as_the_package_does(client, stored):
    tensors = {dtype: noise([3, 5], dtype) for dtype in [*DTYPES, "float4_e2m1fn_x2"]}
    tensors |= {"scalar": noise([], "bfloat16"), "empty": torch.zeros(0, 4)}
    path = stored(tensors)
    assert_same(load_file(URL, client=client), safetensors.torch.load_file(path))
    save_file(tensors, "s3://test/ours", client=client)
    assert client.get_bytes("s3://test/ours") == path.read_bytes()
    assert is_alone(tensors["float32"]) and is_alone(tensors["scalar"])


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_form_of_index_gives_what_the_package_gives(client, stored, dtype):
    theirs = safetensors.safe_open(stored({"w": noise([4, 6, 8], dtype)}), "pt").get_slice("w")
    ours = safe_open(URL, "pt", client=client).get_slice("w")
    assert (ours.get_dtype(), ours.get_shape()) == (theirs.get_dtype(), theirs.get_shape())
    for index in INDICES:
        loaded = ours[index]
        assert described(loaded) == described(theirs[index]), index
        assert is_alone(loaded), index
    for index, kind in [(s_[4], IndexError), (s_[0, 0, 0, 0], IndexError), (s_[::-1], ValueError)]:
        for tensor in (ours, theirs):
            with pytest.raises(kind):
                tensor[index]


def test_pairs_of_four_bits_are_sliced_by_the_shape_in_the_header(client, stored):
    packed = noise([4, 6], "uint8")
    stored({"w": packed.view(torch.float4_e2m1fn_x2)})
    tensor = safe_open(URL, client=client).get_slice("w")
    assert tensor.get_shape() == [4, 12]
    assert torch.equal(tensor[1:3].view(torch.uint8), packed[1:3])
    assert torch.equal(tensor[:, 4:10].view(torch.uint8), packed[:, 2:5])
    for index in (s_[:, :3], s_[:, 1:3], s_[:, ::2], s_[1:, :4]):
        with pytest.raises(objring.InvalidInputError, match="'w'"):
            tensor[index]


def test_a_kept_tensor_is_never_reused(client, stored):
    """Trap 12: a model keeps what it was handed, while later tensors are loaded, overwritten and freed."""
    expected = {f"{at}": torch.full([(1 << at) + 1], float(at)) for at in range(20)}
    stored(expected)
    with safe_open(URL, "PyTorch", torch.device("cpu"), client=client) as model:
        kept = {name: model.get_tensor(name) for name in model.offset_keys()[::2]}
        kept |= model.get_tensors(model.offset_keys()[1::2])
        for _ in range(3):
            for tensor in model.get_tensors().values():
                tensor.fill_(-1)
    client.close()
    del model
    gc.collect()
    assert all(torch.equal(kept[name], expected[name]) and is_alone(kept[name]) for name in expected)


def test_the_parts_of_the_ranks_are_those_of_tensor_split(client, stored):
    weight = noise([10, 7], "bfloat16")
    stored({"w": weight})
    for rank, part in enumerate(weight.tensor_split(3, dim=1)):
        assert_same(load_file(URL, client=client, split={"w": 1}, rank=rank, world_size=3), {"w": part})


def test_views_and_parameters_are_saved_by_their_values(client):
    base, wave = torch.randn(4, 6), torch.randn(5, dtype=torch.complex64)
    views = {"base": base, "tied": base, "turned": base.T, "row": base[2], "lone": base[1:2, 3], "wave": wave.conj()}
    views |= {"negated": wave.conj().imag[:1], "spread": base[0].expand(3, 6), "parameter": torch.nn.Parameter(base)}
    save_file(views | {"array": base.clone().numpy()}, URL, {"format": "pt"}, client=client)
    torch.testing.assert_close(safetensors.torch.load(client.get_bytes(URL)), views | {"array": base}, rtol=0, atol=0)


def test_what_holds_no_plain_data_is_refused(server, client):
    with warnings.catch_warnings(action="ignore"):
        masked = torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False]))
    for tensor in (torch.eye(3).to_sparse(), torch.empty(3, device="meta"), masked, torch.zeros(2).cdouble()):
        with pytest.raises(objring.InvalidTypeError, match="'w'"):
            save_file({"w": tensor}, URL, client=client)
    for device in ("meta", "gpu"):
        with pytest.raises(objring.InvalidInputError, match=device):
            load_file(URL, device, client=client)
    assert server.requests() == []
