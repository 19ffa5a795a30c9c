"""Secured brokers, and hand-made logins to them.

broker = secured(new_broker, pki)
with connect(broker, "SASL_SSL") as client:
    assert client.log_in("SCRAM-SHA-256", "admin", PASSWORD).error == Error.NONE
"""

import base64
import hashlib
import hmac
import http.client
import secrets
import ssl
import struct
from types import SimpleNamespace
from typing import NamedTuple

from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.raw import Connection, Error
from tools.brokers import LOOPBACK, free_port
from tools.certificates import Authority

ADMIN, PASSWORD = "admin", "first-secret-7"
PROTOCOLS = ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
SCRAMS = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
BY_PASSWORD = ("PLAIN", *SCRAMS)
HANDSHAKE_KEY, AUTHENTICATE_KEY = 17, 36


class Pki:
    """An authority, and the broker's certificate from it."""

    def __init__(self, folder):
        self.authority = Authority(folder)
        self.broker = self.authority.issue("/CN=broker")

    def client_context(self, identity=None, version=None):
        context = ssl.create_default_context(cafile=self.authority.certificate)
        if identity is not None:
            context.load_cert_chain(identity.certificate, identity.key)
        if version is not None:
            context.minimum_version = context.maximum_version = version
        return context


def secured(new_broker, pki, settings=None, *, start=True, **options):
    """Returns a broker with a listener for each protocol. Its `port` is the plain one."""
    own = {**pki.broker.settings(), "bootstrap.user": f"{ADMIN}:{PASSWORD}"}
    own["connection.failed.authentication.delay.ms"] = 1
    broker = new_broker(own | (settings or {}), **options)
    broker.pki = pki
    broker.ports = {each: free_port() for each in PROTOCOLS} | {"PLAINTEXT": broker.port}
    listeners = [f"{name}://{LOOPBACK}:{port}" for name, port in broker.ports.items()]
    broker.settings["listeners"] = ",".join(listeners)
    if start:
        broker.start()
    return broker


def admin_page(broker, path):
    credentials = base64.b64encode(f"{ADMIN}:{PASSWORD}".encode()).decode()
    connection = http.client.HTTPConnection(LOOPBACK, broker.admin_port, timeout=PATIENCE_S)
    try:
        connection.request("GET", path, headers={"Authorization": f"Basic {credentials}"})
        response = connection.getresponse()
        assert response.status == http.HTTPStatus.OK
        return response.read().decode()
    finally:
        connection.close()


def metric(broker, name):
    lines = admin_page(broker, "/metrics").splitlines()
    return next(float(line.split()[-1]) for line in lines if line.startswith(f"varve_{name} "))


def await_log(broker, *words):
    """Returns the first line that has all of the words."""

    def find():
        lines = broker.log_text().splitlines()
        return next((line for line in lines if all(word in line for word in words)), None)

    return wait_until(find, f"a line in the log with {words}")


def framed(data):
    return struct.pack(">i", len(data)) + data


class Answer(NamedTuple):
    error: int
    message: str = ""
    data: bytes = b""
    lifetime_ms: int = 0


def scram_attributes(message):
    return dict(each.split("=", 1) for each in message.decode().split(","))


def upsertion(name, mechanism, password, iterations=4096, salt=None):
    salt = secrets.token_bytes(16) if salt is None else salt
    salted = hashlib.pbkdf2_hmac(SCRAMS[mechanism], password.encode(), salt, iterations)
    number = list(SCRAMS).index(mechanism) + 1
    fields = {"iterations": iterations, "salt": salt, "salted_password": salted}
    return {"name": name, "mechanism": number, **fields}


