"""The URLs of a dataset's objects."""

import itertools
import operator
from array import array
from collections.abc import Iterable, Iterator

from objring import Client, InvalidTypeError, ListEntry, NotFoundError


class UrlList:
    """Held in two objects, however many there are. A forked worker would copy a list as it counted references."""

    def __init__(self, objects: Iterable[str | ListEntry]) -> None:
        urls = [_url_of(item) for item in ([objects] if isinstance(objects, str) else objects)]
        self._text = "".join(urls)
        self._offsets = array("Q", itertools.accumulate(map(len, urls), initial=0))

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> str:
        at, count = operator.index(index), len(self._offsets) - 1
        if not -count <= at < count:
            raise IndexError(f"the index {at} is outside a dataset of {count} objects")
        at %= count
        return self._text[self._offsets[at] : self._offsets[at + 1]]

    def __iter__(self) -> Iterator[str]:
        return (self._text[start:end] for start, end in itertools.pairwise(self._offsets))


def list_urls(client: Client, url: str) -> list[str]:
    """The objects in the folder `url`, or failing that those whose URL starts so. Every rank gets the same order."""
    if not isinstance(url, str):
        raise InvalidTypeError(f"a prefix is text such as 's3://bucket/folder', not a {type(url).__name__}")
    for prefix in [url] if url.endswith("/") else [url + "/", url]:
        # Some tools mark a folder with an empty object.
        if urls := sorted(entry.url for entry in client.list(prefix) if entry.size or not entry.key.endswith("/")):
            return urls
    error = NotFoundError(f"there are no objects under {url}")
    error.url = url
    raise error


def _url_of(item: str | ListEntry) -> str:
    if isinstance(item, ListEntry):
        return item.url
    if not isinstance(item, str):
        raise InvalidTypeError(f"an object is a URL or an entry of a listing, not a {type(item).__name__}")
    return item
