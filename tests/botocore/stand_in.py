"""One loopback server that plays STS, single sign-on, a container, an instance and a proxy.

The key id that it gives spells out what it was asked, so two clients get the same one only by asking alike.
"""

import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

EXPIRY = "2999-01-01T00:00:00Z"


class StandIn(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.tunnels: set[str] = set()
        threading.Thread(target=self.serve_forever, daemon=True).start()


class Handler(BaseHTTPRequestHandler):
    server: StandIn

    def do_CONNECT(self) -> None:
        """A request for AWS itself ends here. The global host of STS is that of us-east-1."""
        self.server.tunnels.add(self.path.replace("sts.amazonaws", "sts.us-east-1.amazonaws"))
        self.reply("", 403)

    def do_PUT(self) -> None:
        self.reply("session")

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if "availability-zone" in url.path:
            self.reply("ap-south-1b")
        elif url.path.endswith("security-credentials/"):
            self.reply("reader")
        elif url.path.endswith("federation/credentials"):
            asked = [url.path, *sorted(url.query.split("&")), self.headers["x-amz-sso_bearer_token"]]
            keys = {"accessKeyId": key_id(asked), "secretAccessKey": "sso", "sessionToken": "sso"}
            self.reply(json.dumps({"roleCredentials": keys | {"expiration": 32472144000000}}))
        else:
            keys = {"AccessKeyId": key_id([url.path]), "SecretAccessKey": "machine", "Token": "machine"}
            self.reply(json.dumps(keys | {"Code": "Success", "Expiration": EXPIRY}))

    def do_POST(self) -> None:
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        if form["RoleSessionName"].startswith(("botocore-", "objring-")):
            del form["RoleSessionName"]
        authorization = self.headers.get("authorization", "").replace("aws-global", "us-east-1")
        signer = re.findall(r"Credential=([^/]+)/\d+/([^/]+)", authorization)
        token = self.headers.get("x-amz-security-token", "")
        asked = [self.path, str(signer), token, *(form[name] for name in sorted(form))]
        keys = f"<AccessKeyId>{key_id(asked)}</AccessKeyId><SecretAccessKey>sts</SecretAccessKey>"
        keys += f"<SessionToken>sts</SessionToken><Expiration>{EXPIRY}</Expiration>"
        action = form["Action"]
        result = f"<{action}Result><Credentials>{keys}</Credentials></{action}Result>"
        self.reply(f"<{action}Response>{result}</{action}Response>")

    def reply(self, text: str, status: int = 200) -> None:
        self.send_response(status)
        self.send_header("x-aws-ec2-metadata-token-ttl-seconds", "21600")
        self.send_header("content-length", str(len(text)))
        self.send_header("connection", "close")
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_: object) -> None:
        pass


def key_id(asked: list[str]) -> str:
    return "-".join(re.findall(r"\w+", " ".join(asked)))
