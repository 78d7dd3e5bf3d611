"""Copies of one large file from and to nginx, which the floor can reach without signing."""

import subprocess
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from . import servers
from .contest import Entrants, Run
from .copying import rclone, s5cmd
from .lab import Command, Lab, warm_free_pages
from .objects import Objects, scratch
from .programs import ROOT
from .workload import Variant, Workload


@dataclass(frozen=True)
class FileDownload:
    objects: Objects
    # In the checkout's `target`, and otherwise on tmpfs.
    on_disk: bool

    def prepare(self, lab: Lab, stack: ExitStack) -> Entrants:
        objects, served = Objects(1, lab.shrunk(self.objects.size)), scratch(lab, stack)
        objects.write(served / "get")
        url = stack.enter_context(servers.nginx(lab, served, tls=False))
        folder = Path(stack.enter_context(TemporaryDirectory(dir=ROOT / "target" if self.on_disk else lab.folder)))
        names = ["objring", *(["direct"] if self.on_disk else []), "floor", "rclone", "s5cmd"]
        return {name: partial(self.copy, lab, url, objects, folder, name) for name in names}

    def copy(self, lab: Lab, url: str, objects: Objects, folder: Path, name: str) -> Run:
        warm_free_pages(objects.size)
        times = lab.time_client([*self.command(lab, url, name), folder / "0"])
        objects.check(folder, name)
        (folder / "0").unlink()
        return {"requests": 1, "bytes": objects.size, **times}

    def command(self, lab: Lab, url: str, name: str) -> Command:
        if name == "floor":
            return [file_floor(), "allocate" if self.on_disk else "plain", str(servers.NGINX_PORT), "/test/get/0"]
        if name == "rclone":
            return [*rclone(url), "copyto", ":s3:test/get/0"]
        ours: Command = [
            lab.objring,
            f"--endpoint-url={url}",
            "cp",
            "-q",
            *(["--direct-io"] if name == "direct" else []),
        ]
        return [*([*s5cmd(url), "cp"] if name == "s5cmd" else ours), "s3://test/get/0"]


@dataclass(frozen=True)
class FileUpload:
    """From the page cache, beside as many bytes from memory."""

    objects: Objects

    def prepare(self, lab: Lab, stack: ExitStack) -> Entrants:
        objects = Objects(1, lab.shrunk(self.objects.size))
        folder = Path(stack.enter_context(TemporaryDirectory(dir=ROOT / "target"))) / "put"
        objects.write(folder)
        from_memory = Workload(objects, 1, 1, call="put")
        url = from_memory.start_server(lab, stack)
        return {
            "objring": partial(self.copy, lab, url, folder / "0"),
            "memory": partial(from_memory.run_objring, lab, url, Variant(("--whole",))),
        }

    def copy(self, lab: Lab, url: str, file: Path) -> Run:
        times = lab.time_client([lab.objring, f"--endpoint-url={url}", "cp", "-q", file, "s3://test/put/0"])
        return {"requests": 1, "bytes": file.stat().st_size, **times}


def file_floor() -> Path:
    program, source = ROOT / "target/file-floor", ROOT / "benches/peers/file-floor.c"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        subprocess.run(["cc", "-O2", "-Wall", "-Wextra", "-Werror", "-o", program, source], check=True)
    return program
