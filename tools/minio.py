"""Runs MinIO on loopback for a test or a benchmark, and talks to it with a client of its own."""

import base64
import hashlib
import hmac
import http.client
import os
import secrets
import shutil
import ssl
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from tools import toolbox
from tools.brokers import LOOPBACK, free_port, tied_to_caller

REGION = "test-east-1"
KMS_KEY = "test-key"
_START_TIMEOUT_S = 120


class MinioError(Exception):
    """MinIO did not start, or refused a request."""


def is_cloud_variable(name: str) -> bool:
    """Whether a variable could give a broker real credentials, or send it off this machine."""
    return name.upper().startswith(("AWS_", "MINIO_")) or name.lower().endswith("_proxy")


def make_certificate(folder: Path) -> Path:
    """Writes a self-signed pair for loopback's address, named as MinIO wants. Returns its half."""
    folder.mkdir(parents=True, exist_ok=True)
    command = [toolbox.require_program("openssl"), "req", "-x509", "-nodes", "-days", "2"]
    command += ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-subj", "/CN=test"]
    command += ["-addext", f"subjectAltName=IP:{LOOPBACK}"]
    command += ["-keyout", "private.key", "-out", "public.crt"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return folder / "public.crt"


class Minio:
    """One server. Its data is deleted when the `with` block ends."""

    def __init__(self, folder: Path, *, has_tls: bool = False) -> None:
        self._program = toolbox.minio_program()
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.port = free_port()
        self.endpoint = f"{'https' if has_tls else 'http'}://{LOOPBACK}:{self.port}"
        self.ca_file = make_certificate(folder / "certs") if has_tls else None
        self.key_id, self.secret = f"id{secrets.token_hex(6)}", f"se/{secrets.token_hex(12)}+"
        self._process: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        environment = {k: v for k, v in os.environ.items() if not is_cloud_variable(k)} | {
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            "MINIO_CALLHOME_ENABLE": "off",
            "MINIO_ROOT_USER": self.key_id,
            "MINIO_ROOT_PASSWORD": self.secret,
            "MINIO_SITE_REGION": REGION,
            "MINIO_SCANNER_SPEED": "slowest",
            "GOGC": "400",
            "MINIO_DOMAIN": "localhost",
            "MINIO_API_ODIRECT": "off",
            "MINIO_KMS_SECRET_KEY": f"{KMS_KEY}:{base64.b64encode(os.urandom(32)).decode()}",
        }
        command = [str(self._program), "server", "--quiet", "--certs-dir", "certs", "data"]
        log_path = self.folder / "minio.log"
        with log_path.open("ab") as log:
            self._process = subprocess.Popen(
                tied_to_caller([*command, "--address", f"{LOOPBACK}:{self.port}"]),
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        deadline = time.monotonic() + _START_TIMEOUT_S
        while not self._is_ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.__exit__()
                raise MinioError(f"MinIO did not start:\n{log_path.read_text()[-4000:]}")
            time.sleep(0.05)

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def __enter__(self) -> "Minio":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()
        shutil.rmtree(self.folder / "data", ignore_errors=True)

    @property
    def pid(self) -> int:
        assert self._process is not None
        return self._process.pid

    def settings(self, endpoint: str | None = None) -> dict[str, str]:
        """Returns all that a broker needs but `bucket.url`."""
        return {
            "bucket.endpoint": endpoint or self.endpoint,
            "bucket.region": REGION,
            "bucket.access.key.id": self.key_id,
            "bucket.secret.access.key": self.secret,
        }

    def new_bucket(self) -> str:
        name = f"b-{secrets.token_hex(5)}"
        self.call("PUT", f"/{name}")
        return name

    def objects(self, bucket: str) -> dict[str, int]:
        """Returns each object's size by its key."""
        found: dict[str, int] = {}
        while True:
            query = {"list-type": "2", "start-after": max(found, default="")}
            page = ElementTree.fromstring(self.call("GET", f"/{bucket}", query)[0])
            for each in page.findall("{*}Contents"):
                found[each.findtext("{*}Key", "")] = int(each.findtext("{*}Size", ""))
            if page.findtext("{*}IsTruncated") != "true":
                return found

    def open_upload_count(self, bucket: str, key: str) -> int:
        page, _ = self.call("GET", f"/{bucket}", {"uploads": "", "prefix": key})
        return len(ElementTree.fromstring(page).findall("{*}Upload"))

    def connect(self) -> http.client.HTTPConnection:
        if self.ca_file is None:
            return http.client.HTTPConnection(LOOPBACK, self.port, timeout=120)
        context = ssl.create_default_context(cafile=self.ca_file)
        return http.client.HTTPSConnection(LOOPBACK, self.port, timeout=120, context=context)

    def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: bytes = b"",
        service: str = "s3",
    ) -> tuple[bytes, http.client.HTTPMessage]:
        """Returns the body and headers of a reply, which must be a success."""
        target, headers = self.sign(method, path, query or {}, body, service)
        if service == "sts":
            headers["content-type"] = "application/x-www-form-urlencoded"
        connection = self.connect()
        try:
            connection.request(method, target, body, headers)
            reply = connection.getresponse()
            content = reply.read()
        finally:
            connection.close()
        if reply.status >= http.HTTPStatus.MULTIPLE_CHOICES:
            raise MinioError(f"{method} {target}: {reply.status} {content!r}")
        return content, reply.headers

    def sign(
        self, method: str, path: str, query: Mapping[str, str], body: bytes, service: str = "s3"
    ) -> tuple[str, dict[str, str]]:
        """Returns the target and headers of a request."""
        stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
        payload = hashlib.sha256(body).hexdigest()
        headers = {
            "host": f"{LOOPBACK}:{self.port}",
            "x-amz-content-sha256": payload,
            "x-amz-date": stamp,
        }
        pairs = "&".join(f"{name}={quote(query[name], safe='')}" for name in sorted(query))
        lines = [f"{name}:{value}" for name, value in headers.items()]
        canonical = "\n".join([method, quote(path), pairs, *lines, "", ";".join(headers), payload])
        scope = [stamp[:8], REGION, service, "aws4_request"]
        summary = hashlib.sha256(canonical.encode()).hexdigest()
        key = f"AWS4{self.secret}".encode()
        for part in [*scope, "\n".join(["AWS4-HMAC-SHA256", stamp, "/".join(scope), summary])]:
            key = hmac.digest(key, part.encode(), "sha256")
        headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential={self.key_id}/{'/'.join(scope)}, "
            f"SignedHeaders={';'.join(headers)}, Signature={key.hex()}"
        )
        return f"{quote(path)}?{pairs}" if pairs else quote(path), headers

    def _is_ready(self) -> bool:
        try:
            self.call("GET", "/")
        except (OSError, http.client.HTTPException, MinioError):
            return False
        return True
