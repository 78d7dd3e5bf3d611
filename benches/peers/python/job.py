"""A workload's numbers, and the loops that all clients share."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sized
from dataclasses import dataclass, field

BUCKET = "test"


@dataclass
class Job:
    endpoint: str
    objects: int
    size: int
    requests: int
    callers: int
    array: memoryview = field(init=False)

    def keys(self, prefix: str = "") -> list[str]:
        return [f"{prefix}get/{request % self.objects}" for request in range(self.requests)]

    def urls(self) -> list[str]:
        return self.keys(f"s3://{BUCKET}/")

    async def in_coroutines(self, get: Callable[[str], Awaitable[Sized]], names: list[str]) -> int:
        remaining = iter(names)

        async def caller() -> int:
            total = 0
            for name in remaining:
                total += len(await get(name))
            return total

        return sum(await asyncio.gather(*(caller() for _ in range(self.callers))))

    def fill(self, pieces: Iterable[bytes]) -> memoryview:
        """Each piece is copied while it is still in the cache, which is a peer's cheapest way into an array."""
        offset = 0
        for piece in pieces:
            self.array[offset : offset + len(piece)] = piece
            offset += len(piece)
        return self.array
