"""Folders, as they follow from the keys: one exists if a key starts with its path and a slash."""

import contextlib

from fsspec.asyn import _run_coros_in_chunks

from objring import AsyncClient, InvalidInputError, ListEntry, NotFoundError

from ._paths import VERSION_MARK, Info, Place, describe_entry, describe_folder, path_of


async def first_entry(client: AsyncClient, folder: Place) -> ListEntry | None:
    """The folder's marker if it has one, since that sorts first. A missing bucket raises."""
    async with contextlib.aclosing(client.list(folder.folder_url, delimiter="/", page_size=1)) as entries:
        return await anext(entries, None)


async def is_folder(client: AsyncClient, place: Place) -> bool:
    try:
        return not place.bucket or await first_entry(client, place) is not None or not place.key
    except NotFoundError:
        return False


async def list_folder(client: AsyncClient, folder: Place) -> list[Info]:
    """What is directly in a folder. A marker shows as the folder itself."""
    return [describe_entry(entry) async for entry in client.list(folder.folder_url, delimiter="/")]


async def list_versions(client: AsyncClient, prefix_url: str) -> list[Info]:
    """Every version whose URL starts with the prefix and has no further slash, named so that it can be opened."""
    found = []
    async for entry in client.list_versions(prefix_url, delimiter="/"):
        if entry.is_delete_marker:
            continue
        info = describe_entry(entry)
        if info["type"] == "file":
            info |= {"VersionId": entry.version_id, "IsLatest": entry.is_latest}
            if entry.version_id not in (None, "null"):
                info["name"] += f"{VERSION_MARK}{entry.version_id}"
        found.append(info)
    return found


async def list_tree(client: AsyncClient, folder: Place, stem: str, depth: int | None) -> list[ListEntry]:
    """The keys below a folder whose names start with `stem`. Past `depth` levels they are folded into prefixes."""
    if depth is None:
        return [entry async for entry in client.list(folder.folder_url + stem)]

    async def list_level(prefix_url: str) -> list[ListEntry]:
        return [entry async for entry in client.list(prefix_url, delimiter="/")]

    found: list[ListEntry] = []
    prefixes = [folder.folder_url + stem]
    while prefixes and depth > 0:
        listings = await _run_coros_in_chunks([list_level(prefix) for prefix in prefixes], nofiles=True)
        level = [entry for listing in listings for entry in listing]
        found += level
        prefixes = [entry.url for entry in level if entry.is_prefix]
        depth -= 1
    return found


def describe_tree(folder: Place, entries: list[ListEntry], with_folders: bool) -> dict[str, Info]:
    """Describes what `list_tree` gave, by path. A file hides a folder of the same name."""
    files = {path_of(entry): describe_entry(entry) for entry in entries if not entry.key.endswith("/")}
    folders: dict[str, Info] = {}
    for entry in entries if with_folders else ():
        parent = path_of(entry).rpartition("/")[0]
        while len(parent) >= len(folder.path) and parent not in folders:
            folders[parent] = describe_folder(parent)
            parent = parent.rpartition("/")[0]
    return folders | files


def without_marker(folder: Place, listing: list[Info]) -> list[Info]:
    return sorted((info for info in listing if info["name"] != folder.path), key=lambda info: info["Key"])


def check_tree(folder: Place, maxdepth: int | None) -> None:
    if not folder.bucket:
        raise InvalidInputError("this would go through every bucket: name one")
    if maxdepth is not None and maxdepth < 1:
        raise InvalidInputError("maxdepth must be at least 1")


def not_found(path: object) -> NotFoundError:
    return NotFoundError(f"there is no file or folder {path}")
