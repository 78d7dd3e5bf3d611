"""Where the measuring happens: a network namespace, a folder on tmpfs, and a core for each side."""

import mmap
import os
import resource
import shlex
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from .contest import Failure, Run

RUN_SECONDS_MAX = 300
NETWORK_SETTINGS = {
    "core/somaxconn": "16384",
    # Otherwise the sockets that one run leaves in TIME_WAIT make the next one search for ports.
    "ipv4/tcp_max_tw_buckets": "0",
}

Command = Sequence[str | Path]


@dataclass(frozen=True)
class Lab:
    objring: Path
    peers: Path
    many_objects: Path
    # It has objring and the Python peers.
    python: Path
    shrink: int
    folder: Path
    server_core: int
    # The first is for a client of one thread. On a machine of two cores, the second is the server's.
    client_cores: tuple[int, int]

    def shrunk(self, count: int) -> int:
        return max(1, count // self.shrink)

    @property
    def environment(self) -> dict[str, str]:
        """None of the user's settings, and the keys of scripts/s3-server."""
        return {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "AWS_ACCESS_KEY_ID": "GK0123456789abcdef01234567",
            "AWS_SECRET_ACCESS_KEY": "0123456789abcdef" * 4,
            "AWS_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "SSL_CERT_FILE": str(self.folder / "ca.pem"),
        }

    def run_client(self, command: Command, cores: int = 1) -> str:
        """Returns its standard output."""
        arguments = pinned(self.client_cores[:cores], command)
        done = subprocess.run(
            arguments, env=self.environment, capture_output=True, text=True, timeout=RUN_SECONDS_MAX, check=False
        )
        if done.returncode != 0:
            raise Failure(f"{shlex.join(arguments)} ended with status {done.returncode}: {done.stderr[-1000:].strip()}")
        return done.stdout

    def time_client(self, command: Command) -> Run:
        """Counts the whole process, with its start."""
        start, cpu_before = time.monotonic(), children_cpu_seconds()
        self.run_client(command)
        return {"seconds": time.monotonic() - start, "cpu_seconds": children_cpu_seconds() - cpu_before}


def warm_free_pages(size: int) -> None:
    """Touches and frees more memory than the next run needs.

    A virtual machine gives large free blocks back to its host within seconds, and their next use then costs several
    times a download. That would fall on whichever client takes large blocks, or does not follow one that freed some.
    """
    with mmap.mmap(-1, size * 3 // 2, flags=mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        for offset in range(0, len(memory), mmap.PAGESIZE):
            memory[offset] = 1


def children_cpu_seconds() -> float:
    """Of those that have ended, so a server does not count."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def pinned(cores: Sequence[int], command: Command) -> list[str]:
    return ["taskset", "-c", ",".join(map(str, cores)), *map(str, command)]


def enter_namespace(command: list[str]) -> list[str]:
    """The peers look for instance metadata, which a namespace of their own keeps out of reach."""
    return ["unshare", "--net", *([] if os.geteuid() == 0 else ["--map-root-user"]), *command]


@contextmanager
def open_lab(objring: Path, peers: Path, many_objects: Path, python: Path, shrink: int) -> Iterator[Lab]:
    """Must be called inside the namespace."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise Failure("two cores are needed")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    for setting, value in NETWORK_SETTINGS.items():
        Path("/proc/sys/net", setting).write_text(value)
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory(prefix="objring-compare-", dir="/dev/shm") as name:
        make_certificates(Path(name))
        yield Lab(objring, peers, many_objects, python, shrink, Path(name), cores[0], (cores[1], cores[2 % len(cores)]))


def make_certificates(folder: Path) -> None:
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    leaf = "-CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    for rest in (
        "-subj /CN=ca -keyout ca.key -out ca.pem",
        f"-subj /CN=bench {leaf} -keyout server.key -out server.pem",
    ):
        subprocess.run(f"{request} {rest}".split(), cwd=folder, check=True, capture_output=True)
