"""The file of results: for each section, every run and the conditions that it ran under."""

import json
import os
import platform
import re
import subprocess
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .contest import PYTHON_CLIENTS, Failure, Runs
from .programs import ROOT, TOOLS


@dataclass
class Saved:
    conditions: str
    runs: Runs = field(default_factory=dict)
    # These two are of a `cargo bench` target.
    output: str = ""
    passed: bool = True


def load(path: Path) -> dict[str, Saved]:
    try:
        return {name: Saved(**section) for name, section in json.loads(path.read_text()).items()}
    except (ValueError, TypeError, AttributeError) as error:
        raise Failure(f"{path} does not hold results: {error}") from error


def save(path: Path, sections: dict[str, Saved]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({name: asdict(section) for name, section in sections.items()}, indent=1) + "\n")


def conditions(turns: int, shrink: int, python: Path | None) -> str:
    """`python` is given for a section of Python clients."""
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    cores = f"{len(os.sched_getaffinity(0))} cores of {processor[1] if processor else platform.machine()}"
    kernel = ".".join(platform.release().split(".")[:2])
    work = f", with 1/{shrink} of the work" if shrink > 1 else ""
    programs = ", ".join(python_versions(python) if python else versions())
    return f"Medians of up to {turns} runs{work}, on {cores} under Linux {kernel}. Versions: {programs}."


def python_versions(python: Path) -> list[str]:
    listing = subprocess.run([python, "-m", "pip", "list", "--format=json"], capture_output=True, check=True).stdout
    found = [f"{one['name']} {one['version']}" for one in json.loads(listing) if one["name"] in PYTHON_CLIENTS]
    return [subprocess.run([python, "-V"], capture_output=True, text=True, check=True).stdout.strip(), *found]


def versions() -> list[str]:
    nginx = subprocess.run(["nginx", "-v"], capture_output=True, text=True, check=True).stderr
    locked = (ROOT / "benches/peers/Cargo.lock").read_text()
    installed = " ".join(sorted(path.name for path in (TOOLS / "conda-meta").iterdir()))
    found = [
        *re.findall(r'name = "(aws-sdk-s3|mountpoint-s3-client|object_store)"\nversion = "(.*)"', locked),
        *re.findall(r"(nginx)/(\S+)", nginx),
        *re.findall(r"(minio-server|rclone|s5cmd)-([^-]+)", installed),
    ]
    return [f"{name} {version}" for name, version in found]
