"""An HTTP proxy on loopback, in front of one port, that delays or spoils chosen requests.

    with FaultProxy(minio.port) as proxy:
        proxy.rule = lambda request: Fault.RESET if request.method == "GET" else None

A rule runs on the request's own thread, so it may sleep or wait. It returns None to pass the
request on, a Fault, or a Reply to give in the server's place.
"""

import contextlib
import enum
import http.client
import socket
import struct
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tools.brokers import LOOPBACK


class Fault(enum.Enum):
    RESET = "The connection is reset, and the server never sees the request."
    LOSE_REPLY = "The server carries the request out, and then the connection is reset."
    CUT_REPLY = "The connection is closed halfway through the reply's body."
    STALL_REPLY = "Half of the reply's body comes, and then nothing."
    FLIP_REQUEST = "A bit of the request's body is flipped."


@dataclass
class Reply:
    status: int
    body: bytes = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    method: str
    target: str
    headers: dict[str, str]  # With names in lower case.
    body: bytes
    client_port: int


def s3_error(status: int, code: str) -> Reply:
    return Reply(status, f"<Error><Code>{code}</Code><Message>Injected</Message></Error>".encode())


class FaultProxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, port: int = 0) -> None:
        """Without a port it is a mock server, and its rule must answer every request."""
        super().__init__((LOOPBACK, 0), _Handler)
        self.server_side_port = port
        self.endpoint = f"http://{LOOPBACK}:{self.server_port}"
        self.rule: Callable[[Request], Fault | Reply | None] = lambda _: None
        self.requests: list[Request] = []  # All so far, with their bodies cut short.

    def __enter__(self) -> "FaultProxy":
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: FaultProxy

    def handle(self) -> None:
        self._onward = http.client.HTTPConnection(LOOPBACK, self.server.server_side_port)
        with contextlib.closing(self._onward), contextlib.suppress(OSError):
            super().handle()

    def log_message(self, format: str, *args: object) -> None:
        pass

    def do_GET(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        headers.pop("expect", None)
        size = int(headers.get("content-length", 0))
        body = self.rfile.read(size)
        if len(body) < size:
            raise ConnectionResetError
        port = self.client_address[1]
        self.server.requests.append(Request(self.command, self.path, headers, body[:8192], port))
        action = self.server.rule(Request(self.command, self.path, headers, body, port))
        if action is Fault.FLIP_REQUEST and body:
            body = body[:-1] + bytes([body[-1] ^ 1])
        if action is Fault.RESET:
            self._reset()
        reply = action if isinstance(action, Reply) else self._pass_on(headers, body)
        if action is Fault.LOSE_REPLY:
            self._reset()
        self.send_response_only(reply.status)
        for name, value in {"content-length": str(len(reply.body)), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if action not in (Fault.CUT_REPLY, Fault.STALL_REPLY) or not reply.body:
            self.wfile.write(reply.body)
            return
        self.wfile.write(reply.body[: len(reply.body) // 2])
        if action is Fault.STALL_REPLY:
            self.connection.recv(1)
        self.close_connection = True

    do_PUT = do_POST = do_DELETE = do_GET  # noqa: N815

    def _pass_on(self, headers: dict[str, str], body: bytes) -> Reply:
        self._onward.request(self.command, self.path, body or None, headers)
        reply = self._onward.getresponse()
        kept = {name.lower(): value for name, value in reply.getheaders()}
        kept.pop("transfer-encoding", None)
        return Reply(reply.status, reply.read(), kept)

    def _reset(self) -> None:
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.connection.close()
        raise ConnectionResetError
