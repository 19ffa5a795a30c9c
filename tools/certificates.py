"""Makes throwaway certificates with the `openssl` program, for tests and benchmarks.

authority = Authority(folder)
broker = authority.issue("/CN=broker")    # Good for localhost and 127.0.0.1.
Varve(folder, {"listeners": "SSL://127.0.0.1:9093", **broker.settings()})
"""

import subprocess
import uuid
from dataclasses import dataclass
from datetime import datetime, timedelta, timezone
from pathlib import Path

from tools import toolbox

_NEW_KEY = {
    "ec": ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"],
    "rsa": ["-newkey", "rsa:2048", "-nodes"],
}
_CONFIG = """
[ca]
default_ca = own
[own]
database = index
new_certs_dir = .
rand_serial = yes
unique_subject = no
default_md = sha256
policy = any
[any]
[leaf]
subjectAltName = DNS:localhost, IP:127.0.0.1, IP:::1
extendedKeyUsage = serverAuth, clientAuth
[authority]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
"""


def openssl(*arguments: str | Path, folder: Path | None = None, stdin: bytes = b"") -> bytes:
    """Returns what the program prints."""
    command = [toolbox.require_program("openssl"), *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, input=stdin, capture_output=True, check=False)
    if done.returncode != 0:
        raise toolbox.ToolboxError(f"openssl {arguments[0]}: {done.stderr.decode()}")
    return done.stdout


@dataclass(frozen=True)
class Identity:
    """Two PEM files. The certificate's has its intermediate authorities too."""

    certificate: Path
    key: Path

    def settings(self) -> dict[str, str]:
        """Returns the settings that `varved` and librdkafka share."""
        return {
            "ssl.certificate.location": str(self.certificate),
            "ssl.key.location": str(self.key),
        }


class Authority:
    """Signs itself, unless it has a parent. Trust its `certificate`."""

    def __init__(self, folder: Path, parent: "Authority | None" = None) -> None:
        self._folder = folder.resolve() / f"authority-{uuid.uuid4().hex[:8]}"
        self._folder.mkdir(parents=True)
        (self._folder / "index").touch()
        (self._folder / "config").write_text(_CONFIG)
        self._chain = ""
        self._own: Identity | None = None
        self._own = (parent or self)._sign(f"/CN={self._folder.name}", "authority", "ec", 86400)
        self.certificate = self._own.certificate
        if parent is not None:
            self._chain = self.certificate.read_text()

    def issue(self, subject: str, *, key: str = "ec", seconds: int = 86400) -> Identity:
        """`subject` is as in "/O=Shop/CN=alice". It expires in `seconds`, which may be negative."""
        return self._sign(subject, "leaf", key, seconds)

    def _sign(self, subject: str, extensions: str, key: str, seconds: int) -> Identity:
        stem = self._folder / uuid.uuid4().hex[:8]
        made = Identity(stem.with_suffix(".pem"), stem.with_suffix(".key"))
        request = stem.with_suffix(".request")
        naming = ["-utf8", "-subj", subject]
        openssl("req", "-new", *_NEW_KEY[key], *naming, "-keyout", made.key, "-out", request)
        now = datetime.now(timezone.utc)
        start, end = now - timedelta(days=30), now + timedelta(seconds=seconds)
        dates = ["-startdate", f"{start:%Y%m%d%H%M%SZ}", "-enddate", f"{end:%Y%m%d%H%M%SZ}"]
        signer: list[str | Path] = ["-selfsign", "-keyfile", made.key]
        if self._own is not None:
            signer = ["-cert", self._own.certificate, "-keyfile", self._own.key]
        options = ["-batch", "-notext", "-preserveDN", "-config", "config", "-extensions"]
        text = openssl(
            "ca", *options, extensions, *dates, *signer, "-in", request, folder=self._folder
        )
        made.certificate.write_text(text.decode() + self._chain)
        return made
