"""Usage: compare.py PROGRAM SEED COUNT. Fails if objring and botocore differ on any generated config.

Neither sends a request to S3: objring presigns one, and botocore is stopped once it has signed its own.
"""

import hashlib
import hmac
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

from botocore import configprovider
from botocore.awsrequest import AWSPreparedRequest
from botocore.credentials import SSOProvider
from botocore.loaders import Loader
from botocore.session import Session
from botocore.tokens import SSOTokenProvider
from botocore.utils import IMDSRegionProvider
from generate import SAVES, SAVES_BEYOND_BOTOCORE, Case, Generator
from stand_in import StandIn

# Reading the service models takes most of a session's time.
LOADER = Loader()


@dataclass
class Signed:
    url: str
    region: str
    key_id: str
    token: str | None
    secret: str | None
    source: str = field(default="", compare=False)


@dataclass
class Refused:
    reason: str = field(compare=False)


class Stop(Exception):
    def __init__(self, request: AWSPreparedRequest) -> None:
        self.request = request


def stop(request: AWSPreparedRequest, **_: object) -> None:
    raise Stop(request)


def cli_session(named_profile: str | None) -> Session:
    """A session with what version 2 of the AWS CLI adds to botocore."""
    session = Session(session_vars={"profile": (None, ["AWS_PROFILE", "AWS_DEFAULT_PROFILE"], None, None)})
    if named_profile:
        session.set_config_variable("profile", named_profile)
    session.register_component("data_loader", LOADER)
    sources = [
        configprovider.EnvironmentProvider("AWS_REGION", os.environ),
        configprovider.EnvironmentProvider("AWS_DEFAULT_REGION", os.environ),
        configprovider.ScopedConfigProvider("region", session),
        IMDSRegionProvider(session),
        # With no region, botocore takes this one too, except that it then refuses an STS that has a URL.
        configprovider.ConstantProvider("us-east-1"),
    ]
    session.get_component("config_store").set_config_provider("region", configprovider.ChainProvider(sources))
    return session


def ask_botocore(case: Case) -> Signed | Refused:
    with mock.patch.dict(os.environ, case.variables, clear=True), mock.patch("time.sleep"):
        try:
            session = cli_session(case.named_profile)
            client = session.create_client("s3")
            client.meta.events.register("before-send", stop)
            client.get_object(Bucket="bucket", Key="key")
        except Stop as stopped:
            region = stopped.request.headers["Authorization"].decode().split("/")[2]
            # objring always names the region in the host.
            url = re.sub(r"\bs3\.amazonaws\.com", "s3.us-east-1.amazonaws.com", stopped.request.url)
            source = session.get_credentials()
            keys = source.get_frozen_credentials()
            return Signed(url, region, keys.access_key, keys.token, keys.secret_key, source.method)
        except Exception as error:  # noqa: BLE001 - the AWS CLI ends with any of them.
            return Refused(f"{type(error).__name__}: {error}")
    raise AssertionError("botocore sent its request")


def ask_objring(program: str, case: Case, secret: str) -> Signed | Refused:
    """The answer has `secret` if the signature was made with it."""
    options = ["--profile", case.named_profile] if case.named_profile else []
    command = [program, "presign", "s3://bucket/key", *options]
    done = subprocess.run(command, env=case.variables, capture_output=True, text=True, timeout=60, check=False)
    if done.returncode != 0:
        assert done.returncode in (1, 2) and "panicked" not in done.stderr, done
        return Refused(done.stderr.strip())
    url, query = done.stdout.strip().split("?")
    fields = dict(parse_qsl(query))
    key_id, _, region, *_ = fields["X-Amz-Credential"].split("/")
    is_right = signature(url, query, secret) == fields["X-Amz-Signature"]
    return Signed(url, region, key_id, fields.get("X-Amz-Security-Token"), secret if is_right else None)


def signature(url: str, query: str, secret: str) -> str:
    parts, fields = urlsplit(url), dict(parse_qsl(query))
    signed = "&".join(sorted(pair for pair in query.split("&") if not pair.startswith("X-Amz-Signature=")))
    request = f"GET\n{parts.path}\n{signed}\nhost:{parts.netloc}\n\nhost\nUNSIGNED-PAYLOAD"
    scope = fields["X-Amz-Credential"].split("/", 1)[1]
    text = f"AWS4-HMAC-SHA256\n{fields['X-Amz-Date']}\n{scope}\n{hashlib.sha256(request.encode()).hexdigest()}"
    key = f"AWS4{secret}".encode()
    for step in [*scope.split("/"), text]:
        key = hmac.digest(key, step.encode(), "sha256")
    return key.hex()


def write(home: Path, files: dict[str, str], save: Callable[[str], bytes]) -> None:
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_bytes(save(text))


def compare(program: str, case: Case, home: Path, server: StandIn) -> str | None:
    """What both arrived at. If they differ, it prints how, and gives None."""
    shutil.rmtree(home, ignore_errors=True)
    write(home, case.other_files, str.encode)
    write(home, case.ini_files, SAVES.get(case.save, str.encode))
    server.tunnels = their_tunnels = set()
    theirs = ask_botocore(case)
    write(home, case.ini_files, (SAVES | SAVES_BEYOND_BOTOCORE)[case.save])
    server.tunnels = our_tunnels = set()
    ours = ask_objring(program, case, theirs.secret if isinstance(theirs, Signed) else "")
    if (ours, our_tunnels) == (theirs, their_tunnels):
        return theirs.source if isinstance(theirs, Signed) else "asked AWS" if our_tunnels else "refused"
    print(f"botocore: {theirs} {their_tunnels}\nobjring:  {ours} {our_tunnels}")
    print(f"profile: {case.named_profile}, saved: {case.save}, variables: {case.variables}")
    print("".join(f"--- {name}\n{text}" for name, text in case.ini_files.items()))
    return None


def main(program: str, seed: str, count: int) -> int:
    logging.disable()
    server, outcomes, saves = StandIn(), Counter(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder) / "home"
        # botocore looks for the home folder when it is imported.
        SSOProvider._SSO_TOKEN_CACHE_DIR = SSOTokenProvider._SSO_TOKEN_CACHE_DIR = str(home / ".aws/sso/cache")
        for number in range(count):
            case = Generator(f"{seed}/{number}", server.url, home).case()
            outcomes[compare(program, case, home, server)] += 1
            saves[case.save] += 1
    differing = outcomes.pop(None, 0)
    print(f"seed {seed}: {count - differing} of {count} agree\noutcomes: {dict(outcomes)}\nsaved: {dict(saves)}")
    # Two sides that refuse everything would agree too.
    return int(differing > 0 or outcomes["refused"] > count / 2)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], sys.argv[2], int(sys.argv[3])))
