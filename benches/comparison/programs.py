"""Builds and installs the programs that are measured."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from .contest import Failure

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
