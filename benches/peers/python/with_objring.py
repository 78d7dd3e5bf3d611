"""objring, with default settings."""

import asyncio

from job import Job
from objring import AsyncClient, Client


def coroutines(job: Job) -> int:
    return asyncio.run(job.in_coroutines(AsyncClient(endpoint=job.endpoint).get, job.urls()))


def get_many(job: Job) -> int:
    return sum(map(len, Client(endpoint=job.endpoint).get_many(job.urls())))


def into_new_memory(job: Job) -> memoryview:
    return memoryview(Client(endpoint=job.endpoint).get(job.urls()[0]))


def into_array(job: Job) -> memoryview:
    Client(endpoint=job.endpoint).get_into(job.urls()[0], job.array)
    return job.array
