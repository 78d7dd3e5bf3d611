"""boto3, with a thread and a connection for each caller, since it has no coroutines."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import boto3
from botocore.config import Config
from job import BUCKET, Job


def connect(job: Job) -> Any:
    return boto3.client("s3", endpoint_url=job.endpoint, config=Config(max_pool_connections=job.callers))


def body(client: Any, key: str) -> Any:
    return client.get_object(Bucket=BUCKET, Key=key)["Body"]


def coroutines(job: Job) -> int:
    client = connect(job)
    with ThreadPoolExecutor(job.callers) as threads:
        return sum(threads.map(lambda key: len(body(client, key).read()), job.keys()))


def into_new_memory(job: Job) -> memoryview:
    return memoryview(body(connect(job), job.keys()[0]).read())


def into_array(job: Job) -> memoryview:
    return job.fill(body(connect(job), job.keys()[0]).iter_chunks(1 << 20))