class Client(Connection):
    """Its SASL requests are encoded here, so that a test may bend them."""

    is_bare = False

    def is_closed_without_reply(self):
        try:
            return self.socket.recv(1) == b""
        except (ConnectionError, ssl.SSLError):
            return True

    def is_served(self):
        try:
            return bool(self.call("Metadata", 4, topics=[]).brokers)
        except (ConnectionError, ssl.SSLError):
            return False

    def _send_sasl(self, key, version, body):
        self.socket.sendall(framed(struct.pack(">hhih", key, version, 7, -1) + body))

    def handshake(self, mechanism, version=1):
        """Returns the error, and the mechanisms that the broker lists."""
        name = mechanism.encode()
        self._send_sasl(HANDSHAKE_KEY, version, struct.pack(">h", len(name)) + name)
        reply = self.read_frame()
        error, count = struct.unpack_from(">hi", reply, 4)
        names, rest = [], reply[10:]
        for _ in range(count):
            size = struct.unpack_from(">h", rest)[0]
            names.append(rest[2 : 2 + size].decode())
            rest = rest[2 + size :]
        self.is_bare = version == 0 and error == Error.NONE
        return error, names

    def send_token(self, token):
        if self.is_bare:
            self.socket.sendall(framed(token))
        else:
            self._send_sasl(AUTHENTICATE_KEY, 1, framed(token))

    def receive_answer(self):
        if self.is_bare:
            try:
                return Answer(Error.NONE, data=self.read_frame())
            except ConnectionError:
                return Answer(Error.SASL_AUTHENTICATION_FAILED)
        reply = self.read_frame()
        error, size = struct.unpack_from(">hh", reply, 4)
        end = 8 + max(size, 0)
        lifetime_ms = struct.unpack(">q", reply[-8:])[0]
        return Answer(error, reply[8:end].decode(), reply[end + 4 : -8], lifetime_ms)

    def authenticate(self, token):
        self.send_token(token)
        return self.receive_answer()

    def log_in(self, mechanism, name, secret, version=1, **scram_options):
        """Returns the last answer. For OAUTHBEARER, `name` is the authorization id."""
        assert self.handshake(mechanism, version)[0] == Error.NONE
        if mechanism == "PLAIN":
            return self.authenticate(f"\0{name}\0{secret}".encode())
        if mechanism == "OAUTHBEARER":
            identity = f"a={name}" if name else ""
            return self.authenticate(f"n,{identity},\1auth=Bearer {secret}\1\1".encode())
        return self._scram(SCRAMS[mechanism], name, secret, **scram_options)

    def _scram(self, hash_name, name, password, bend_nonce=lambda own, whole: whole):
        def mac(key, text):
            return hmac.digest(key, text.encode(), hash_name)

        own_nonce = secrets.token_hex(8)
        first = f"n={name.replace('=', '=3D').replace(',', '=2C')},r={own_nonce}"
        challenge = self.authenticate(f"n,,{first}".encode())
        assert challenge.error == Error.NONE
        given = scram_attributes(challenge.data)
        assert given["r"].startswith(own_nonce)
        salt = base64.b64decode(given["s"])
        salted = hashlib.pbkdf2_hmac(hash_name, password.encode(), salt, int(given["i"]))
        final = f"c=biws,r={bend_nonce(own_nonce, given['r'])}"
        transcript = f"{first},{challenge.data.decode()},{final}"
        key = mac(salted, "Client Key")
        mask = mac(hashlib.new(hash_name, key).digest(), transcript)
        proof = base64.b64encode(bytes(a ^ b for a, b in zip(key, mask, strict=True)))
        answer = self.authenticate(f"{final},p=".encode() + proof)
        if answer.error == Error.NONE:
            signature = mac(mac(salted, "Server Key"), transcript)
            assert answer.data == b"v=" + base64.b64encode(signature)
        return answer

    def alter_users(self, upsertions=(), deletions=()):
        """Returns each user's error."""
        fields = {"upsertions": list(upsertions), "deletions": list(deletions)}
        reply = self.call("AlterUserScramCredentials", 0, **fields)
        return {each.user: each.error_code for each in reply.results}


def connect(broker, protocol, context=None):
    client = connect_without_tls(broker, protocol)
    if protocol.endswith("SSL"):
        context = context or broker.pki.client_context()
        client.socket = context.wrap_socket(client.socket, server_hostname=LOOPBACK)
    return client


def connect_without_tls(broker, protocol):
    return Client(SimpleNamespace(host=LOOPBACK, port=broker.ports[protocol]))


def attempt(broker, mechanism, name, secret):
    """Returns the error of a login on a connection of its own."""
    with connect(broker, "SASL_PLAINTEXT") as client:
        error = client.log_in(mechanism, name, secret).error
        assert client.is_served() == (error == Error.NONE)
        return error
