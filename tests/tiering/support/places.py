"""Where a broker's records are."""

from pathlib import Path

from tests.clients.support import PATIENCE_S, wait_until

EARLIEST_LOCAL = -4


def local_start(raw, topic, partition=0):
    asked = [{"partition_index": partition, "timestamp": EARLIEST_LOCAL}]
    reply = raw.call("ListOffsets", 8, replica_id=-1, topics=[{"name": topic, "partitions": asked}])
    return reply.topics[0].partitions[0].offset


def await_eviction(raw, topic, partition=0, timeout_s=PATIENCE_S):
    """Waits until none of the partition is on the disk."""
    end = raw.offsets(topic, partition).stop
    wait_until(lambda: local_start(raw, topic, partition) == end, "the eviction", timeout_s)


def evicted_bytes(broker):
    return broker.metrics()['varve_tier_bytes{place="bucket"}']


def blob_keys(minio, bucket):
    return sorted(each for each in minio.objects(bucket) if each.endswith(".blob"))


def descriptor_count(broker):
    return len(list(Path(f"/proc/{broker.pid}/fd").iterdir()))
