"""Builds and installs the programs that are measured."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from .contest import PYTHON_CLIENTS, Failure

ROOT = Path(__file__).resolve().parents[2]
TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "objring-compare"
PACKAGES = ["python>=3.11", "matplotlib-base", "minio-server", "rclone", "s5cmd"]


def require(*names: str) -> None:
    if missing := [name for name in names if not shutil.which(name)]:
        raise Failure(f"not on the PATH: {', '.join(missing)}")


def install_tools() -> Path:
    """Returns the folder of the programs from conda-forge."""
    folder = TOOLS / "bin"
    if not all((folder / name).exists() for name in ("python", "minio", "rclone", "s5cmd")):
        require("micromamba")
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", TOOLS, "-c", "conda-forge", *PACKAGES], check=True)
    return folder


def build(crate: Path, name: str) -> Path:
    command = ["cargo", "build", "--release", "--locked", "--bin", name, "--message-format=json-render-diagnostics"]
    messages = subprocess.run(command, cwd=crate, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return next(Path(path) for message in messages if (path := json.loads(message).get("executable")))


def build_many_objects() -> Path:
    require("cmake")
    folder = ROOT / "target/compare-c"
    for arguments in (
        ["-S", ROOT / "bindings/c", "-B", folder / "library"],
        ["--build", folder / "library"],
        ["--install", folder / "library", "--prefix", folder],
        ["-S", ROOT / "examples/c", "-B", folder / "examples", f"-DCMAKE_PREFIX_PATH={folder}"],
        ["--build", folder / "examples"],
    ):
        subprocess.run(["cmake", *map(str, arguments)], env={**os.environ, "CMAKE_BUILD_TYPE": "Release"}, check=True)
    return folder / "examples/many-objects"


def install_python_clients() -> Path:
    """Returns a Python that has them, with objring as it is now."""
    folder = TOOLS.with_name("objring-compare-python")
    python = folder / "bin/python"
    if not python.exists():
        packages = ["python=3.12", "pip", "numpy", "pytorch-cpu"]
        subprocess.run(["micromamba", "create", "-y", "-q", "-p", folder, "-c", "conda-forge", *packages], check=True)
    subprocess.run([python, "-m", "pip", "install", "-q", *PYTHON_CLIENTS, ROOT / "bindings/python"], check=True)
    return python


def build_benches(names: list[str]) -> None:
    if names:
        targets = [f"--bench={name}" for name in names]
        subprocess.run(["cargo", "bench", "--locked", "--no-run", *targets], cwd=ROOT, check=True)


def run_bench(name: str) -> tuple[str, bool]:
    """Returns what it printed, and whether it passed."""
    command = ["cargo", "bench", "--frozen", "--quiet", "--bench", name]
    environment = {**os.environ, "AWS_EC2_METADATA_DISABLED": "true"}
    done = subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True, check=False)
    if not done.stdout.strip():
        raise Failure(f"{' '.join(command)} printed nothing, and ended with status {done.returncode}")
    return done.stdout.strip("\n"), done.returncode == 0
