"""Usage: buckets.py PROGRAM SEED COUNT. Fails if objring and botocore address or sign differently for any bucket.

Nothing leaves this machine: botocore is stopped once it has signed its first request, and objring presigns one, and
sends its own first request to a proxy on loopback that refuses it.
"""

import logging
import os
import re
import subprocess
import sys
import tempfile
import threading
from collections import Counter
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from random import Random
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

from awscli.customizations.s3.utils import split_s3_bucket_key
from botocore.session import Session
from compare import LOADER, Stop, stop

REGIONS = {
    "us-east-1": "aws",
    "us-west-2": "aws",
    "ap-northeast-1": "aws",
    "cn-north-1": "aws-cn",
    "us-gov-west-1": "aws-us-gov",
    "eusc-de-east-1": "aws-eusc",
    "us-iso-east-1": "aws-iso",
    "us-isob-east-1": "aws-iso-b",
    "eu-isoe-west-1": "aws-iso-e",
    "us-isof-south-1": "aws-iso-f",
}
ZONES = ["usw2-az1", "apne1-az4", "usw2-lax1-az1", "apne1-tpe1-az1"]
NAMES = ["logs", "a-1", "two--dashes", "n" * 30]
# Each switch has a variable, and the places that it is looked for, or might be, in a profile.
SWITCHES = {
    "AWS_USE_FIPS_ENDPOINT": ["use_fips_endpoint"],
    "AWS_USE_DUALSTACK_ENDPOINT": ["use_dualstack_endpoint"],
    "AWS_S3_USE_ARN_REGION": ["s3_use_arn_region", "  use_arn_region"],
    "AWS_S3_DISABLE_MULTIREGION_ACCESS_POINTS": [
        "s3_disable_multiregion_access_points",
        "  s3_disable_multiregion_access_points",
    ],
    "AWS_S3_DISABLE_EXPRESS_SESSION_AUTH": ["s3_disable_express_session_auth", "  s3_disable_express_session_auth"],
}
OPERATIONS = {"stat": "head_object", "mb": "create_bucket", "rb": "delete_bucket"}


@dataclass
class Case:
    kind: str
    bucket: str
    command: str
    variables: dict[str, str]
    config: str

    @property
    def url(self) -> str:
        return f"s3://{self.bucket}" + ("/a b/key" if self.command == "stat" else "")


@dataclass
class First:
    """The first request of a call. A tunnel shows only its host."""

    url: str
    scope: str | None


