"""ApiVersions, which a client must be able to read before it knows anything of the broker."""

import struct

import pytest

from tests.clients.support.raw import Error

API_VERSIONS, PRODUCE = 18, 0
INVALID_REQUEST, REBOOTSTRAP_REQUIRED = 42, 129
SOFTWARE = {"client_software_name": "raw", "client_software_version": "1.0"}


def compact(text):
    return b"\0" if text is None else bytes([len(text) + 1]) + text.encode()


def ask(raw, version, body):
    """Sends a request with a flexible header. Returns the reply after its correlation id."""
    frame = struct.pack(">hhih", API_VERSIONS, version, 7, -1) + b"\0" + body
    raw.socket.sendall(struct.pack(">i", len(frame)) + frame)
    reply = raw.read_frame()
    assert reply[:4] == struct.pack(">i", 7)
    return reply[4:]


def ask_v5(raw, cluster_id, node_id, name="raw"):
    body = compact(name) + compact("1.0") + compact(cluster_id) + struct.pack(">ib", node_id, 0)
    return struct.unpack_from(">h", ask(raw, 5, body))[0]


@pytest.mark.parametrize("version", range(5))
def test_produce_is_advertised_from_version_0(raw, version):
    reply = raw.call("ApiVersions", version, **(SOFTWARE if version >= 3 else {}))
    ranges = {each.api_key: (each.min_version, each.max_version) for each in reply.api_keys}
    assert reply.error_code == Error.NONE
    assert (ranges[PRODUCE], ranges[API_VERSIONS]) == ((0, 13), (0, 5))


def test_a_request_that_is_too_new_is_told_the_range_in_version_0(raw):
    expected = struct.pack(">hihhh", Error.UNSUPPORTED_VERSION, 1, API_VERSIONS, 0, 5)
    assert ask(raw, 99, b"a layout of the future") == expected
    assert raw.call("ApiVersions", 0).error_code == Error.NONE


def test_version_5_checks_which_broker_the_client_meant(raw):
    metadata = raw.call("Metadata", 12, topics=[])
    cluster_id, node_id = metadata.cluster_id, metadata.brokers[0].node_id
    assert ask_v5(raw, None, -1) == ask_v5(raw, cluster_id, node_id) == Error.NONE
    assert ask_v5(raw, cluster_id, -1) == ask_v5(raw, None, node_id) == INVALID_REQUEST
    assert ask_v5(raw, "another", node_id) == REBOOTSTRAP_REQUIRED
    assert ask_v5(raw, cluster_id, node_id + 1) == REBOOTSTRAP_REQUIRED


@pytest.mark.parametrize("software", ["", "-raw", "two words"])
def test_a_bad_software_name_is_refused(raw, software):
    assert ask_v5(raw, None, -1, software) == INVALID_REQUEST
