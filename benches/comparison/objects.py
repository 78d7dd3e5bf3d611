"""The bytes of the objects. No two blocks are alike, so one in the wrong place shows."""

import random
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from .contest import Failure
from .lab import Lab

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
BLOCK_BYTES = 256 * KIB
BLOCKS_MAX = 1 << 16
NOISE = random.Random(0).randbytes(BLOCK_BYTES + BLOCKS_MAX)


@dataclass(frozen=True)
class Objects:
    """They are named 0, 1, 2 and so on."""

    count: int
    size: int

    def write(self, folder: Path) -> None:
        folder.mkdir()
        for index in range(self.count):
            with open(folder / str(index), "wb") as file:
                file.writelines(self.blocks(index))

    def upload(self, lab: Lab, url: str) -> None:
        """Puts them under s3://test/get/."""
        with ExitStack() as stack:
            folder = scratch(lab, stack) / "get"
            self.write(folder)
            lab.run_client([lab.objring, "cp", "-rq", f"--endpoint-url={url}", folder, "s3://test/get/"])

    def check(self, folder: Path, copier: str) -> None:
        if {path.name for path in folder.iterdir()} != set(map(str, range(self.count))):
            raise Failure(f"{copier} left other files than the {self.count} objects")
        for index in range(self.count):
            with open(folder / str(index), "rb") as file:
                if any(file.read(len(block)) != block for block in self.blocks(index)) or file.read(1):
                    raise Failure(f"{copier}'s copy of object {index} is wrong")

    def blocks(self, index: int) -> Iterator[bytes]:
        offsets = range(0, self.size, BLOCK_BYTES)
        for number, offset in enumerate(offsets, start=index * len(offsets)):
            start = number % BLOCKS_MAX
            yield NOISE[start : start + min(BLOCK_BYTES, self.size - offset)]


def scratch(lab: Lab, stack: ExitStack) -> Path:
    """An empty folder on tmpfs, which goes with `stack`."""
    return Path(stack.enter_context(TemporaryDirectory(dir=lab.folder)))
