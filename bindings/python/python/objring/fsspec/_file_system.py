"""The file system: its groups of calls put together, and the opening of files."""

from __future__ import annotations

import codecs
import contextlib
import io
import shutil
from collections.abc import Mapping
from typing import Any, Literal

from fsspec.core import get_compression

from objring import InvalidInputError, NotFoundError, TextWriter, Writer

from ._async_file import ObjringAsyncFile
from ._base import CHUNK_BYTES
from ._browsing import Browsing
from ._files import CompressingFile, ObjringReadFile, ObjringWriteFile
from ._paths import Place
from ._rearranging import Rearranging
from ._transfers import Transfers


class ObjringFileSystem(Browsing, Transfers, Rearranging):
    """S3 as an fsspec file system, blocking and async. It pickles as its options, and works in a forked child.

    A path is `bucket/key`, with or without `objring://` or `s3://`. A key that ends with a slash counts as a folder.

    Attributes:
        client: The `Client` that does the work.
    """

    protocol: str | tuple[str, ...] = "objring"

    def open(
        self,
        path: Any,
        mode: str = "rb",
        block_size: int | None = None,
        cache_options: dict[str, Any] | None = None,
        compression: str | None = None,
        **keywords: Any,
    ) -> Any:
        """Opens an object in the mode `r`, `w`, `x` or `a`, with `b` for bytes. Text is UTF-8 by default.

        A reader keeps to one version, and a writer publishes only at a clean `close`. Appending writes the whole
        object again, and fails if another has changed it meanwhile.
        """
        if "b" not in mode:
            encoding = keywords.pop("encoding", None) or "utf-8"
            codecs.lookup(encoding)
            text = encoding, keywords.pop("errors", None), keywords.pop("newline", None)
            file = self.open(path, mode.replace("t", "") + "b", block_size, cache_options, compression, **keywords)
            return io.TextIOWrapper(file, *text) if "r" in mode else TextWriter(file, *text, write_through=True)
        if "r" in mode:
            return super().open(path, mode, block_size, cache_options, compression, **keywords)
        compression = get_compression(self._strip_protocol(path), compression)
        file = super().open(path, mode, block_size, cache_options, **keywords)
        return file if compression is None else CompressingFile(file, compression)

    def _open(
        self,
        path: Any,
        mode: str = "rb",
        block_size: int | None = None,
        autocommit: bool = True,
        cache_options: dict[str, Any] | None = None,
        cache_type: str | None = None,
        version_id: str | None = None,
        **keywords: Any,
    ) -> ObjringReadFile | ObjringWriteFile:
        if mode == "rb":
            place = self._source(path, version_id)
            reader = self.client.open(place.url, "rb", version_id=place.version_id)
            block_size, cache_type = block_size or self.default_block_size, cache_type or self.default_cache_type
            return ObjringReadFile(self, reader.info, block_size, cache_type, cache_options, reader)
        place = self._target(path)
        if mode == "ab":
            writer = self._open_to_append(place, keywords)
        elif mode in ("wb", "xb"):
            writer = self.client.open(place.url, mode, **self._write_options(keywords))
        else:
            raise InvalidInputError(f"the mode is r, w, x or a, with b or t, and not {mode!r}")
        return ObjringWriteFile(self, place.path, mode, writer, autocommit)

    def _open_to_append(self, place: Place, keywords: Mapping[str, Any]) -> Writer:
        try:
            old = self.client.open(place.url, "rb")
        except NotFoundError:
            return self.client.open(place.url, "wb", **self._write_options(keywords, "create"))
        with old:
            options = self._write_options(
                keywords,
                IfMatch=old.info.etag,
                ContentType=old.info.content_type,
                Metadata=old.info.metadata,
                StorageClass=old.info.storage_class,
                **({"ContentEncoding": old.info.content_encoding} if old.info.content_encoding else {}),
            )
            with contextlib.ExitStack() as on_failure:
                writer = on_failure.enter_context(self.client.open(place.url, "wb", **options))
                shutil.copyfileobj(old, writer, CHUNK_BYTES)
                on_failure.pop_all()
        return writer

    async def open_async(
        self, path: Any, mode: Literal["rb", "wb", "xb"] = "rb", version_id: str | None = None, **keywords: Any
    ) -> ObjringAsyncFile:
        """Opens an object as a binary file for asyncio."""
        if keywords.get("compression"):
            raise InvalidInputError("open_async takes no compression")
        if mode == "rb":
            place = self._source(path, version_id)
            return ObjringAsyncFile(self, place.path, await self._client.open(place.url, version_id=place.version_id))
        place = self._target(path)
        return ObjringAsyncFile(
            self, place.path, await self._client.open(place.url, mode, **self._write_options(keywords))
        )
