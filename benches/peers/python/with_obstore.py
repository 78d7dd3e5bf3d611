"""obstore, with default settings."""

import asyncio
from collections.abc import Sized

from job import BUCKET, Job
from obstore.store import S3Store


def connect(job: Job) -> S3Store:
    return S3Store(BUCKET, endpoint=job.endpoint, client_options={"allow_http": True})


def coroutines(job: Job) -> int:
    store = connect(job)

    async def get(key: str) -> Sized:
        return await (await store.get_async(key)).bytes_async()

    return asyncio.run(job.in_coroutines(get, job.keys()))


def into_new_memory(job: Job) -> memoryview:
    return memoryview(connect(job).get(job.keys()[0]).bytes())


def into_array(job: Job) -> memoryview:
    return job.fill(connect(job).get(job.keys()[0]).stream(min_chunk_size=1 << 20))
