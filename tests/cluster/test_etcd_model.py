"""The simulator's model of etcd answers as the real one does."""

import json
import subprocess

from tests.clients.drivers import prepared
from tests.clients.support import IS_FULL, seeded_random
from tools.brokers import varved_path
from tools.etcd import Etcd


def test_model_and_real_etcd_give_the_same_answers(new_folder):
    probe = varved_path().parent / "tests/etcd_probe"
    seed = seeded_random().getrandbits(32)
    with prepared(Etcd, new_folder()) as etcd:
        command = [probe, etcd.url, str(seed), "10000" if IS_FULL else "1500"]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)

    assert ran.returncode == 0, ran.stderr
    outcomes = json.loads(ran.stdout)
    assert all(count > 0 for count in outcomes.values()), outcomes
