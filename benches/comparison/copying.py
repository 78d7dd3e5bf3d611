"""Copies of a folder from the built-in server to tmpfs, by each program with its default settings."""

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
        objects = Objects(lab.shrunk(self.objects.count), self.objects.size)
        url = stack.enter_context(servers.built_in(lab, f"--storage-limit={3 * self.objects.count * objects.size}"))
        objects.upload(lab, url)
        return {name: partial(self.copy, lab, url, objects, name) for name in ("objring", *COPIERS)}

    def copy(self, lab: Lab, url: str, objects: Objects, name: str) -> Run:
        with ExitStack() as stack:
            folder = scratch(lab, stack)
            times = lab.time_client(self.command(lab, url, folder, name))
            objects.check(folder, name)
        return {"requests": objects.count, "bytes": objects.count * objects.size, **times}

    def command(self, lab: Lab, url: str, folder: Path, name: str) -> Command:
        if name == "objring":
            return [lab.objring, f"--endpoint-url={url}", "cp", "-rq", "s3://test/get/", f"{folder}/"]
        if name == "s5cmd":
            return [*s5cmd(url), "cp", "s3://test/get/*", f"{folder}/"]
        return [*rclone(url), "copy", ":s3:test/get/", folder]


def s5cmd(url: str) -> Command:
    return [TOOLS / "bin/s5cmd", f"--endpoint-url={url}", "--log=error"]


def rclone(url: str) -> Command:
    return [TOOLS / "bin/rclone", "-q", "--s3-provider=Minio", "--s3-env-auth", f"--s3-endpoint={url}"]
