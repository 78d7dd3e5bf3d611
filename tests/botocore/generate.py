"""Config files and variables as people write them, mistakes included."""

import hashlib
import json
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from random import Random

from stand_in import EXPIRY

Section = dict[str, str | dict[str, str]]

NAMES = ["default", "work", "My Laptop", "Work", "a.b@c+d/e", "café"]
REGIONS = ["us-east-1", "eu-west-1", "cn-north-1", "aws-global", "us-gov-west-1", "fips-us-east-2"]
SWITCHES = ["true", "True", "TRUE", "false", "False", "no", "yes", "0", "1", "off"]
SECRETS = ["plain", "a #b", "a ;b", "a=b:c", "100%", "%(region)s", '"quoted"', "back\\slash\\", "$HOME", "[x]", "pâté"]
EXPIRIES = [
    EXPIRY,
    "2999-01-01T00:00:00+0000",
    "2999-01-01T00:00:00.123456-08:00",
    "2999-01-01 00:00:00+00:00",
    "2999-01-01T00:00:00UTC",
    "2999-01-01 00:00:00 +0000",
    "Tue, 01 Jan 2999 00:00:00 GMT",
    "Tue Jan  1 00:00:00 UTC 2999",
    "soon",
    None,
]
START_URL = "https://portal.test/start"

SAVES: dict[str, Callable[[str], bytes]] = {
    "plain": str.encode,
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("  ", "\t").encode(),
    "trailing blanks": lambda text: text.replace("\n", " \t\n").encode(),
    "no last newline": lambda text: text.rstrip().encode(),
    "double spaced": lambda text: text.replace("\n", "\r\r\n").encode(),
}
# botocore refuses these, so it is given the plain form.
SAVES_BEYOND_BOTOCORE: dict[str, Callable[[str], bytes]] = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "Latin-1 comment": lambda text: "# Zürich\n".encode("latin-1") + text.encode(),
}


@dataclass
class Case:
    """Paths are relative to the home folder."""

    ini_files: dict[str, str]
    other_files: dict[str, str]
    variables: dict[str, str]
    named_profile: str | None
    save: str


