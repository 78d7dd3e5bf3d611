"""Copies from the built-in server to tmpfs, by each program with its default settings."""

import resource
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import servers
from .contest import COPIERS, Entrants, Run
from .lab import Command, Lab
from .objects import Objects, scratch
from .programs import TOOLS


@dataclass(frozen=True)
class Copying:
    objects: Objects

    def prepare(self, lab: Lab, stack: ExitStack) -> Entrants:
        count, size = self.objects.count, self.objects.size
        objects = Objects(lab.shrunk(count), size) if count > 1 else Objects(1, lab.shrunk(size))
        url = stack.enter_context(servers.built_in(lab, f"--storage-limit={3 * count * size}"))
        objects.upload(lab, url)
        return {name: partial(self.copy, lab, url, objects, name) for name in ("objring", *COPIERS)}

    def copy(self, lab: Lab, url: str, objects: Objects, name: str) -> Run:
        """Counts the whole process, with its start and its listing, and then checks every byte."""
        with ExitStack() as stack:
            folder = scratch(lab, stack)
            start, cpu_before = time.monotonic(), children_cpu_seconds()
            lab.run_client(self.command(lab, url, folder, name))
            seconds, cpu_seconds = time.monotonic() - start, children_cpu_seconds() - cpu_before
            objects.check(folder, name)
        moved = objects.count * objects.size
        return {"requests": objects.count, "bytes": moved, "seconds": seconds, "cpu_seconds": cpu_seconds}

    def command(self, lab: Lab, url: str, folder: Path, name: str) -> Command:
        many = self.objects.count > 1
        source, endpoint = "test/get/" if many else "test/get/0", f"--endpoint-url={url}"
        if name == "objring":
            return [lab.objring, endpoint, "cp", "-rq" if many else "-q", f"s3://{source}", f"{folder}/"]
        if name == "s5cmd":
            pattern = f"s3://{source}{'*' if many else ''}"
            return [TOOLS / "bin/s5cmd", endpoint, "--log=error", "cp", pattern, f"{folder}/"]
        remote = ["--s3-provider=Minio", "--s3-env-auth", f"--s3-endpoint={url}"]
        return [TOOLS / "bin/rclone", "copy", "-q", *remote, f":s3:{source}", folder]


def children_cpu_seconds() -> float:
    """Of those that have ended, so a server does not count."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
