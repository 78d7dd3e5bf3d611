"""What `Client` and `AsyncClient` have in common: settings, counters and pickling."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Self

from ._errors import InvalidInputError
from ._session import KEYS, Session
from ._types import Setting


class BaseClient:
    _session: Session

    def __init__(
        self,
        endpoint: str | None = None,
        region: str | None = None,
        profile: str | None = None,
        threads: int | None = None,
        memory_limit: int | str | None = None,
        *,
        access_key_id: str | None = None,
        secret_access_key: str | None = None,
        session_token: str | None = None,
        anonymous: bool = False,
        **settings: Setting,
    ) -> None:
        """Starts a client, and makes no request. What is not given is found as the AWS CLI finds it.

        Args:
            endpoint: The URL of a server other than AWS.
            region: The region to sign for.
            profile: A profile of the AWS config files.
            threads: The I/O threads. By default half the CPUs, up to 8, and one in a worker process.
            memory_limit: Bytes, or text such as "2G", for what is in flight. By default a quarter of the memory, and a
                share of that in a worker process.
            access_key_id: With `secret_access_key` and perhaps `session_token`, keys that replace the AWS chain. They
                are part of the client's pickle.
            anonymous: Signs no request.
            settings: Any other setting by name, such as `part_size="16M"`, `max_attempts=3`, `stall_timeout=10` or
                `request_payer=True`. A duration is in seconds, a `timedelta`, or text such as "500ms".
        """
        self._session = Session(
            {
                "endpoint": endpoint,
                "region": region,
                "profile": profile,
                "threads": threads,
                "memory_limit": memory_limit,
                "access_key_id": access_key_id,
                "secret_access_key": secret_access_key,
                "session_token": session_token,
                "anonymous": anonymous or None,
                **settings,
            }
        )
        self._session.engine()

    @classmethod
    def _sharing(cls, session: Session) -> Self:
        client = cls.__new__(cls)
        client._session = session
        return client

    @property
    def settings(self) -> Mapping[str, Any]:
        """The settings that were given. `Client(**client.settings)` makes another like it."""
        return MappingProxyType(self._session.settings)

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._session.closed

    def stats(self) -> dict[str, Any]:
        """The counters and gauges of this process, such as `calls`, `retries`, `bytes_received` and `memory_used`.

        >>> client.stats()["failed_calls"]
        0
        """
        return self._session.engine().stats()

    def __repr__(self) -> str:
        shown = (f"{name}={'...' if name in KEYS else repr(value)}" for name, value in self.settings.items())
        return f"objring.{type(self).__name__}({', '.join(shown)})"


def refuse_folder(destination: object, source: object) -> None:
    """One who means "into this folder" would write each file over the last, under a key that tools hide."""
    if str(destination).endswith("/") and not str(source).endswith("/"):
        raise InvalidInputError(f"{destination} is a folder: add the object's name")
