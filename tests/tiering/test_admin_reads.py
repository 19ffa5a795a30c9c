"""The admin API on records that are only in the bucket."""

import threading
from contextlib import closing

from tests.admin.support import Api
from tests.clients.support import PATIENCE_S, wait_until
from tests.clients.support.raw import Connection
from tests.tiering.support.places import await_eviction
from tools.fault_proxy import Fault


def test_a_download_that_hangs_holds_up_neither_other_calls_nor_a_stop(start_broker, tiered, proxy):
    settings = {"bucket.endpoint": proxy.endpoint, "bucket.timeout.ms": 900_000}
    broker = start_broker(tiered | settings)
    api = Api(broker)
    api.create("cold")
    api.produce("cold", ["record"])
    with Connection(broker) as raw:
        await_eviction(raw, "cold")
    has_begun, has_ended = threading.Event(), threading.Event()

    def hang_downloads(request):
        if request.method != "GET" or not request.target.endswith(".blob"):
            return None
        has_begun.set()
        has_ended.wait(PATIENCE_S)
        return Fault.RESET

    proxy.rule = hang_downloads
    with closing(api.connect()) as reader:
        reader.request("GET", "/v1/topics/cold/records")
        wait_until(has_begun.is_set, "the download")
        assert api.names("/v1/topics") == ["cold"]

        broker.stop()

        assert reader.getresponse().status == 503
    has_ended.set()
    assert "no restore point was written" not in broker.log_text()
