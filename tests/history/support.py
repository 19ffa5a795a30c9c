"""History's routes, and ways to read what they leave."""

import time

from tests.admin.support import Api
from tests.clients.support import batches, wait_until
from tests.clients.support.raw import Error


class History(Api):
    """Keywords are fields of the request, apart from `dry_run`."""

    def _change(self, topic, verb, *, dry_run=False, **body):
        return self.post(f"/v1/topics/{topic}/{verb}", body, dry_run=dry_run)

    def snapshot(self, name, **body):
        return self.post("/v1/snapshots", {"name": name, **body})["snapshot"]

    def snapshots(self):
        return {each["name"]: each for each in self.items("/v1/snapshots")}

    def drop_snapshots(self):
        for name in self.snapshots():
            self.delete(f"/v1/snapshots/{name}")

    def fork(self, topic, name, **body):
        return self._change(topic, "fork", name=name, **body)

    def rewind(self, topic, **body):
        return self._change(topic, "rewind", **body)

    def cut(self, topic, first, last, partition=0, **body):
        return self._change(
            topic, "cut", partition=partition, first_offset=first, last_offset=last, **body
        )

    def undelete(self, topic, **body):
        return self._change(topic, "undelete", **body)

    def refusal(self, status, topic, verb, **body):
        return self.refused(status, "POST", f"/v1/topics/{topic}/{verb}", body)["message"]


def next_second_ms():
    """Waits for a second to begin, and returns it. All that was appended so far came before."""
    second = int(time.time()) + 1
    wait_until(lambda: time.time() >= second, "the next second")
    return second * 1000


def numbered(numbers):
    return [b"%d" % each for each in numbers]


def set_config(raw, topic, **configs):
    """Through Kafka's protocol. `retention_ms` is retention.ms."""
    edits = [
        {"name": key.replace("_", "."), "config_operation": 0, "value": str(value)}
        for key, value in configs.items()
    ]
    resource = {"resource_type": 2, "resource_name": topic, "configs": edits}
    reply = raw.call("IncrementalAlterConfigs", 1, resources=[resource])
    assert reply.responses[0].error_code == Error.NONE, reply


def read_committed(raw, topic, partition=0):
    """Returns the records that a read_committed consumer gets, up to the last stable offset."""
    offset, records = raw.offsets(topic, partition).start, []
    while True:
        result = raw.fetch(topic, offset, partition, isolation_level=1)
        assert result.error_code == Error.NONE
        if offset >= result.last_stable_offset:
            return records
        aborted = {(each.producer_id, each.first_offset) for each in result.aborted_transactions}
        aborting = set()
        for batch in batches.parse(result.records):
            begun = {each for each in aborted if each[1] < batch.next_offset}
            aborted -= begun
            aborting |= {producer_id for producer_id, _ in begun}
            if batch.is_control_batch:
                aborting.discard(batch.producer_id)
            elif batch.producer_id not in aborting:
                records += [each for each in batch if each.offset >= offset]
            offset = batch.next_offset


def committed_values(raw, topic, partition=0):
    return [each.value for each in read_committed(raw, topic, partition)]
