"""One workload, driven through `objring bench` and through benches/peers."""

import json
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from . import servers
from .contest import LIBRARIES, Entrants, Failure, Run
from .lab import Command, Lab
from .objects import Objects, scratch

PEER_ARGUMENTS = {"object_store": "object_store", "aws-sdk-s3": "sdk", "CRT": "crt", "floor": "floor"}
SLOW_TAIL = ("--first-byte=5ms", "--slow-share=0.005", "--slow-delay=1s")


@dataclass(frozen=True)
class Variant:
    """A way to run objring, where it differs from the workload's."""

    options: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()
    driver: str = "uring"
    threads: int = 1
    requests: int | None = None


@dataclass(frozen=True)
class Workload:
    objects: Objects
    requests: int
    concurrency: int
    call: str = "get"
    # nginx, nginx-tls, minio or slow-tail.
    server: str = "nginx"
    variants: dict[str, Variant] = field(default_factory=dict)
    rivals: tuple[str, ...] = LIBRARIES
    # `bytes` or `stream`: both objring and object_store are read that way, by one piece of code on the trait.
    through_trait: str | None = None

    def prepare(self, lab: Lab, stack: ExitStack) -> Entrants:
        url = self.start_server(lab, stack)
        if self.through_trait:
            names = ("objring", "object_store")
            return {name: partial(self.run_peer, lab, url, f"{name}:{self.through_trait}") for name in names}
        variants = {"objring": Variant(), **self.variants}
        ours: Entrants = {name: partial(self.run_objring, lab, url, variant) for name, variant in variants.items()}
        return ours | {name: partial(self.run_peer, lab, url, PEER_ARGUMENTS[name]) for name in self.rivals}

    def start_server(self, lab: Lab, stack: ExitStack) -> str:
        folder = scratch(lab, stack)
        if self.server.startswith("nginx"):
            if self.call == "get":
                self.objects.write(folder / "get")
            return stack.enter_context(servers.nginx(lab, folder, tls=self.server == "nginx-tls"))
        server = servers.minio(lab, folder) if self.server == "minio" else servers.built_in(lab, *SLOW_TAIL)
        url = stack.enter_context(server)
        self.objects.upload(lab, url)
        return url

    def run_objring(self, lab: Lab, url: str, variant: Variant) -> Run:
        load = replace(self, requests=variant.requests or self.requests)
        settings = {**load.numbers(lab), "endpoint-url": url, "threads": variant.threads, "driver": variant.driver}
        options = [f"--{name}={value}" for name, value in settings.items()]
        command: Command = [lab.objring, "bench", self.call, f"s3://test/{self.call}/", "--no-setup", "--json"]
        return load.measure(lab, ["env", *variant.variables, *command, *options, *variant.options], variant.threads)

    def run_peer(self, lab: Lab, url: str, client: str) -> Run:
        command: Command = [lab.peers, client, self.call, url, "test", f"{self.call}/"]
        return self.measure(lab, [*command, *map(str, self.numbers(lab).values())], cores=1)

    def numbers(self, lab: Lab) -> dict[str, int]:
        """In the order that benches/peers takes them."""
        return {
            "objects": self.objects.count,
            "size": self.objects.size,
            "requests": lab.shrunk(self.requests),
            "callers": self.concurrency,
        }

    def measure(self, lab: Lab, command: Command, cores: int) -> Run:
        line = json.loads(lab.run_client(command, cores))
        if line["bytes"] != (expected := lab.shrunk(self.requests) * self.objects.size):
            raise Failure(f"a client moved {line['bytes']} bytes, not {expected}")
        return {name: value for name, value in line.items() if type(value) in (int, float)}


@dataclass(frozen=True)
class Tenants:
    """A workload from tokio, by one tenant and dealt to a thousand."""

    work: Workload

    @property
    def objects(self) -> Objects:
        return self.work.objects

    def prepare(self, lab: Lab, stack: ExitStack) -> Entrants:
        url = self.work.start_server(lab, stack)
        counts = {"objring": 1, "1,000 tenants": 1000}
        return {name: partial(self.work.run_peer, lab, url, f"tenants:{count}") for name, count in counts.items()}
