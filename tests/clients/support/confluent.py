"""confluent-kafka clients with settings that suit tests: they notice a restart quickly."""

import threading

from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient

from tests.clients.support import PATIENCE_S


def _settings(broker, extra):
    return {
        "bootstrap.servers": broker.bootstrap,
        "reconnect.backoff.ms": 10,
        "reconnect.backoff.max.ms": 50,
        "retry.backoff.ms": 20,
        "retry.backoff.max.ms": 100,
        # After a new bootstrap, librdkafka 2.16 can wait for ever on a coordinator that it dropped.
        "metadata.recovery.strategy": "none",
        "log_level": 2,
        **(extra or {}),
    }


def new_admin(broker):
    return AdminClient(_settings(broker, None))


def new_producer(broker, settings=None):
    return Producer(_settings(broker, {"enable.idempotence": True, **(settings or {})}))


def new_consumer(broker, group, settings=None):
    own = {
        "group.id": group,
        "auto.offset.reset": "earliest",
        "enable.auto.commit": False,
        "check.crcs": True,
        "heartbeat.interval.ms": 100,
        "coordinator.query.interval.ms": 1000,
        "fetch.wait.max.ms": 100,
        "fetch.error.backoff.ms": 20,
    }
    return Consumer(_settings(broker, own | (settings or {})))


def produce_all(producer, topic, values_by_partition):
    """Sends the values and waits until each is acknowledged."""
    errors = []
    for partition, values in values_by_partition.items():
        for value in values:
            producer.produce(
                topic, value, partition=partition, on_delivery=lambda e, _: errors.append(e)
            )
    assert producer.flush(PATIENCE_S) == 0
    assert not any(errors), next(each for each in errors if each)


class Loop:
    """Calls `step` on a thread from entry until `stop` or exit, then `finish`."""

    def __init__(self):
        self._stopping = threading.Event()
        self._failure = None
        self._thread = threading.Thread(target=self._run, daemon=True)

    def step(self):
        raise NotImplementedError

    def finish(self):
        raise NotImplementedError

    def check(self):
        """Raises whatever ended the thread. Returns self."""
        if self._failure is not None:
            raise self._failure
        return self

    def stop(self):
        self._stopping.set()
        self._thread.join(PATIENCE_S)
        self.check()
        assert not self._thread.is_alive()

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        self._stopping.set()
        if failure is None:
            self.stop()

    def _run(self):
        try:
            try:
                while not self._stopping.is_set():
                    self.step()
            finally:
                self.finish()
        except BaseException as failure:
            self._failure = failure
