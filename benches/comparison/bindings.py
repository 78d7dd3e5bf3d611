"""Workloads through the C API and from Python."""

import zlib
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial, reduce

from .contest import Entrants, Failure, Run
from .lab import Command, Lab, warm_free_pages
from .objects import Objects
from .programs import ROOT
from .workload import Variant, Workload


@dataclass(frozen=True)
class FromC:
    """`many-objects` beside `objring bench`."""

    work: Workload

    @property
    def objects(self) -> Objects:
        return self.work.objects

    def prepare(self, lab: Lab, stack: ExitStack) -> Entrants:
        url = self.work.start_server(lab, stack)
        command: Command = [lab.many_objects, url, "test", "get/", *map(str, self.work.numbers(lab).values())]
        return {
            "objring": partial(self.work.run_objring, lab, url, Variant()),
            "many-objects": partial(self.work.measure, lab, command, cores=1),
        }


@dataclass(frozen=True)
class FromPython:
    work: Workload
    # For each entrant, a module of benches/peers/python and its function.
    entrants: dict[str, tuple[str, str]]

    @property
    def objects(self) -> Objects:
        return self.work.objects

    def prepare(self, lab: Lab, stack: ExitStack) -> Entrants:
        url = self.work.start_server(lab, stack)
        crc32 = reduce(lambda crc, block: zlib.crc32(block, crc), self.objects.blocks(0), 0)
        return {name: partial(self.run, lab, url, name, crc32) for name in self.entrants}

    def run(self, lab: Lab, url: str, name: str, crc32: int) -> Run:
        program: Command = [lab.python, "-B", ROOT / "benches/peers/python/main.py", *self.entrants[name]]
        warm_free_pages(self.objects.size)
        run = self.work.measure(lab, [*program, url, *map(str, self.work.numbers(lab).values())], cores=1)
        if run.pop("crc32", crc32) != crc32:
            raise Failure(f"{name} gave other bytes than the object's")
        return run


def every_client(function: str) -> dict[str, tuple[str, str]]:
    return {name: (f"with_{name}", function) for name in ("objring", "obstore", "s3fs", "boto3")}
