"""The broker under a supervisor: readiness, the systemd unit, and the containers' settings."""

import http.server
import re
import shlex
import socket
import threading
import urllib.error
import urllib.request
from dataclasses import replace

import pytest
import yaml

from tests.clients.support import PATIENCE_S, wait_until
from tests.package.service import read_unit, run
from tools.brokers import LOOPBACK, free_port
from tools.certificates import Authority
from tools.toolbox import ROOT


def http_status(service, path="/ready", **headers):
    request = urllib.request.Request(f"http://{LOOPBACK}:{service.admin_port}{path}", None, headers)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return reply.status


def as_flags(settings):
    return [f"--set={key}={value}" for key, value in settings.items()]


def system_calls(name):
    """The calls of one of systemd's groups, such as @privileged."""
    groups = {}
    for block in run("systemd-analyze", "syscall-filter").split("\n\n"):
        words = re.sub("#.*", "", block).split()
        if words:
            groups[words[0]] = words[1:]

    def expand(each):
        return set().union(*map(expand, groups[each])) if each[0] == "@" else {each}

    return expand(name)


def test_ready_is_sent_once_declared_topics_exist(deb, service, tmp_path):
    config = tmp_path / "varved.conf"
    config.write_text(deb.config.read_text() + "[topic orders]\npartitions = 3\n")
    service.listen_at(str(tmp_path / "notify"))
    service.start(replace(deb, config=config))
    assert http_status(service) == 200
    assert "orders" in service.varve("topic", "list")
    service.stop()


def test_a_broker_that_cannot_start_is_never_ready(deb, service):
    with socket.create_server((LOOPBACK, service.port)):
        service.launch(deb)
        assert service.process.wait(PATIENCE_S) == 1
    assert service.unread_states() == []


def test_a_wrong_setting_is_not_restarted(deb, service):
    service.launch(deb, "--set=num.partitions=many")
    status = service.process.wait(PATIENCE_S)
    assert read_unit(deb.unit)["RestartPreventExitStatus"] == [str(status)]


@pytest.mark.parametrize("name", ["{folder}/missing", "relative", "{folder}/" + "x" * 200])
def test_a_bad_notify_socket_is_only_a_warning(deb, service, tmp_path, name):
    service.launch(deb, variables={"NOTIFY_SOCKET": name.format(folder=tmp_path)})
    wait_until(lambda: "cannot tell the supervisor READY=1" in service.log(), "the warning")
    assert http_status(service) == 200
    service.process.terminate()
    assert service.process.wait(PATIENCE_S) == 0


def test_systemd_accepts_the_unit(cmake):
    command = ["systemd-analyze", "verify", "--man=no", cmake.unit]
    assert "varve.service" not in run("sh", "-c", '"$@" 2>&1', "sh", *command)


def test_supervisors_outwait_the_brokers_own_stop(deb):
    own_s = int(re.search(r"STOP_TIMEOUT_S = (\d+)", (ROOT / "src/server/main.c").read_text())[1])
    assert int(read_unit(deb.unit)["TimeoutStopSec"][0]) > own_s
    pod = kubernetes_objects()["StatefulSet"]["spec"]["template"]["spec"]
    assert pod["terminationGracePeriodSeconds"] > own_s


def tracer(service):
    return ["strace", "--daemonize", "--follow-forks", "-o", service.folder / "trace"]


def check_trace(service, unit):
    """Fails if the unit would have refused a call of the ended broker. Returns the calls' names."""
    trace = service.folder / "trace"
    ending = re.compile(rf"^{service.process.pid} +\+\+\+ exited", re.MULTILINE)
    wait_until(lambda: ending.search(trace.read_text()), "the end of the trace")
    text = trace.read_text()
    called = set(re.findall(r"^\d+ +(\w+)\(", text, re.MULTILINE))
    allowed, denied = unit["SystemCallFilter"]
    assert called - (system_calls(allowed) - system_calls(denied.removeprefix("~"))) == set()
    families = set(re.findall(r" socket\((\w+)", text))
    assert families <= set(unit["RestrictAddressFamilies"][0].split())
    assert "PROT_WRITE|PROT_EXEC" not in text  # For MemoryDenyWriteExecute.
    return called


def test_the_unit_allows_serving_and_reloading(deb, service, tmp_path):
    unit = read_unit(deb.unit)
    authority = Authority(tmp_path)
    settings = authority.issue("/CN=broker").settings() | {
        "listeners": f"PLAINTEXT://localhost:{service.port},SASL_SSL://{LOOPBACK}:{free_port()}",
        "bootstrap.user": "admin:a-long-password",
        "bucket.url": f"file://{tmp_path}/bucket",
    }
    service.start(deb, *as_flags(settings), launcher=tracer(service))
    login = {"VARVE_USER": "admin", "VARVE_PASSWORD": "a-long-password"}
    login["VARVE_CA_FILE"] = str(authority.certificate)
    service.varve("topic", "produce", "orders", stdin="one\n", **login)
    run(*shlex.split(unit["ExecReload"][0].replace("${MAINPID}", str(service.process.pid))))
    wait_until(lambda: "reloaded the certificate" in service.log(), "the reload")
    service.stop()
    assert {"fdatasync", "accept4"} <= check_trace(service, unit)


class RefusingStore(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(403)


def test_the_unit_allows_the_thread_that_talks_to_s3(deb, service):
    with http.server.HTTPServer((LOOPBACK, 0), RefusingStore) as store:
        threading.Thread(target=store.serve_forever, args=(0.02,), daemon=True).start()
        settings = {
            "bucket.url": "s3://records/varve",
            "bucket.endpoint": f"http://{LOOPBACK}:{store.server_port}",
            "bucket.access.key.id": "id",
            "bucket.secret.access.key": "secret",
        }
        service.launch(deb, *as_flags(settings), launcher=tracer(service))
        status = service.process.wait(PATIENCE_S)
        store.shutdown()
    assert status == 1
    assert {"sched_setscheduler", "setpriority"} <= check_trace(service, read_unit(deb.unit))


def kubernetes_objects():
    text = (ROOT / "packaging/kubernetes.yaml").read_text()
    return {each["kind"]: each for each in yaml.safe_load_all(text)}


def test_the_images_settings_are_accepted(deb, service):
    service.start(replace(deb, config=ROOT / "packaging/container.conf"))
    assert http_status(service) == 200
    service.stop()


def test_the_kubernetes_settings_need_a_login_but_not_for_the_probe(deb, service, tmp_path):
    objects = kubernetes_objects()
    (container,) = objects["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    config = tmp_path / "varved.conf"
    config.write_text(objects["ConfigMap"]["data"]["varved.conf"])
    address = f"SASL_PLAINTEXT://{LOOPBACK}:{service.port}"
    flags = ["--listen", address, "--advertise", address]
    # A file that an editor saved ends in a newline, and so then does the secret.
    secret = {container["env"][0]["name"]: "admin:a-long-password\n"}
    service.start(replace(deb, config=config), *flags, variables=secret)

    probe = container["readinessProbe"]["httpGet"]["path"]
    assert http_status(service, probe, Host="192.0.2.7:9644") == 200  # It names the pod's address.
    with pytest.raises(urllib.error.HTTPError, match="401"):
        http_status(service, "/v1/topics")
    login = {"VARVE_USER": "admin", "VARVE_PASSWORD": "a-long-password"}
    service.varve("topic", "produce", "orders", stdin="one\n", **login)
    assert service.varve("topic", "consume", "orders", **login) == "one\n"
    service.stop()
