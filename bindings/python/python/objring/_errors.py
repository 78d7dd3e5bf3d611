"""The errors. Each derives from `Error`, and from the built-in class that means the same."""

import errno
from typing import ClassVar


class Error(Exception):
    """The base of objring's errors. All of them pickle.

    Attributes:
        url: The object or bucket that the call was for.
        status: The HTTP status, if the server answered.
        code: The S3 error code, such as `NoSuchKey`. Replies to HEAD carry none.
        request_id: The server's id for the request.
    """

    url: str | None = None
    status: int | None = None
    code: str | None = None
    request_id: str | None = None


class _SystemError(Error, OSError):
    _errno: ClassVar[int] = errno.EIO

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.errno = self._errno


class NotFoundError(_SystemError, FileNotFoundError):
    """There is no such key, bucket or version."""

    _errno = errno.ENOENT


class PermissionDeniedError(_SystemError, PermissionError):
    """The server refused the credentials, the signature or the access."""

    _errno = errno.EACCES


class CredentialsError(_SystemError, PermissionError):
    """No credentials could be had."""

    _errno = errno.EACCES


class PreconditionError(_SystemError):
    """A condition did not hold. A write that ends so has written nothing."""


class AlreadyExistsError(PreconditionError, FileExistsError):
    """The object or bucket that was to be created is there already."""

    _errno = errno.EEXIST


class NotModifiedError(_SystemError):
    """A read with `if_none_match` found the object unchanged."""


class ObjectChangedError(_SystemError):
    """The object, or the file being uploaded, was replaced during the transfer."""


class ConflictError(_SystemError):
    """The call met another one, or the bucket is not empty."""


class ChecksumMismatchError(_SystemError):
    """The bytes do not match their checksum."""


class OutcomeUnknownError(_SystemError):
    """A conditional write may or may not have been applied: its reply was lost."""


class ServiceError(_SystemError):
    """The server answered with an error that has no class of its own, or broke the protocol."""


class ThrottledError(ServiceError):
    """The server kept asking for fewer requests."""


class NotSupportedError(_SystemError):
    """The server lacks the call, or would ignore a condition. Nothing was changed."""

    _errno = errno.EOPNOTSUPP


class NetworkError(_SystemError, ConnectionError):
    """Connecting, TLS, a proxy or RDMA failed, or the connection ended too soon."""


class TimedOutError(_SystemError, TimeoutError):
    """A deadline passed: for connecting, for silence or for the whole call."""

    _errno = errno.ETIMEDOUT


class LocalError(_SystemError):
    """A local file or system call failed."""


class LocalNotFoundError(LocalError, FileNotFoundError):
    """A local file or folder is missing."""

    _errno = errno.ENOENT


class LocalPermissionError(LocalError, PermissionError):
    """A local file or folder may not be used."""

    _errno = errno.EACCES


class InvalidInputError(Error, ValueError):
    """An argument or a setting is wrong. Nothing was sent."""


class InvalidTypeError(InvalidInputError, TypeError):
    """An argument is of a kind that cannot serve, such as a read-only destination. Nothing was sent."""


class InvalidRangeError(Error, ValueError):
    """A range that must be filled whole runs past the end of the object."""


class BufferTooSmallError(Error, ValueError):
    """The bytes asked for do not fit the destination, which is left as it was."""


class LimitExceededError(Error, ValueError):
    """A documented limit would be passed."""


class InvalidModelError(Error, ValueError):
    """A model's header or index breaks the rules of its format."""


class ClosedError(Error, ValueError):
    """The client or file is closed."""


class MemoryFullError(Error, MemoryError):
    """Uncollected results and unfinished writers hold the memory that the call needs."""


class GpuError(Error, RuntimeError):
    """A GPU cannot be opened, has failed or is stuck."""


class ForkedError(Error, RuntimeError):
    """A writer, an iterator or a server was made before a fork, and this is the child."""
