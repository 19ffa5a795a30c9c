"""Holds back a chosen request of a client, while a test does something to its broker."""

import struct
import threading
from collections import Counter
from concurrent.futures import Future

from tools.brokers import LOOPBACK
from tools.link import Link


class Tripwire:
    """A point is an API key and a number: (3, 2) is the second Metadata, to whichever broker."""

    def __init__(self):
        self._lock = threading.Lock()
        self.links = []
        self.arm(None)

    @property
    def bootstrap(self):
        return ",".join(each.address for each in self.links)

    def link_to(self, broker):
        """The broker must not have started, since it is to tell clients the link's address."""
        link = _WatchedLink(broker, self)
        broker.settings["advertised.listeners"] = f"PLAINTEXT://{link.address}"
        self.links.append(link)
        return link

    def arm(self, point):
        """`tripped` then gets the broker that the request is for, and it waits for `released`."""
        with self._lock:
            self._point = point
            self.counts = Counter()
            self.tripped = Future()
            self.released = threading.Event()

    def notice(self, broker, api_key):
        with self._lock:
            self.counts[api_key] += 1
            if (api_key, self.counts[api_key]) != self._point:
                return
            self.tripped.set_result(broker)
            released = self.released
        released.wait()


class _WatchedLink(Link):
    def __init__(self, broker, tripwire):
        super().__init__(broker.port)
        self.address = f"{LOOPBACK}:{self.server_address[1]}"
        self._broker = broker
        self._tripwire = tripwire

    def read_client(self, client):
        with client.makefile("rb") as stream:
            while len(head := stream.read(6)) == 6:
                size, api_key = struct.unpack(">ih", head)
                frame = head + stream.read(size - 2)
                self._tripwire.notice(self._broker, api_key)
                yield frame
