"""Drives one Python client through one workload, and prints what it cost as a line of JSON.

The CPU is that of every thread and worker process, from making the client to the last byte. Imports come before.
"""

import argparse
import importlib
import json
import os
import resource
import time
import zlib

from job import Job


def cpu_seconds() -> float:
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("client", help="a module of this folder, such as with_obstore")
    parser.add_argument("work", help="a function of that module")
    parser.add_argument("endpoint")
    for number in ("objects", "size", "requests", "callers"):
        parser.add_argument(number, type=int)
    arguments = vars(parser.parse_args())
    work = getattr(importlib.import_module(arguments.pop("client")), arguments.pop("work"))
    job = Job(**arguments)
    if work.__name__ == "into_array":
        # Written to, so that its pages exist.
        job.array = memoryview(bytearray(b"\1") * job.size)

    start, cpu_before = time.monotonic(), cpu_seconds()
    result = work(job)
    line = {"seconds": time.monotonic() - start, "cpu_seconds": cpu_seconds() - cpu_before, "requests": job.requests}
    # A workload of many objects gives a count of bytes, and one of a single object gives the bytes.
    moved = {"bytes": result} if isinstance(result, int) else {"bytes": len(result), "crc32": zlib.crc32(result)}
    print(json.dumps(line | moved), flush=True)
    # obstore's threads can abort an interpreter that is shutting down.
    os._exit(0)


if __name__ == "__main__":
    main()
