"""A TCP link on loopback to one port, which a test can cut."""

import contextlib
import socket
import threading
from collections.abc import Iterator
from socketserver import BaseRequestHandler, ThreadingTCPServer

from tools.brokers import LOOPBACK


class Link(ThreadingTCPServer):
    """While it is cut, bytes wait, as on a network that drops them: they arrive late."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, port: int) -> None:
        super().__init__((LOOPBACK, 0), _Handler)
        self.far_port = port
        self.url = f"http://{LOOPBACK}:{self.server_address[1]}"
        self.whole = threading.Event()
        self.whole.set()
        self.connections: set[socket.socket] = set()

    def divert(self, port: int) -> None:
        """Ends the open connections. New ones go to `port`."""
        self.far_port = port
        for each in self.connections.copy():
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def cut(self) -> None:
        self.whole.clear()

    def mend(self) -> None:
        self.whole.set()

    def read_client(self, client: socket.socket) -> Iterator[bytes]:
        """Yields what to pass on. A subclass may look into it, or hold it back."""
        return _chunks(client)

    def __enter__(self) -> "Link":
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.mend()
        self.shutdown()
        self.server_close()


def _chunks(source: socket.socket) -> Iterator[bytes]:
    while data := source.recv(1 << 16):
        yield data


class _Handler(BaseRequestHandler):
    server: Link

    def setup(self) -> None:
        self.server.connections.add(self.request)

    def finish(self) -> None:
        self.server.connections.discard(self.request)

    def handle(self) -> None:
        address = (LOOPBACK, self.server.far_port)
        with contextlib.suppress(OSError), socket.create_connection(address) as far:
            replies = _chunks(far)
            back = threading.Thread(target=self._pass, args=(replies, self.request), daemon=True)
            back.start()
            self._pass(self.server.read_client(self.request), far)
            back.join()

    def _pass(self, source: Iterator[bytes], target: socket.socket) -> None:
        with contextlib.suppress(OSError):
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for data in source:
                self.server.whole.wait()
                target.sendall(data)
        with contextlib.suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
