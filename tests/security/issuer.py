"""Plays an OAuth provider: keys made by `openssl`, the tokens they sign, and a JWKS on loopback."""

import base64
import http.server
import json
import threading
import time

from tools.brokers import LOOPBACK
from tools.certificates import openssl

ISSUER, AUDIENCE = "https://issuer.test", "varve"
_CURVES = {"ES256": ("P-256", 32), "ES384": ("P-384", 48), "ES512": ("P-521", 66)}


def encode(data):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()


def claims(**changes):
    """Those of a good token. A change to None removes the claim."""
    now = int(time.time())
    good = {"iss": ISSUER, "aud": AUDIENCE, "sub": "service", "iat": now, "exp": now + 3600}
    return {name: value for name, value in (good | changes).items() if value is not None}


class Key:
    """RSA, unless `algorithm` is one of ES."""

    def __init__(self, folder, key_id, algorithm="RS256", bits=2048):
        self.id, self.algorithm, self._path = key_id, algorithm, folder / f"{key_id}.key"
        curve, self._size = _CURVES.get(algorithm, (None, 0))
        option = f"ec_paramgen_curve:{curve}" if curve else f"rsa_keygen_bits:{bits}"
        kind = "EC" if curve else "RSA"
        openssl("genpkey", "-algorithm", kind, "-pkeyopt", option, "-out", self._path)
        self.public_pem = openssl("pkey", "-in", self._path, "-pubout")
        if curve:
            point = openssl("pkey", "-in", self._path, "-pubout", "-outform", "DER")
            x, y = point[-2 * self._size : -self._size], point[-self._size :]
            numbers = {"crv": curve, "x": encode(x), "y": encode(y)}
        else:
            modulus = openssl("rsa", "-in", self._path, "-modulus", "-noout").split(b"=")[1]
            numbers = {"n": encode(bytes.fromhex(modulus.decode())), "e": "AQAB"}
        self.jwk = {"kty": kind, "kid": key_id, **numbers}

    def token(self, content=None, **header_changes):
        header = {"alg": self.algorithm, "kid": self.id, "typ": "JWT"} | header_changes
        header = {name: value for name, value in header.items() if value is not None}
        signed = f"{encode(header)}.{encode(claims() if content is None else content)}"
        return f"{signed}.{encode(self._sign(header['alg'], signed.encode()))}"

    def _sign(self, algorithm, data):
        options = [f"-sha{algorithm[2:]}", "-sign", self._path]
        if algorithm.startswith("PS"):
            options += ["-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:digest"]
        signature = openssl("dgst", *options, stdin=data)
        if not self._size:
            return signature
        rest = signature[3 if signature[1] > 0x80 else 2 :]  # DER's two integers, side by side.
        halves = rest[2 : 2 + rest[1]], rest[4 + rest[1] :]
        return b"".join(int.from_bytes(each, "big").to_bytes(self._size, "big") for each in halves)


def key_set(*keys):
    return json.dumps({"keys": [each if isinstance(each, dict) else each.jwk for each in keys]})


def token_settings(url):
    return {
        "sasl.oauthbearer.jwks.endpoint.url": url,
        "sasl.oauthbearer.expected.issuer": ISSUER,
        "sasl.oauthbearer.expected.audience": f"other,{AUDIENCE}",
    }


class KeyServer(http.server.ThreadingHTTPServer):
    """Answers with `body`, or with 503 while that is None."""

    def __init__(self, tls_context):
        class Handler(http.server.BaseHTTPRequestHandler):
            def do_GET(handler):  # noqa: N805
                self.request_count += 1
                body = self.body
                handler.send_response(503 if body is None else 200)
                handler.send_header("Content-Length", str(len(body or "")))
                handler.end_headers()
                handler.wfile.write((body or "").encode())

            def log_message(self, *_):
                pass

        super().__init__((LOOPBACK, 0), Handler)
        self.socket = tls_context.wrap_socket(self.socket, server_side=True)
        self.body, self.request_count = None, 0
        self.url = f"https://{LOOPBACK}:{self.server_port}/keys"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
