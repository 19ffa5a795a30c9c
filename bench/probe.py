"""Asks a broker which requests it serves."""

import socket
import struct

from bench.driver import BenchError
from tools.brokers import Broker

_API_VERSIONS = 18
_TRANSACTION_KEYS = frozenset({22, 24, 26})  # InitProducerId, AddPartitionsToTxn and EndTxn.


def connect(broker: Broker) -> socket.socket:
    return socket.create_connection((broker.host, broker.port), timeout=60)


def api_keys(broker: Broker) -> set[int]:
    with connect(broker) as connection:
        return ask_api_keys(broker, connection)


def ask_api_keys(broker: Broker, connection: socket.socket) -> set[int]:
    """Sends ApiVersions, version 0, and returns the keys in the answer."""
    with connection.makefile("rb") as answer:
        connection.sendall(struct.pack(">ihhih", 10, _API_VERSIONS, 0, 1, -1))
        try:
            _size, _correlation, error, count = struct.unpack(">iihi", answer.read(14))
            keys = {struct.unpack(">hhh", answer.read(6))[0] for _ in range(count)}
        except struct.error:
            raise BenchError(f"{broker.name} cut its answer to ApiVersions short") from None
    if error != 0:
        raise BenchError(f"{broker.name} answered ApiVersions with error {error}")
    return keys


def has_transactions(broker: Broker) -> bool:
    return api_keys(broker) >= _TRANSACTION_KEYS
