"""Translates s3fs's options, and the boto parameters inside them. What cannot be honoured is refused by name."""

from collections.abc import Mapping
from datetime import UTC, datetime
from email.utils import format_datetime
from typing import Any

from objring import InvalidInputError, WriteOptions

# Options, by the name that the client has for them.
_SETTINGS = {
    "anon": "anonymous",
    "aws_access_key_id": "access_key_id",
    "aws_secret_access_key": "secret_access_key",
    "aws_session_token": "session_token",
    "endpoint_url": "endpoint",
    "key": "access_key_id",
    "password": "secret_access_key",
    "read_timeout": "stall_timeout",
    "region_name": "region",
    "requester_pays": "request_payer",
    "secret": "secret_access_key",
    "token": "session_token",
    "username": "access_key_id",
}
# These tune what objring tunes for itself, and change no result.
_NEEDLESS = {
    "cache_regions",
    "default_fill_cache",
    "fixed_upload_size",
    "local_expiry_check",
    "max_concurrency",
    "max_pool_connections",
    "request_checksum_calculation",
    "response_checksum_validation",
    "tcp_keepalive",
    "use_ssl",
    "user_agent",
    "user_agent_extra",
    # aiohttp's, which datasets gives to every file system.
    "requote_redirect_url",
    "trust_env",
}

# A copy keeps its source's, unless the call itself gives others.
_DESCRIBING_HEADERS = {
    "CacheControl": "cache-control",
    "ContentDisposition": "content-disposition",
    "ContentEncoding": "content-encoding",
    "ContentLanguage": "content-language",
    "Expires": "expires",
    "Tagging": "x-amz-tagging",
    "WebsiteRedirectLocation": "x-amz-website-redirect-location",
}
_HEADERS = _DESCRIBING_HEADERS | {
    "ACL": "x-amz-acl",
    "BucketKeyEnabled": "x-amz-server-side-encryption-bucket-key-enabled",
    "GrantFullControl": "x-amz-grant-full-control",
    "GrantRead": "x-amz-grant-read",
    "GrantReadACP": "x-amz-grant-read-acp",
    "GrantWriteACP": "x-amz-grant-write-acp",
    "MetadataDirective": "x-amz-metadata-directive",
    "SSEKMSEncryptionContext": "x-amz-server-side-encryption-context",
    "SSEKMSKeyId": "x-amz-server-side-encryption-aws-kms-key-id",
    "ServerSideEncryption": "x-amz-server-side-encryption",
}
_KEYWORDS = ("ContentType", "IfMatch", "IfNoneMatch", "Metadata", "StorageClass")
_LOWER_CASE = {"acl": "ACL", "content_type": "ContentType", "metadata": "Metadata", "storage_class": "StorageClass"}


def client_settings(options: Mapping[str, Any]) -> dict[str, Any]:
    """The keywords for a `Client`. A name that s3fs lacks is left for the client to know or refuse."""
    settings: dict[str, Any] = {}
    for name, value in _flatten(options):
        if settings.setdefault(name, value) != value:
            raise InvalidInputError(f"the options give two different values for {name}")
    if settings.get("anonymous"):
        # pandas adds anon=True to the options that it has, after a refusal.
        for name in ("access_key_id", "secret_access_key", "session_token"):
            settings.pop(name, None)
    return settings


def _flatten(options: Mapping[str, Any]) -> list[tuple[str, Any]]:
    settings: list[tuple[str, Any]] = []
    for name, value in options.items():
        match name, value:
            case (_, None) | ("anon" | "requester_pays", False) | ("verify", True) | ("signature_version", "s3v4"):
                pass
            case "client_kwargs" | "config_kwargs" | "s3", Mapping():
                settings += _flatten(value)
            case "addressing_style", _:
                settings.append(("addressing", value))
            case "retries", {"total_max_attempts": attempts}:
                settings.append(("max_attempts", attempts))
            case "retries", {"max_attempts": retries}:
                # Here boto does not count the first attempt.
                settings.append(("max_attempts", retries + 1))
            case "retries", Mapping():
                pass
            case "verify", False:
                raise InvalidInputError("objring always verifies certificates: give verify the path of a CA bundle")
            case "verify", _:
                settings.append(("ca_bundle", value))
            case "signature_version", _:
                raise InvalidInputError("signature_version can only be 's3v4': for unsigned requests use anon=True")
            case "proxies", _:
                raise InvalidInputError("objring takes no proxies option: set HTTPS_PROXY or HTTP_PROXY")
            case "session", _:
                raise InvalidInputError("objring takes no botocore session: give profile, or key and secret")
            case _ if name not in _NEEDLESS:
                settings.append((_SETTINGS.get(name, name), value))
    return settings


def boto_parameters(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Picks boto's parameters from a call's keywords. The rest are hints meant for other file systems."""
    named = {_LOWER_CASE.get(name, name): value for name, value in keywords.items() if value not in (None, False)}
    parameters = named.pop("s3_additional_kwargs", {})
    return (boto_parameters(parameters) if parameters else {}) | {
        name: value for name, value in named.items() if name[:1].isupper()
    }


def for_copies(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a file system's parameters that apply to a copy."""
    describing = {"ContentType", "Metadata", *_DESCRIBING_HEADERS}
    return {name: value for name, value in parameters.items() if name not in describing}


def write_options(parameters: Mapping[str, Any]) -> WriteOptions:
    # Every upload has a checksum already.
    if unknown := parameters.keys() - {"ChecksumAlgorithm", *_KEYWORDS, *_HEADERS}:
        raise InvalidInputError(f"objring's file system does not take the S3 parameter {', '.join(sorted(unknown))}")
    return {
        "content_type": parameters.get("ContentType"),
        "if_match": parameters.get("IfMatch"),
        "if_none_match": parameters.get("IfNoneMatch"),
        "metadata": parameters.get("Metadata"),
        "storage_class": parameters.get("StorageClass"),
        "headers": {_HEADERS[name]: _header_value(value) for name, value in parameters.items() if name in _HEADERS},
    }


def _header_value(value: object) -> str:
    if isinstance(value, datetime):
        # boto takes a time with no zone for UTC.
        return format_datetime(value.replace(tzinfo=value.tzinfo or UTC).astimezone(UTC), usegmt=True)
    return "true" if value is True else str(value)
