"""The bulk workload over TLS 1.3, with the same certificate and cipher for every broker."""

from pathlib import Path

from bench import workloads
from tools.brokers import LOOPBACK, Broker, Kafka, free_port
from tools.certificates import Authority

NAME = "bulk-tls"
_CIPHER = "TLS_AES_128_GCM_SHA256"  # Varve's first choice. Kafka would take the slower AES-256.


def _add_tls_listener(broker: Broker, address: str) -> Path:
    """Returns the certificate that clients must trust."""
    authority = Authority(broker.folder)
    identity = authority.issue("/CN=broker", key="rsa")
    listeners = f"PLAINTEXT://{broker.bootstrap},SSL://{address}"
    broker.settings["advertised.listeners"] = listeners
    if isinstance(broker, Kafka):
        store = broker.folder / "keystore.pem"
        store.write_text(identity.key.read_text() + identity.certificate.read_text())
        broker.settings |= {
            "listeners": f"{listeners},CONTROLLER://{broker.controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": str(store),
            "ssl.cipher.suites": _CIPHER,
        }
    else:
        broker.settings |= {"listeners": listeners, **identity.settings()}
    return authority.certificate


def bulk_tls(broker: Broker, method: workloads.Method) -> workloads.Samples:
    """Starts a broker that is not yet started. The figures are those of `bulk`."""
    address = f"{LOOPBACK}:{free_port()}"
    trusted = _add_tls_listener(broker, address)
    broker.start()
    options = [
        f"--bootstrap={address}",
        "--client-setting=security.protocol=SSL",
        f"--client-setting=ssl.ca.location={trusted}",
    ]
    for figure, value in workloads.bulk(broker, method, *options):
        yield f"tls_{figure}", value
    broker.kill()  # This fails if it has crashed meanwhile.
