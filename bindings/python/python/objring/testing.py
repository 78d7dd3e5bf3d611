"""An S3 server in this process, for your own tests.

>>> with Server() as server, server.client() as client:
...     fault = server.inject("error", status=503, code="SlowDown", method="PUT", key="greeting", times=2)
...     written = client.put("s3://test/greeting", b"hello")
...     [request.status for request in server.requests() if request.target == "/test/greeting"]
[503, 503, 200]
"""

from dataclasses import dataclass, field
from typing import Any, Literal, Self

from . import _native
from ._async_client import AsyncClient
from ._client import Client
from ._errors import InvalidInputError
from ._native import Fault

__all__ = ["Fault", "Request", "Server"]

_KEY_ID = "testing"
_SECRET = "testing"
_REGION = "us-east-1"


@dataclass(frozen=True, slots=True)
class Request:
    """A request that the server has had. `target` is its path and query, and `status` is 0 if it got no reply."""

    method: str
    target: str
    status: int
    _logged: _native.LoggedRequest = field(repr=False, compare=False)

    def header(self, name: str) -> str | None:
        """The value of one of its headers."""
        return self._logged.header(name)


class Server:
    """Keeps objects in memory, and listens on a free port of 127.0.0.1. It starts with the empty bucket `test`.

    It runs on threads of its own, so other processes and any S3 client can use it.
    """

    def __init__(
        self,
        *,
        access_key_id: str | None = None,
        secret_access_key: str | None = None,
        port: int = 0,
        storage_limit: int | None = None,
        latency: float = 0,
        record_requests: bool = True,
    ) -> None:
        """Starts the server.

        Args:
            access_key_id: With `secret_access_key`, the only keys that it accepts. By default it checks none.
            port: The port, in place of a free one.
            storage_limit: The most bytes that it keeps.
            latency: Seconds to wait before each reply.
            record_requests: Whether it keeps the log that `requests` gives.
        """
        if (access_key_id is None) != (secret_access_key is None):
            raise InvalidInputError("access_key_id and secret_access_key must be given together")
        keys = None if access_key_id is None or secret_access_key is None else (access_key_id, secret_access_key)
        self._keys = keys or (_KEY_ID, _SECRET)
        self._server = _native.Server(keys, port, storage_limit, latency, record_requests)
        self._endpoint = self._server.endpoint()

    @property
    def endpoint(self) -> str:
        """Its URL, such as `http://127.0.0.1:40123`."""
        return self._endpoint

    @property
    def settings(self) -> dict[str, Any]:
        """The keywords for a `Client` of this server."""
        key_id, secret = self._keys
        return {"endpoint": self.endpoint, "region": _REGION, "access_key_id": key_id, "secret_access_key": secret}

    @property
    def environment(self) -> dict[str, str]:
        """The variables that send a client with no settings here, be it objring's, boto3's or the AWS CLI."""
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ENDPOINT_URL_S3": self.endpoint,
            "AWS_REGION": _REGION,
            "AWS_ACCESS_KEY_ID": self._keys[0],
            "AWS_SECRET_ACCESS_KEY": self._keys[1],
        }

    @property
    def open_uploads(self) -> int:
        """The multipart uploads that are neither complete nor aborted."""
        return self._server.open_uploads()

    def client(self, **settings: Any) -> Client:
        """A new client of this server."""
        return Client(**self.settings | settings)

    def async_client(self, **settings: Any) -> AsyncClient:
        """A new client of this server, for asyncio."""
        return AsyncClient(**self.settings | settings)

    def inject(
        self,
        fault: Literal["error", "delay", "disconnect", "lose_reply", "cut_body", "stall_body", "damage_body"],
        *,
        status: int = 500,
        code: str = "InternalError",
        seconds: float = 1,
        offset: int = 0,
        method: str | None = None,
        bucket: str | None = None,
        key: str | None = None,
        key_prefix: str | None = None,
        parameter: str | None = None,
        after: int = 0,
        times: int | None = 1,
    ) -> Fault:
        """Makes something go wrong. The result counts its `hits`.

        Args:
            fault: `error` answers with `status` and `code`. `delay` first waits for `seconds`. `disconnect` closes the
                connection, and `lose_reply` does so after carrying the request out. At the `offset` of the reply's
                body, `cut_body` closes it, `stall_body` waits for `seconds`, and `damage_body` inverts a byte.
            method: With `bucket`, `key` and `key_prefix`, narrows the requests that it strikes.
            parameter: Only requests whose query has this, such as `uploadId` or `partNumber=2`.
            after: How many of them pass first.
            times: How many it strikes. `None` is all.
        """
        return self._server.inject(
            (fault, status, code, seconds, offset), (method, bucket, key, key_prefix, parameter), after, times
        )

    def clear_faults(self) -> None:
        """Removes every fault."""
        self._server.clear_faults()

    def requests(self) -> list[Request]:
        """The latest requests, oldest first."""
        return [Request(logged.method, logged.target, logged.status, logged) for logged in self._server.requests()]

    def clear_requests(self) -> None:
        """Empties the log."""
        self._server.clear_requests()

    def close(self) -> None:
        """Stops the server, and frees its objects. In a forked child it leaves the parent's server alone."""
        self._server.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
