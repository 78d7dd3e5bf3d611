"""Map datasets in a DataLoader with two workers. A sample becomes its length, so that only fetching is measured."""

import objring
import objring.torch
import s3torchconnector
from job import Job
from torch.utils.data import DataLoader, Dataset


def load(dataset: Dataset[int], job: Job) -> int:
    loader = DataLoader(dataset, batch_size=job.callers, num_workers=2, multiprocessing_context="fork")
    return sum(int(batch.sum()) for batch in loader)


def with_objring(job: Job) -> int:
    client = objring.Client(endpoint=job.endpoint)
    return load(objring.torch.MapDataset.from_objects(job.urls(), client=client, transform=len), job)


def with_s3torchconnector(job: Job) -> int:
    dataset = s3torchconnector.S3MapDataset.from_objects(
        job.urls(),
        region="us-east-1",
        endpoint=job.endpoint,
        transform=lambda sample: len(sample.read()),
        s3client_config=s3torchconnector.S3ClientConfig(force_path_style=True),
    )
    return load(dataset, job)
