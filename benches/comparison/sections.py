"""Everything that is measured, in order, with its targets."""

from dataclasses import dataclass, replace

from .bindings import FromC, FromPython, every_client
from .contest import LIBRARIES
from .copying import Copying
from .files import FileDownload, FileUpload
from .objects import GIB, KIB, MIB, Objects
from .syncing import MILLION, Syncing
from .targets import (
    BEST_PEER,
    Target,
    cpu,
    flat,
    keeps_up,
    lead,
    minor,
    near_floor,
    p999,
    requests_sent,
    resident_mib,
)
from .workload import Tenants, Variant, Workload


@dataclass(frozen=True)
class Contest:
    group: str
    name: str
    work: Workload | Tenants | Copying | FileDownload | FileUpload | Syncing | FromC | FromPython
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
OFFSET_LEADS = minor(*(lead(2, name) for name in OFFSETS))
# A server works to give a checksum, and of the peers only the SDK asks for one.
UNVERIFIED = {"unverified": Variant(variables=("AWS_RESPONSE_CHECKSUM_VALIDATION=when_required",))}
FILE = Objects(1, GIB)
SYNC_LEADS = [lead(2), keeps_up("objring")]
ONE_LARGE = replace(LARGE, requests=1)


def on_nginx(name: str, work: Workload, targets: list[Target]) -> Contest:
    """Each of these runs on epoll as well."""
    on_epoll = Target("CPU over io_uring's", cpu, "epoll", "objring", at_most=1.3)
    variants = {**work.variants, "epoll": Variant(driver="epoll")}
    return Contest("nginx", name, replace(work, variants=variants), [*targets, *minor(keeps_up("objring"), on_epoll)])


def on_minio(name: str, work: Workload, times: float) -> Contest:
    targets = [lead(times), keeps_up("objring"), keeps_up("unverified")]
    return Contest("minio", name, replace(work, server="minio", variants=UNVERIFIED), targets)


def from_c(name: str, work: Workload, times: float) -> Contest:
    return Contest(
        "c", name, FromC(work), [Target("CPU over `bench`'s", cpu, "many-objects", "objring", at_most=times)]
    )


SECTIONS: list[Section] = [
    on_nginx(
        "small",
        replace(SMALL, rivals=WITH_FLOOR, variants={"tokio": TOKIO}),
        [lead(2.9), near_floor(1.3), lead(2.7, "tokio")],
    ),
    on_nginx(
        "medium", replace(MEDIUM, rivals=WITH_FLOOR, variants=OFFSETS), [lead(2), near_floor(1.05), *OFFSET_LEADS]
    ),
    on_nginx("large", replace(LARGE, rivals=WITH_FLOOR, variants=OFFSETS), [lead(2), near_floor(1.05), *OFFSET_LEADS]),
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
            lead(4.5),
            Target("MiB resident", resident_mib, "objring", at_most=96),
            *minor(
                Target("Sockets", lambda run: run["connections"], "10,000 sockets", at_least=10_000),
                near_floor(1.35, "10,000 sockets"),
                keeps_up("10,000 sockets"),
            ),
        ],
    ),
    on_nginx(
        "tls-small",
        replace(SMALL, server="nginx-tls", variants={"epoll and tokio": replace(TOKIO, driver="epoll")}),
        [lead(2.6), lead(2.3, "epoll and tokio")],
    ),
    on_nginx("tls-large", replace(LARGE, server="nginx-tls", requests=2), [lead(2)]),
    on_nginx("put-small", replace(SMALL, call="put", requests=20_000, rivals=UPLOADERS), [lead(3)]),
    on_nginx("put-medium", Workload(Objects(64, 4 * MIB), 400, 16, call="put", rivals=UPLOADERS), [lead(1)]),
    Contest("trait", "trait-small", replace(SMALL, through_trait="bytes"), [lead(2)]),
    Contest("trait", "trait-medium", replace(MEDIUM, through_trait="bytes"), [lead(2)]),
    Contest("trait", "trait-medium-stream", replace(MEDIUM, through_trait="stream"), [lead(1.9)]),
    # MinIO is far slower than nginx, so these are shorter.
    on_minio("minio-small", replace(SMALL, requests=4000), 2.6),
    on_minio("minio-medium", replace(MEDIUM, requests=768), 1.6),
    on_minio("minio-large", ONE_LARGE, 1.7),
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
    Contest("flat", "tenants", Tenants(replace(SMALL, requests=100_000)), flat("1,000 tenants", "one")[:1]),
    Contest(
        "copy",
        "copy-many",
        Copying(Objects(10_000, 256 * KIB)),
        [lead(1.5), *minor(keeps_up("objring"))],
    ),
    Contest("copy", "copy-to-tmpfs", FileDownload(FILE, on_disk=False), [near_floor(1.1)]),
    Contest("copy", "copy-to-disk", FileDownload(FILE, on_disk=True), [near_floor(1.15), lead(1), lead(2, "direct")]),
    Contest("copy", "copy-up", FileUpload(FILE), [Target("CPU over memory's", cpu, "objring", "memory", at_most=1.4)]),
    Contest(
        "sync",
        "sync-same",
        Syncing(Objects(100_000, 16), on_minio=False),
        [*SYNC_LEADS, Target("Peak memory over that of 100,000", resident_mib, MILLION, "objring", at_most=1.2)],
    ),
    Contest("sync", "sync-same-minio", Syncing(Objects(100_000, 16), on_minio=True), SYNC_LEADS),
    Contest(
        "tail",
        "tail",
        Workload(SMALL.objects, 10_000, 64, server="slow-tail", rivals=("object_store",)),
        [
            Target("Times lower p99.9 than {peer}", p999, BEST_PEER, "objring", at_least=5),
            *minor(Target("Requests over {peer}'s", requests_sent, "objring", BEST_PEER, at_most=1.05)),
        ],
    ),
    from_c("c-small", SMALL, 1.25),
    from_c("c-large", LARGE, 1.05),
    Contest(
        "python",
        "python-small",
        FromPython(
            replace(SMALL, requests=20_000), {**every_client("coroutines"), "get_many": ("with_objring", "get_many")}
        ),
        [lead(6), lead(10, "get_many")],
    ),
    Contest("python", "python-new", FromPython(ONE_LARGE, every_client("into_new_memory")), [lead(2)]),
    Contest("python", "python-array", FromPython(ONE_LARGE, every_client("into_array")), [lead(6)]),
    Contest(
        "python",
        "python-loader",
        FromPython(
            Workload(Objects(1000, 100 * KIB), 12_800, 64),
            {name: ("loaders", f"with_{name}") for name in ("objring", "s3torchconnector")},
        ),
        [lead(2)],
    ),
    CargoBench("latency"),
    CargoBench("service"),
    CargoBench("micro"),
]
