"""What the adapters share."""

from ._async_client import AsyncClient
from ._client import Client
from ._errors import InvalidTypeError


def blocking_client(client: Client | AsyncClient | None) -> Client:
    """The client that an adapter was given, or a new one. Nothing there would await an `AsyncClient`'s calls."""
    if client is None:
        return Client()
    if not isinstance(client, Client | AsyncClient):
        raise InvalidTypeError(f"client is an objring.Client, not a {type(client).__module__}.{type(client).__name__}")
    return client.as_sync() if isinstance(client, AsyncClient) else client
