"""The package as a whole: its imports, its two clients, and its examples."""

import asyncio
import doctest
import importlib
import inspect
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

import objring

PROJECT = Path(__file__).resolve().parents[1]
ROOT = PROJECT.parents[1]
WITH_EXAMPLES = [
    "",
    "._client",
    "._async_client",
    "._base_client",
    ".testing",
    ".fsspec",
    ".safetensors",
    ".safetensors._load",
]


def test_importing_needs_only_the_standard_library_and_starts_nothing():
    source = """
import os, sys
count = lambda: (len(os.listdir("/proc/self/task")), len(os.listdir("/proc/self/fd")))
modules, before = set(sys.modules), count()
import objring, objring.testing
new = {name.partition(".")[0] for name in set(sys.modules) - modules if not name.startswith("_")}
assert new - sys.stdlib_module_names == {"objring"}, new
assert count() == before
"""
    subprocess.run([sys.executable, "-c", source], check=True)


def test_nothing_is_required_and_no_extra_is_pinned():
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    extras = [requirement for extra in project["optional-dependencies"].values() for requirement in extra]
    assert project["dependencies"] == []
    assert all(re.fullmatch(r"[\w-]+(>=[\d.]+)?", requirement) for requirement in extras)
    assert list(project["entry-points"]["fsspec.specs"]) == ["objring"]


def test_the_two_clients_have_the_same_documented_methods():
    def methods(kind):
        public = {name: it for name, it in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")}
        assert all(method.__doc__ for method in public.values())
        shapes = {name: inspect.signature(method).parameters.values() for name, method in public.items()}
        return {name: [(it.name, it.kind, it.default, it.annotation) for it in shape] for name, shape in shapes.items()}

    blocking, awaited = methods(objring.Client), methods(objring.AsyncClient)
    assert blocking.pop("as_async") == awaited.pop("as_sync")
    assert set(awaited.pop("open")) < set(blocking.pop("open"))
    assert blocking == awaited


@pytest.mark.parametrize("name", WITH_EXAMPLES)
def test_the_examples_in_docstrings_hold(name, tmp_path):
    module = importlib.import_module("objring" + name)
    examples = [test for test in doctest.DocTestFinder().find(module) if test.examples]
    assert examples
    for test in examples:
        with objring.testing.Server() as server, server.client() as client:
            client.put("s3://test/greeting", b"hello, world")
            test.globs |= {"client": client, "folder": Path(tempfile.mkdtemp(dir=tmp_path)), "asyncio": asyncio}
            assert doctest.DocTestRunner().run(test).failed == 0, test.name


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_first_example_of_a_page_runs(page):
    example = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    subprocess.run([sys.executable, "-c", example], check=True)
