"""A sync that finds nothing to do: of folders of 1,000 small files on tmpfs, to a server that has them all."""

import os
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from . import servers
from .contest import COPIERS, Entrants, Failure, Run
from .copying import rclone, s5cmd
from .lab import Command, Lab
from .objects import GIB, Objects, scratch

FILES_PER_FOLDER = 1000
MILLION = "1,000,000 files"


@dataclass(frozen=True)
class Syncing:
    objects: Objects
    on_minio: bool

    def prepare(self, lab: Lab, stack: ExitStack) -> Entrants:
        if self.on_minio:
            url = stack.enter_context(servers.minio(lab, scratch(lab, stack)))
        else:
            url = stack.enter_context(servers.built_in(lab, f"--storage-limit={4 * GIB}"))
        count = lab.shrunk(self.objects.count)
        folder = self.fill(lab, stack, url, count)
        entrants: Entrants = {name: partial(sync, lab, url, folder, count, name) for name in ("objring", *COPIERS)}
        if not self.on_minio:
            entrants[MILLION] = partial(sync, lab, url, self.fill(lab, stack, url, 10 * count), 10 * count, "objring")
        return entrants

    def fill(self, lab: Lab, stack: ExitStack, url: str, count: int) -> Path:
        """Its copy is under a prefix of its own name."""
        root, yesterday = scratch(lab, stack), time.time() - 86_400
        for first in range(0, count, FILES_PER_FOLDER):
            folder = root / str(first)
            Objects(min(FILES_PER_FOLDER, count - first), self.objects.size).write(folder)
            for file in folder.iterdir():
                os.utime(file, (yesterday, yesterday))
        lab.run_client([lab.objring, f"--endpoint-url={url}", "cp", "-rq", root, f"s3://test/{root.name}"])
        return root


def sync(lab: Lab, url: str, folder: Path, count: int, name: str) -> Run:
    """Each program compares by the listing's sizes and times alone. All but rclone print a line for what they move."""
    target = f"test/{folder.name}/"
    commands: dict[str, Command] = {
        "objring": [lab.objring, f"--endpoint-url={url}", "sync", folder, f"s3://{target}"],
        "s5cmd": [*s5cmd(url), "--log=info", "sync", f"{folder}/", f"s3://{target}"],
        "rclone": [*rclone(url), "copy", "--update", "--use-server-modtime", folder, f":s3:{target}"],
    }
    peak, moved = lab.folder / "peak", lab.folder / "moved"
    times = lab.time_client(
        ["/usr/bin/time", "-f%M", "-o", peak, "sh", "-c", 'exec "$@" >"$0"', moved, *commands[name]]
    )
    if lines := moved.read_text():
        raise Failure(f"{name} found something to do: {lines[:200]}")
    return {"requests": count, "peak_rss_bytes": int(peak.read_text()) * 1024, **times}
