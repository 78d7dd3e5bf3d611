"""Everything that is measured, in order, with its targets."""

from dataclasses import dataclass, replace

from .contest import LIBRARIES
from .copying import Copying
from .objects import GIB, KIB, MIB, Objects
from .targets import (
    BEST_PEER,
    Target,
    cpu,
    flat,
    keeps_up,
    lead,
    near_floor,
    p999,
    requests_sent,
    resident_mib,
    seconds,
)
from .workload import Variant, Workload


@dataclass(frozen=True)
class Contest:
    group: str
    name: str
    work: Workload | Copying
    targets: list[Target]


@dataclass(frozen=True)
class CargoBench:
    """A `cargo bench` target, which takes its own turns and prints its own figures."""

    name: str

    @property
    def group(self) -> str:
        return self.name


Section = Contest | CargoBench

SMALL = Workload(Objects(1000, 4 * KIB), 30_000, 256)
MEDIUM = Workload(Objects(256, MIB), 2000, 64)
LARGE = Workload(Objects(1, GIB), 3, 16)
WITH_FLOOR = (*LIBRARIES, "floor")
UPLOADERS = ("object_store", "aws-sdk-s3")

TOKIO = Variant(("--api=tokio",))
# A Vec starts 16 bytes into a page, which is the worst case for the kernel's copy on some processors.
OFFSETS = {f"offset {offset}": Variant((f"--offset={offset}",)) for offset in (16, 1001)}
OFFSET_LEADS = [target for name in OFFSETS for target in lead(2, name)]
COPY_TARGETS = [
    Target("CPU over {peer}'s", cpu, "objring", BEST_PEER, at_most=2 / 3),
    Target("Time over {peer}'s", seconds, "objring", BEST_PEER, at_most=1),
]


def on_nginx(name: str, work: Workload, targets: list[Target]) -> Contest:
    """Each of these runs on epoll as well."""
    on_epoll = Target("CPU over io_uring's", cpu, "epoll", "objring", at_most=1.3)
    variants = {**work.variants, "epoll": Variant(driver="epoll")}
    return Contest("nginx", name, replace(work, variants=variants), [*targets, on_epoll])


SECTIONS: list[Section] = [
    on_nginx(
        "small",
        replace(SMALL, rivals=WITH_FLOOR, variants={"tokio": TOKIO}),
        [*lead(3), near_floor(1.35), *lead(2.3, "tokio")],
    ),
    on_nginx(
        "medium", replace(MEDIUM, rivals=WITH_FLOOR, variants=OFFSETS), [*lead(2), near_floor(1.2), *OFFSET_LEADS]
    ),
    on_nginx("large", replace(LARGE, rivals=WITH_FLOOR, variants=OFFSETS), [*lead(2), near_floor(1.2), *OFFSET_LEADS]),
    on_nginx(
        "crowd",
        Workload(
            SMALL.objects,
            40_000,
            10_000,
            rivals=WITH_FLOOR,
            variants={"10,000 sockets": Variant(("--connections=10000",))},
        ),
        [
            *lead(4),
            Target("MiB resident", resident_mib, "objring", at_most=128),
            Target("Sockets", lambda run: run["connections"], "10,000 sockets", at_least=10_000),
            near_floor(1.35, "10,000 sockets"),
            keeps_up("10,000 sockets"),
        ],
    ),
    on_nginx(
        "tls-small",
        replace(SMALL, server="nginx-tls", variants={"epoll and tokio": replace(TOKIO, driver="epoll")}),
        [*lead(2.5), *lead(1.8, "epoll and tokio")],
    ),
    on_nginx("tls-large", replace(LARGE, server="nginx-tls", requests=2), lead(1.5)),
    on_nginx("put-small", replace(SMALL, call="put", requests=20_000, rivals=UPLOADERS), lead(2.5)),
    on_nginx("put-medium", Workload(Objects(64, 4 * MIB), 400, 16, call="put", rivals=UPLOADERS), lead(1.1)),
    Contest("trait", "trait-small", replace(SMALL, through_trait="bytes"), lead(2)),
    Contest("trait", "trait-medium", replace(MEDIUM, through_trait="bytes"), lead(2)),
    Contest("trait", "trait-medium-stream", replace(MEDIUM, through_trait="stream"), lead(2)),
    # MinIO is far slower than nginx, so these are shorter.
    Contest("minio", "minio-small", replace(SMALL, server="minio", requests=4000), lead(3)),
    Contest("minio", "minio-medium", replace(MEDIUM, server="minio", requests=768), lead(2)),
    Contest("minio", "minio-large", replace(LARGE, server="minio", requests=1), lead(2)),
    Contest(
        "flat",
        "flat",
        replace(
            SMALL,
            requests=100_000,
            rivals=(),
            variants={"1,000,000 requests": Variant(requests=1_000_000), "two threads": Variant(threads=2)},
        ),
        [*flat("1,000,000 requests", "100,000"), *flat("two threads", "one")],
    ),
    Contest("copy", "copy-many", Copying(Objects(10_000, 256 * KIB)), COPY_TARGETS),
    Contest("copy", "copy-large", Copying(Objects(1, 5 * GIB)), COPY_TARGETS),
    Contest(
        "tail",
        "tail",
        Workload(SMALL.objects, 10_000, 64, server="slow-tail", rivals=("object_store",)),
        [
            Target("Times lower p99.9 than {peer}", p999, BEST_PEER, "objring", at_least=5),
            Target("Requests over {peer}'s", requests_sent, "objring", BEST_PEER, at_most=1.05),
        ],
    ),
    CargoBench("latency"),
    CargoBench("service"),
    CargoBench("micro"),
]
