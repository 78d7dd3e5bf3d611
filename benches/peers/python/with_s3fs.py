"""s3fs, with a connection for each caller."""

import asyncio

from job import Job
from s3fs import S3FileSystem


def coroutines(job: Job) -> int:
    async def run() -> int:
        config = {"max_pool_connections": job.callers}
        files = S3FileSystem(endpoint_url=job.endpoint, asynchronous=True, config_kwargs=config)
        session = await files.set_session()
        total = await job.in_coroutines(files._cat_file, job.urls())
        await session.close()
        return total

    return asyncio.run(run())


def into_new_memory(job: Job) -> memoryview:
    return memoryview(S3FileSystem(endpoint_url=job.endpoint).cat_file(job.urls()[0]))


def into_array(job: Job) -> memoryview:
    with S3FileSystem(endpoint_url=job.endpoint).open(job.urls()[0], cache_type="none") as file:
        return job.fill(iter(lambda: file.read(8 << 20), b""))
