"""The blocking client."""

from __future__ import annotations

import builtins
import io
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal, Self, Unpack, overload

from . import _files, _native
from ._base_client import BaseClient, refuse_folder
from ._files import RawReader, Reader, TextWriter, Writer
from ._native import Data
from ._results import BucketEntry, ListEntry, ObjectInfo, SyncSummary, VersionEntry, Written
from ._session import CLEAN_UP_SECONDS
from ._types import (
    CallOptions,
    Comparison,
    Memory,
    OpenOptions,
    Path,
    Progress,
    Range,
    ReadOptions,
    Wanted,
    WantedInto,
    WriteOptions,
)

if TYPE_CHECKING:
    from ._async_client import AsyncClient


class Client(BaseClient):
    """An S3 client whose calls block, without the GIL. Make one and share it among threads.

    It pickles as its settings, and goes on working in a forked child. Ctrl-C cancels a call, which raises once nothing
    can touch its memory any more. `start` and `end` always mean what they do in a slice of the object's bytes.

    >>> client.get_bytes("s3://test/greeting", start=-5)
    b'world'
    """

    def get(self, url: str, start: int | None = None, end: int | None = None, **options: Unpack[ReadOptions]) -> Data:
        """Reads an object into new, read-only memory, which must fit the memory limit.

        >>> data = client.get("s3://test/greeting", 0, 5)
        >>> bytes(data), data.info.size
        (b'hello', 12)
        """
        return self._session.engine().get(url, start, end, options).wait()

    def get_bytes(
        self, url: str, start: int | None = None, end: int | None = None, **options: Unpack[ReadOptions]
    ) -> bytes:
        """As `get`, straight into a real `bytes`, which the memory limit does not bound.

        >>> client.get_bytes("s3://test/greeting")
        b'hello, world'
        """
        return self._session.engine().get_bytes(url, start, end, options).wait()

    def get_into(
        self,
        url: str,
        destination: Memory,
        start: int | None = None,
        end: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> int:
        """Fills the front of a writable buffer or DLPack tensor, on the host or a GPU, and gives the count of bytes.

        A destination shorter than `end - start` is refused at once, and one shorter than the object as soon as the
        server has said its size. After any other error, the destination may hold some of the bytes.

        >>> array = bytearray(16)
        >>> client.get_into("s3://test/greeting", array)
        12
        """
        return self._session.engine().get_into(url, destination, start, end, options).wait()

    def get_ranges(
        self, url: str, ranges: Iterable[Range], *, merge_gap: int | None = None, **options: Unpack[ReadOptions]
    ) -> builtins.list[Data]:
        """Reads many `(start, end)` of one version. Those within `merge_gap` bytes (1 MiB) share a request.

        >>> [bytes(part) for part in client.get_ranges("s3://test/greeting", [(7, 12), (0, 5)])]
        [b'world', b'hello']
        """
        return self._session.engine().get_ranges(url, ranges, merge_gap, options).wait()

    def get_ranges_into(
        self,
        url: str,
        destinations: Iterable[tuple[int, Memory]],
        *,
        merge_gap: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> ObjectInfo:
        """Fills each `(offset, destination)` whole, from one version. All are on the host, or all on GPUs.

        >>> first, last = bytearray(5), bytearray(5)
        >>> info = client.get_ranges_into("s3://test/greeting", [(0, first), (7, last)])
        >>> last
        bytearray(b'world')
        """
        return self._session.engine().get_ranges_into(url, destinations, merge_gap, options).wait()

    @overload
    def get_many(
        self,
        items: Iterable[Wanted],
        *,
        return_exceptions: Literal[False] = False,
        window: int = ...,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Data]: ...
    @overload
    def get_many(
        self, items: Iterable[Wanted], *, return_exceptions: bool, window: int = ..., **options: Unpack[ReadOptions]
    ) -> Iterator[Data | Exception]: ...
    def get_many(
        self,
        items: Iterable[Wanted],
        *,
        return_exceptions: bool = False,
        window: int = 1024,
        **options: Unpack[ReadOptions],
    ) -> Iterator[Data | Exception]:
        """Reads many objects at once, each a URL or a `(url, start, end)`, and yields them in the order given.

        It takes at most `window` items ahead. An error is raised in its turn, or with `return_exceptions` yielded.

        >>> [bytes(data) for data in client.get_many(["s3://test/greeting", ("s3://test/greeting", 0, 2)])]
        [b'hello, world', b'he']
        """
        return _drain(self._session.engine().get_many(items, window, options), return_exceptions)

    @overload
    def get_many_into(
        self, items: Iterable[WantedInto], *, return_exceptions: Literal[False] = False, **options: Unpack[ReadOptions]
    ) -> builtins.list[int]: ...
    @overload
    def get_many_into(
        self, items: Iterable[WantedInto], *, return_exceptions: bool, **options: Unpack[ReadOptions]
    ) -> builtins.list[int | Exception]: ...
    def get_many_into(
        self, items: Iterable[WantedInto], *, return_exceptions: bool = False, **options: Unpack[ReadOptions]
    ) -> builtins.list[Any]:
        """Does `get_into` for each `(url, destination)` or `(url, destination, start, end)` at once.

        It gives their counts in order. The first error cancels the rest, unless `return_exceptions` lists it.

        >>> client.get_many_into([("s3://test/greeting", bytearray(12)), ("s3://test/greeting", bytearray(5), 7, None)])
        [12, 5]
        """
        return self._session.engine().get_many_into(items, return_exceptions, options).wait()

    def put(self, url: str, data: Memory, **options: Unpack[WriteOptions]) -> Written:
        """Writes an object from a buffer or a DLPack tensor, or from a list of them, one after another.

        Nothing is copied, so the memory must not change until the call returns. Text is written as UTF-8.

        >>> written = client.put("s3://test/new", [b"head", bytearray(100)], if_none_match="*")
        """
        return self._session.engine().put(url, data, options).wait()

    def put_many(
        self, items: Iterable[tuple[str, Memory]] | Mapping[str, Memory], **options: Unpack[WriteOptions]
    ) -> builtins.list[Written]:
        """Writes many `(url, data)` at once, and gives their results in order. The first error cancels the rest.

        An iterator may reuse its buffer, so what it yields is copied or sent before the next is taken, unless it is
        `bytes`. Pass a list to avoid that.

        >>> len(client.put_many({"s3://test/a": b"1", "s3://test/b": b"2"}))
        2
        """
        uploads = self._session.engine().put_many(items, options)
        results: builtins.list[Written] = []
        while call := uploads.next_round():
            results += call.wait()
        return results

    def download(
        self, url: str, path: Path, *, progress: Progress | None = None, **options: Unpack[ReadOptions]
    ) -> ObjectInfo:
        """Saves an object as a file, which gets its name only once it is whole and verified.

        `progress(done, total)` is called on this thread, up to 20 times a second and at the end.

        >>> client.download("s3://test/greeting", folder / "greeting").size
        12
        """
        return self._session.engine().download(url, path, options).wait(progress)

    def upload(
        self, path: Path, url: str, *, progress: Progress | None = None, **options: Unpack[WriteOptions]
    ) -> Written:
        """Writes an object from a file. `progress` is as for `download`.

        >>> written = client.upload(__file__, "s3://test/source.py", content_type="text/x-python")
        """
        refuse_folder(url, path)
        return self._session.engine().upload(path, url, options).wait(progress)

    def sync(
        self,
        source: Path,
        destination: Path,
        *,
        delete: bool = False,
        compare: Comparison = "time",
        exclude: str | Iterable[str] = (),
        include: str | Iterable[str] = (),
        dry_run: bool = False,
    ) -> SyncSummary:
        """Copies what is missing or differs, between a folder and a prefix or between two prefixes, as `aws s3 sync`.

        `include` takes back what the patterns of `exclude` leave out. `delete` removes what the source lacks.

        >>> client.sync("s3://test/", folder, exclude="*", include="greet*").transferred
        1
        """
        return self._session.engine().sync(source, destination, delete, compare, exclude, include, dry_run).wait()

    @overload
    def open(  # type: ignore[overload-overlap]
        self, url: str, mode: Literal["rb"] = "rb", *, buffering: Literal[0], **options: Unpack[OpenOptions]
    ) -> RawReader: ...
    @overload
    def open(
        self, url: str, mode: Literal["rb"] = "rb", *, buffering: int = -1, **options: Unpack[OpenOptions]
    ) -> Reader: ...
    @overload
    def open(
        self, url: str, mode: Literal["wb", "xb"], *, size: int | None = None, **options: Unpack[OpenOptions]
    ) -> Writer: ...
    @overload
    def open(
        self,
        url: str,
        mode: Literal["r", "rt"],
        *,
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        **options: Unpack[OpenOptions],
    ) -> io.TextIOWrapper: ...
    @overload
    def open(
        self,
        url: str,
        mode: Literal["w", "wt", "x", "xt"],
        *,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        **options: Unpack[OpenOptions],
    ) -> TextWriter: ...
    @overload
    def open(
        self,
        url: str,
        mode: str,
        *,
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        size: int | None = None,
        **options: Unpack[OpenOptions],
    ) -> Any: ...
    def open(
        self,
        url: str,
        mode: str = "rb",
        *,
        buffering: int = -1,
        encoding: str | None = None,
        errors: str | None = None,
        newline: str | None = None,
        size: int | None = None,
        **options: Unpack[OpenOptions],
    ) -> Any:
        """Opens an object as a file, in the mode `r`, `w` or `x`, with `b` for bytes. Text is UTF-8 by default.

        A reader seeks, and keeps to one version. A writer publishes only at a clean `close`: an exception in its `with`
        block, `abort` or a lost reference leaves the object as it was. `size` is the exact count of bytes to write.

        >>> with client.open("s3://test/notes", "w") as file:
        ...     print("first line", file=file)
        >>> with client.open("s3://test/notes", "rb") as file:
        ...     file.seek(6), file.read(4)
        (6, b'line')
        """
        return _files.open_file(self._session, url, mode, buffering, (encoding, errors, newline), size, options)

    def head(self, url: str, **options: Unpack[ReadOptions]) -> ObjectInfo:
        """Describes an object.

        >>> client.head("s3://test/greeting").size
        12
        """
        return self._session.engine().head(url, options).wait()

    def list(
        self,
        prefix: str,
        *,
        delimiter: str | None = None,
        start_after: str | None = None,
        page_size: int | None = None,
        **options: Unpack[CallOptions],
    ) -> Iterator[ListEntry]:
        """Yields the objects whose URL starts with `prefix`, by key, from after the key `start_after`.

        With a `delimiter`, those that have it further on are folded into one entry for each prefix.

        >>> [entry.key for entry in client.list("s3://test/gr", delimiter="/")]
        ['greeting']
        """
        return _drain(self._session.engine().list(prefix, delimiter, start_after, page_size, options))

    def list_versions(
        self, prefix: str, *, delimiter: str | None = None, **options: Unpack[CallOptions]
    ) -> Iterator[VersionEntry]:
        """As `list`, with every version and delete marker, the newest first."""
        return _drain(self._session.engine().list_versions(prefix, delimiter, options))

    def copy(
        self, source: str, destination: str, *, source_version_id: str | None = None, **options: Unpack[WriteOptions]
    ) -> Written:
        """Copies an object within the server. The conditions are on the destination.

        >>> client.copy("s3://test/greeting", "s3://test/copy").url
        's3://test/copy'
        """
        refuse_folder(destination, source)
        return self._session.engine().copy(source, destination, source_version_id, options).wait()

    def delete(self, url: str, *, version_id: str | None = None, **options: Unpack[CallOptions]) -> None:
        """Deletes an object. That there is none is no error.

        >>> client.delete("s3://test/greeting")
        """
        self._session.engine().delete(url, version_id, options).wait()

    def delete_many(self, urls: Iterable[str]) -> None:
        """Deletes objects, hundreds with each request, and stops at the first error.

        >>> client.delete_many(entry.url for entry in client.list("s3://test/"))
        """
        deletions = self._session.engine().delete_many(urls)
        while call := deletions.next_round():
            call.wait()

    def presign(
        self,
        url: str,
        *,
        method: str = "GET",
        expires_in: float = 3600,
        version_id: str | None = None,
        query: Mapping[str, str] | None = None,
        **options: Unpack[CallOptions],
    ) -> str:
        """Gives a URL that allows one kind of request for `expires_in` seconds. Its user must send any `headers`.

        >>> "X-Amz-Expires=60" in client.presign("s3://test/greeting", expires_in=60)
        True
        """
        return self._session.engine().presign(url, method, expires_in, version_id, query, options).wait()

    def list_buckets(self, **options: Unpack[CallOptions]) -> Iterator[BucketEntry]:
        """Yields the buckets.

        >>> [bucket.name for bucket in client.list_buckets()]
        ['test']
        """
        return _drain(self._session.engine().list_buckets(options))

    def create_bucket(self, bucket: str, **options: Unpack[CallOptions]) -> None:
        """Makes a bucket, given as `name` or `s3://name`."""
        self._session.engine().create_bucket(bucket, options).wait()

    def delete_bucket(self, bucket: str, **options: Unpack[CallOptions]) -> None:
        """Deletes an empty bucket, given as `name` or `s3://name`."""
        self._session.engine().delete_bucket(bucket, options).wait()

    def as_async(self) -> AsyncClient:
        """The same client for asyncio. The two share their threads and connections, and close together."""
        from ._async_client import AsyncClient

        return AsyncClient._sharing(self._session)

    def close(self) -> None:
        """Cancels every call and file, and waits up to 5 s until their uploads are aborted."""
        if engine := self._session.close():
            engine.close(CLEAN_UP_SECONDS).wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _open_model(self, url: str) -> _native.Model:
        return self._session.engine().open_model(url).wait()

    def _load_tensors(
        self, model: _native.Model, placements: Iterable[tuple[str, Memory, tuple[int, int, int] | None]]
    ) -> None:
        """Fills each `(name, destination, None or (dimension, start, stop))`."""
        self._session.engine().load_tensors(model, placements).wait()


def _drain(stream: _native.Stream, return_exceptions: bool = False) -> Iterator[Any]:
    try:
        while results := stream.take(return_exceptions).wait():
            results.reverse()
            # Each is let go as it is yielded, so that the caller decides how long its memory lives.
            while results:
                yield results.pop()
    finally:
        stream.close()