class Generator:
    def __init__(self, seed: str, stand_in: str, home: Path) -> None:
        self.random = Random(seed)
        self.stand_in = stand_in
        self.home = home
        self.names = ["default", *self.random.sample(NAMES[1:], 2)]
        self.serial = 0

    def chance(self, percent: float) -> bool:
        return self.random.uniform(0, 100) < percent

    def some(self, *options: tuple[float, dict]) -> dict:
        """Each option's keys, with its chance in percent."""
        return {key: value for percent, keys in options if self.chance(percent) for key, value in keys.items()}

    def unique(self, stem: str) -> str:
        self.serial += 1
        return f"{stem}{self.serial}"

    def url(self) -> str:
        host = self.stand_in if self.chance(50) else self.stand_in.replace("127.0.0.1", "localhost")
        return f"{host}/{self.unique('at')}"

    def case(self) -> Case:
        pick = self.random.choice
        config = [(self.heading(name), self.settings() | self.identity()) for name in self.names]
        services = self.some(
            (80, {"s3": {"endpoint_url": self.url()}}),
            (50, {"sts": {"endpoint_url": self.url()}}),
            (30, {"dynamodb": {"endpoint_url": self.url()}}),
        )
        config.append((pick(["services local", "services 'local'"]), services))
        config.append(("sso-session office", {"sso_start_url": START_URL, "sso_region": "eu-north-1"}))
        others = self.some(
            (15, {"DEFAULT": self.settings() | self.some((30, self.keys()))}),
            (10, {"profile   default": self.settings() | self.keys()}),
            (10, {self.names[1]: self.keys()}),
            (10, {"profile 'open": self.keys()}),
            (10, {"plugins": {"endpoint": "awscli_plugin_endpoint"}}),
        )
        keys = [(name, self.keys() | self.some((20, self.settings()))) for name in self.names if self.chance(40)]
        keys += self.some((8, {"DEFAULT": self.keys()}), (8, {f"profile {self.names[1]}": self.keys()})).items()
        path = pick([".aws/config"] * 4 + ["moved"])
        ini_files = {path: self.typed([*config, *others.items()]), ".aws/credentials": self.typed(keys)}
        ini_files |= self.some((20, {".boto": self.typed([("Credentials", self.keys())])}))
        variables = self.variables()
        if path == "moved":
            variables["AWS_CONFIG_FILE"] = pick(["~/moved", "$HOME/moved", "${HOME}/moved", f"{self.home}/moved"])
        named = pick(self.names) if self.chance(25) else None
        save = pick(["plain"] * 6 + [*SAVES, *SAVES_BEYOND_BOTOCORE])
        return Case(ini_files, self.other_files(), variables, named, save)

    def other_files(self) -> dict[str, str]:
        files = {"token": "FIRST", "other-token": "SECOND", "ec2": "AWSAccessKeyId=EC2\nAWSSecretKey = old\n"}
        for name in ["office", START_URL]:
            token = {"accessToken": f"bearer{len(name)}", "expiresAt": EXPIRY}
            files[f".aws/sso/cache/{hashlib.sha1(name.encode()).hexdigest()}.json"] = json.dumps(token)
        return files

    def variables(self) -> dict[str, str]:
        pick = self.random.choice
        return self.some(
            (100, {"HOME": str(self.home), "https_proxy": self.stand_in}),
            (100, {"AWS_EC2_METADATA_SERVICE_ENDPOINT": self.stand_in}),
            (100, {"AWS_EC2_METADATA_DISABLED": pick(["true", "false", "false", "false"])}),
            (35, {"AWS_PROFILE": pick([*self.names * 6, "missing"])}),
            (10, {"AWS_DEFAULT_PROFILE": pick(self.names)}),
            (10, {"AWS_REGION": pick(REGIONS)}),
            (10, {"AWS_DEFAULT_REGION": pick(REGIONS)}),
            (15, {"AWS_ACCESS_KEY_ID": "VARIABLES", "AWS_SECRET_ACCESS_KEY": pick(SECRETS)}),
            (1, {"AWS_ACCESS_KEY_ID": "HALF"}),
            (5, {"AWS_SECRET_ACCESS_KEY": "half"}),
            (30, {"AWS_SESSION_TOKEN": "session"}),
            (30, {"AWS_SECURITY_TOKEN": "security"}),
            (12, {"AWS_WEB_IDENTITY_TOKEN_FILE": f"{self.home}/other-token", "AWS_ROLE_ARN": self.role()}),
            (2, {"AWS_WEB_IDENTITY_TOKEN_FILE": f"{self.home}/other-token"}),
            (10, {"AWS_ROLE_ARN": self.role()}),
            (20, {"AWS_ROLE_SESSION_NAME": "variable"}),
            (30, {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{self.stand_in}/container"}),
            (8, {"AWS_CREDENTIAL_FILE": "~/ec2"}),
            (12, {"AWS_ENDPOINT_URL": self.url()}),
            (8, {"AWS_ENDPOINT_URL_S3": self.url()}),
            (80, {"AWS_ENDPOINT_URL_STS": self.url()}),
            (90, {"AWS_ENDPOINT_URL_SSO": self.url()}),
            (10, {"AWS_IGNORE_CONFIGURED_ENDPOINT_URLS": pick(SWITCHES)}),
            (8, {"AWS_USE_DUALSTACK_ENDPOINT": pick(SWITCHES)}),
            (3, {"AWS_REQUEST_CHECKSUM_CALCULATION": pick(["when_required", "WHEN_SUPPORTED", "never"])}),
        )

    def heading(self, name: str) -> str:
        if name == "default" and self.chance(80):
            return name
        forms = [f"'{name}'", f'"{name}"', name.replace(" ", "\\ "), f" {shlex.quote(name)} "]
        return f"profile {name if self.chance(3) else self.random.choice(forms)}"

    def settings(self) -> Section:
        pick = self.random.choice
        s3 = self.some(
            (100, {"max_concurrent_requests": "20"}),
            (50, {"addressing_style": pick(["auto", "path", "virtual"] * 10 + ["dns"])}),
            (40, {"use_dualstack_endpoint": pick(SWITCHES[:2] + SWITCHES[3:])}),
        )
        return self.some(
            (50, {"output": "json"}),
            (65, {"region": pick(REGIONS * 10 + ["eu-west-1 # Ireland"])}),
            (30, {"endpoint_url": self.url()}),
            (20, {"services": pick(["local"] * 10 + ["missing"])}),
            (35, {"s3": s3}),
            (5, {"addressing_style": "path"}),
            (5, {"ignore_configured_endpoint_urls": pick(SWITCHES)}),
            (12, {"use_fips_endpoint": pick(SWITCHES)}),
            (12, {"use_dualstack_endpoint": pick(SWITCHES)}),
            (3, {"max_attempts": pick(["3", "10", "many"])}),
            (3, {"response_checksum_validation": pick(["when_required", "When_Supported", "false"])}),
        )

    def identity(self) -> Section:
        pick = self.random.choice
        sources = [{"source_profile": name} for name in self.names * 6 + ["missing"]]
        sources += [{"credential_source": name} for name in ["Environment", "EcsContainer", "Ec2InstanceMetadata"]]
        sources += [{}, {"source_profile": "default", "credential_source": "Environment"}]
        role = {"role_arn": self.role()} | self.some(
            (30, {"role_session_name": "profile"}),
            (30, {"external_id": "out #side"}),
            (30, {"duration_seconds": pick(["1800", "long"])}),
        )
        portals = [{"sso_session": "office"}, {"sso_start_url": START_URL, "sso_region": "eu-north-1"}] * 4
        portals += [{"sso_session": "office", "sso_region": "us-east-1"}, {}]
        return self.some(
            (45, self.keys()),
            (30, {"credential_process": self.process()}),
            (22, role | pick(sources)),
            (7, role | {"web_identity_token_file": f"{self.home}/token"}),
            (10, {"sso_account_id": self.unique("1"), "sso_role_name": "reader"} | pick(portals)),
            (3, {"sso_session": "office"}),
        )

    def keys(self) -> Section:
        return self.some(
            (97, {"aws_access_key_id": self.unique("KEY")}),
            (97, {"aws_secret_access_key": self.random.choice(SECRETS)}),
            (25, {"aws_session_token": self.unique("session")}),
            (10, {"aws_security_token": self.unique("security")}),
        )

    def role(self) -> str:
        return f"arn:aws:iam::123456789012:role/{self.unique('role')}"

    def process(self) -> str:
        pick = self.random.choice
        keys = {"Version": pick([1] * 20 + [2]), "AccessKeyId": self.unique("PROCESS"), "SecretAccessKey": "%s"}
        keys |= self.some((60, {"Expiration": pick(EXPIRIES)}), (40, {"SessionToken": pick(["process", None])}))
        secret = pick(["plain", "#1", "$HOME", "a&b;c", "*", "~", "a\\ b", '"a \'b"', "a''b", "(x)"])
        return f"/usr/bin/printf {shlex.quote(json.dumps(keys))} {secret}" if self.chance(96) else "/bin/false"

    def typed(self, sections: list[tuple[str, Section]]) -> str:
        pick = self.random.choice
        self.random.shuffle(sections)
        lines = []
        for heading, section in sections:
            indent, sign = pick(["", "", "", "  ", "    "]), pick([" = ", " = ", "=", ": ", ":", "  =  "])
            lines.append(f"[{heading}]" + pick(["", "", "", " # a note", " ; a note"]))
            for key, value in self.random.sample(list(section.items()), len(section)):
                key = pick([key] * 8 + [key.upper(), key.title()])
                if isinstance(value, dict):
                    lines.append(f"{indent}{key}{sign}".rstrip())
                    lines += [f"{indent}  {name}{pick([' = ', '='])}{text}" for name, text in value.items()]
                else:
                    lines.append(f"{indent}{key}{sign}{value}")
                lines += pick([[]] * 12 + [[""], ["# region = old"], ["      ; [old]"]])
        if lines and self.chance(3):
            mistakes = ["stray words", "[open", "= value", lines[0], "output = text\nOutput = text", "x =\n      y"]
            lines.append(pick(mistakes))
        if self.chance(1):
            lines.insert(0, "region = us-east-1")
        return "".join(f"{line}\n" for line in lines)
