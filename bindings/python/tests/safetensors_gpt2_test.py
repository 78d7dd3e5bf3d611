"""A real model, from MinIO."""

import subprocess
from pathlib import Path

import pytest
import safetensors.torch
import torch

from objring.safetensors import load_file, save_file

pytestmark = [pytest.mark.gpt2, pytest.mark.timeout(600)]


def assert_same(loaded, expected):
    assert loaded.keys() == expected.keys()
    assert [n for n, t in expected.items() if loaded[n].dtype != t.dtype or not torch.equal(loaded[n], t)] == []


def test_gpt2_equals_what_the_package_loads(minio, minio_bucket):
    path = subprocess.check_output([Path(__file__).resolve().parents[3] / "scripts/fetch-gpt2"], text=True).strip()
    expected, folder = safetensors.torch.load_file(path), f"s3://{minio_bucket}/gpt2"
    assert len(expected) == 160
    minio.upload(path, f"{folder}/model.safetensors")
    loaded = load_file(folder, client=minio)
    assert_same(loaded, expected)

    split = {name: at % 2 for at, (name, tensor) in enumerate(expected.items()) if tensor.ndim == 2}
    parts = {name: expected[name].tensor_split(4, dimension)[1] for name, dimension in split.items()}
    assert_same(load_file(folder, client=minio, split=split, rank=1, world_size=4), expected | parts)

    save_file(loaded, f"{folder}/model.safetensors", {"format": "pt"}, client=minio)
    assert_same(safetensors.torch.load(minio.get_bytes(f"{folder}/model.safetensors")), expected)
    minio.delete(f"{folder}/model.safetensors")
