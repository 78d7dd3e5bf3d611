"""The servers, each for as long as its context lasts. All have a bucket named "test", and give their URL."""

import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .contest import Failure
from .lab import Command, Lab, pinned
from .programs import ROOT, TOOLS

NGINX_PORT, MINIO_PORT = 8000, 9000
NGINX_CONFIG = """
user root; daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{ worker_connections 16384; }}
http {{
  access_log off; sendfile on; keepalive_requests 100000000;
  client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
  open_file_cache max=2000; client_max_body_size 0;
  server {{
    listen 127.0.0.1:{port} {ssl} backlog=16384;
    ssl_certificate server.pem; ssl_certificate_key server.key;
    ssl_protocols TLSv1.3; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
    location /test/ {{ alias {objects}/; }}
    # An upload is read to its end and thrown away. Like AWS, it needs no MD5: it repeats a CRC, and refuses the wrong
    # one of a probe.
    location /test/put/ {{
      add_header ETag '"0"'; add_header x-amz-checksum-crc64nvme $http_x_amz_checksum_crc64nvme;
      if ($args ~ ^uploads) {{
        return 200 '<InitiateMultipartUploadResult><UploadId>0</UploadId></InitiateMultipartUploadResult>';
      }}
      if ($request_method = POST) {{
        return 200 '<CompleteMultipartUploadResult><ETag>"0"</ETag></CompleteMultipartUploadResult>';
      }}
      return 200;
    }}
    location /test/put/.objring-probe {{ return 400 '<Error><Code>BadDigest</Code></Error>'; }}
  }}
}}
"""


@contextmanager
def nginx(lab: Lab, objects: Path, tls: bool) -> Iterator[str]:
    config = NGINX_CONFIG.format(port=NGINX_PORT, ssl="ssl" if tls else "", objects=objects)
    (lab.folder / "nginx.conf").write_text(config)
    with running(lab, ["nginx", "-e", "stderr", "-p", f"{lab.folder}/", "-c", "nginx.conf"]) as server:
        while not listens(NGINX_PORT):
            if server.poll() is not None:
                raise Failure("nginx did not start")
            time.sleep(0.05)
        yield f"{'https' if tls else 'http'}://127.0.0.1:{NGINX_PORT}"


@contextmanager
def minio(lab: Lab, data: Path) -> Iterator[str]:
    command: Command = ["env", f"S3_SERVERS={TOOLS}", ROOT / "scripts/s3-server", "minio", str(MINIO_PORT), data]
    with running(lab, command) as server:
        first_line(server, "MinIO")
        yield f"http://127.0.0.1:{MINIO_PORT}"
    # The script kills MinIO as it ends, but does not wait for it.
    while listens(MINIO_PORT):
        time.sleep(0.05)


@contextmanager
def built_in(lab: Lab, *options: str) -> Iterator[str]:
    with running(lab, [lab.objring, "serve", "--listen=127.0.0.1:0", *options]) as server:
        yield first_line(server, "objring serve")


@contextmanager
def running(lab: Lab, command: Command) -> Iterator[subprocess.Popen[str]]:
    arguments = pinned([lab.server_core], command)
    with subprocess.Popen(arguments, env=lab.environment, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server
        finally:
            server.terminate()


def first_line(server: subprocess.Popen[str], name: str) -> str:
    if not (line := server.stdout and server.stdout.readline().strip()):
        raise Failure(f"{name} did not start")
    return line


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
