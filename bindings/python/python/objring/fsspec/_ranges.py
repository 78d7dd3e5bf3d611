"""Reads ranges of many objects, so that small ones which lie close together share a request."""

from collections.abc import Sequence
from typing import TypeAlias

from fsspec.asyn import _run_coros_in_chunks

from objring import AsyncClient

from ._paths import Place

Wanted: TypeAlias = tuple[Place, int | None, int | None]

# What one call asks for stays far below the client's memory limit, and its limit on ranges.
_GROUP_BYTES = 4 << 20
_GROUP_RANGES = 4096


async def read_ranges(
    client: AsyncClient, wanted: Sequence[Wanted], merge_gap: int | None, batch_size: int | None
) -> list[bytes | Exception]:
    """Gives each range's bytes or error, in the order given."""

    async def read(group: list[int]) -> list[bytes]:
        place, start, end = wanted[group[0]]
        if len(group) == 1:
            return [await client.get_bytes(place.url, start, end, version_id=place.version_id)]
        ranges = [wanted[index][1:] for index in group]
        parts = await client.get_ranges(place.url, ranges, merge_gap=merge_gap, version_id=place.version_id)
        return [bytes(part) for part in parts]

    groups = _group(wanted)
    outcomes = await _run_coros_in_chunks(
        [read(group) for group in groups], batch_size=batch_size, return_exceptions=True, nofiles=True
    )
    results = {
        index: outcome if isinstance(outcome, Exception) else outcome[position]
        for group, outcome in zip(groups, outcomes, strict=True)
        for position, index in enumerate(group)
    }
    return [results[index] for index in range(len(wanted))]


def _group(wanted: Sequence[Wanted]) -> list[list[int]]:
    """Divides the indices among calls. A range whose length depends on the object's size goes alone."""
    groups: list[list[int]] = []
    filling: dict[Place, tuple[list[int], int]] = {}
    for index, (place, start, end) in enumerate(wanted):
        if start is None or end is None or not 0 <= start < end:
            groups.append([index])
            continue
        group, size = filling.get(place, ([], 0))
        if not group or size + end - start > _GROUP_BYTES or len(group) == _GROUP_RANGES:
            group, size = [], 0
            groups.append(group)
        group.append(index)
        filling[place] = group, size + end - start
    return groups