class Proxy(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.seen: list[First] = []
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: Proxy

    def refuse(self) -> None:
        self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.command == "CONNECT":
            self.server.seen.append(First(self.path.removesuffix(":443"), None))
        else:
            url = self.path if "://" in self.path else self.server.url + self.path
            self.server.seen.append(First(plain(url), scope_of(self.headers["authorization"])))
        self.send_error(403)

    do_CONNECT = do_GET = do_HEAD = do_PUT = do_DELETE = refuse

    def log_message(self, *_: object) -> None:
        pass


def plain(url: str) -> str:
    """Less what may be written in two ways. objring always names the region in the host."""
    return re.sub(r"/?(\?session)=?$|/$", r"\1", url).replace(".s3.amazonaws.", ".s3.us-east-1.amazonaws.")


def scope_of(authorization: str) -> str:
    return " ".join(re.findall(r"(\S+) Credential=[^/]+/\d+/([^,]+)", authorization)[0])


def generate(random: Random, proxy: Proxy, config_path: Path) -> Case:
    region, name = random.choice(list(REGIONS)), random.choice(NAMES)
    near = [other for other in REGIONS if REGIONS[other] == REGIONS[region]]
    home = random.choice(near if random.random() < 0.9 else list(REGIONS))
    arn, mark = f"arn:{REGIONS[home]}:s3", random.choice("/:")
    buckets = {
        "directory": f"{name}--{random.choice(ZONES)}--x-s3",
        "directory access point": f"{name}--{random.choice(ZONES)}--xa-s3",
        "access point": f"{arn}:{home}:123456789012:accesspoint{mark}{name}",
        "multi-region": f"{arn}::123456789012:accesspoint{mark}{name}.mrap",
        "ordinary": random.choice([f"{name}-x-s3", f"{name}-123456789012-s3alias"]),
        "malformed": random.choice(
            ["no-zone--x-s3", "a.b--usw2-az1--x-s3", f"{arn}:{home}:123456789012:accesspoint/a_b"]
        ),
    }
    [kind] = random.choices(list(buckets), [6, 2, 5, 4, 1, 1])
    variables = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": "secret", "AWS_EC2_METADATA_DISABLED": "true"}
    variables |= {"AWS_CONFIG_FILE": str(config_path), "HOME": str(config_path.parent), "AWS_DEFAULT_REGION": region}
    variables |= {"http_proxy": proxy.url, "https_proxy": proxy.url}

    # docs/settings.md has the ways in which the two differ on a custom endpoint. Those are left out.
    endpoints = {"directory": ["http://store.test:9000", proxy.url], "access point": ["http://store.test:9000"]}
    endpoints["directory access point"] = endpoints["directory"]
    is_custom = kind in endpoints and random.random() < 0.5
    if is_custom:
        variables["AWS_ENDPOINT_URL"] = random.choice(endpoints[kind])
    lines = []
    for variable, keys in list(SWITCHES.items())[2 if is_custom else 0 :]:
        # botocore makes no client at all for a dual stack in some of the isolated partitions.
        if "DUALSTACK" in variable and "iso" in region:
            continue
        if random.random() < 0.2:
            variables[variable] = random.choice(["true", "TRUE", "false"])
        lines += [f"{key} = {random.choice(['true', 'False'])}" for key in keys if random.random() < 0.2]
    if not is_custom and kind != "ordinary" and random.random() < 0.2:
        lines.append(f"  addressing_style = {random.choice(['path', 'virtual'])}")
    nested = [line for line in lines if line.startswith(" ")]
    config = ["[default]", *(line for line in lines if line not in nested), *(["s3 =", *nested] if nested else [])]
    command = random.choice(["stat", "stat", "mb", "rb"]) if kind == "directory" and not is_custom else "stat"
    return Case(kind, buckets[kind], command, variables, "\n".join(config) + "\n")


def ask_botocore(case: Case) -> First | None:
    bucket, key = split_s3_bucket_key(case.url)
    with mock.patch.dict(os.environ, case.variables, clear=True):
        try:
            session = Session()
            session.register_component("data_loader", LOADER)
            client = session.create_client("s3")
            client.meta.events.register("before-send", stop)
            getattr(client, OPERATIONS[case.command])(Bucket=bucket, **({"Key": key} if key else {}))
        except Stop as stopped:
            return First(plain(stopped.request.url), scope_of(stopped.request.headers["Authorization"].decode()))
        except Exception:  # noqa: BLE001 - the AWS CLI ends with any of them.
            return None
    raise AssertionError("botocore sent its request")


def objring(program: str, command: str, case: Case) -> str:
    arguments = [program, command, case.url]
    done = subprocess.run(arguments, env=case.variables, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode in (0, 1, 2) and "panicked" not in done.stderr, done
    return done.stdout.strip()


def presign(program: str, case: Case) -> First | None:
    url, _, query = objring(program, "presign", case).partition("?")
    fields = dict(parse_qsl(query))
    return First(url, scope_of("{X-Amz-Algorithm} Credential={X-Amz-Credential}".format(**fields))) if url else None


def agree(program: str, case: Case, theirs: First | None, proxy: Proxy) -> bool:
    proxy.seen = []
    objring(program, case.command, case)
    is_tunnelled = theirs and theirs.url.startswith("https")
    ours, expected = (
        [next(iter(proxy.seen), None)],
        [First(urlsplit(theirs.url).netloc, None) if is_tunnelled else theirs],
    )
    if case.command == "stat":
        ours.append(presign(program, case))
        expected.append(theirs and First(theirs.url.replace("?session", "/a%20b/key"), theirs.scope))
    if ours != expected:
        print(f"botocore: {expected}\nobjring:  {ours}\n{case}\n")
    return ours == expected


def main(program: str, seed: str, count: int) -> int:
    logging.disable()
    proxy, outcomes = Proxy(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        config_path = Path(folder) / "config"
        for number in range(count):
            case = generate(Random(f"{seed}/{number}"), proxy, config_path)
            config_path.write_text(case.config)
            theirs = ask_botocore(case)
            outcomes[(case.kind if theirs else "refused") if agree(program, case, theirs, proxy) else None] += 1
    differing = outcomes.pop(None, 0)
    print(f"seed {seed}: {count - differing} of {count} agree\noutcomes: {dict(outcomes)}")
    # Two sides that refuse everything would agree too.
    return int(differing > 0 or outcomes["refused"] > count / 2)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
