"""S3 for fsspec, and so for pandas, pyarrow, Dask and datasets.

Installing objring registers `objring://`. `register_s3` takes over `s3://` too.

>>> import fsspec
>>> fs = fsspec.filesystem("objring", **client.settings)
>>> fs.cat_file("objring://test/greeting", start=-5)
b'world'
"""

import fsspec

from ._async_file import ObjringAsyncFile
from ._file_system import ObjringFileSystem
from ._files import ObjringReadFile, ObjringWriteFile

__all__ = [
    "ObjringAsyncFile",
    "ObjringFileSystem",
    "ObjringReadFile",
    "ObjringS3FileSystem",
    "ObjringWriteFile",
    "register_s3",
]


class ObjringS3FileSystem(ObjringFileSystem):
    """The same file system under s3fs's protocols, by which fsspec's config and datasets look up its options."""

    protocol = ("s3", "s3a")


def register_s3() -> None:
    """Makes `s3://` and `s3a://` mean objring in this process, in place of s3fs."""
    for protocol in ObjringS3FileSystem.protocol:
        fsspec.register_implementation(protocol, ObjringS3FileSystem, clobber=True)
